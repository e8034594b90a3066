/** CI runs the seeds from 1 to this. They have to cover the SDK, and to catch every planted bug. */
export const ciSeeds = 2_000;
