/** Why units move. `placement` is rebalancing and `handover move`. */
export const moveCauses = ["drain", "join", "trial", "placement"] as const;

export type MoveCause = (typeof moveCauses)[number];
