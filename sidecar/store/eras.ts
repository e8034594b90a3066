/** How long an era that may follow another waits for returning hosts to speak up, even if it knows of none. */
export const eraGraceMs = 1_000;

/** Awaited in the place of hosts that are still connected, until one has returned and named the others. */
export const anyReturningHost = "";

/** How far a new era's epochs start above the highest that anyone remembers. It covers those that nobody does. */
export const epochJump = 2 ** 24;
