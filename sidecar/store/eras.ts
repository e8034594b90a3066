/** How long an era that may follow another waits for returning hosts to speak up, even if it knows of none. */
export const eraGraceMs = 1_000;

/** How far a new era's epochs start above the highest that anyone remembers. It covers those that nobody does. */
export const epochJump = 2 ** 24;
