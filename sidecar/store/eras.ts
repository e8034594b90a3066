/** How long an era that may follow another waits for returning hosts to speak up, even if it knows of none. */
export const eraGraceMs = 1_000;

/**
 * Stands in the awaited set for hosts that are still connected, until one of them has returned and named the others.
 */
export const anyReturningHost = "";

/**
 * How far a new era's epochs start above the highest that anyone remembers. The jump covers epochs that were issued and
 * then forgotten.
 */
export const epochJump = 2 ** 24;
