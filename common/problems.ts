/** What can be wrong with a fleet, the worst first. The HostFleet, `status` and the alerts use these words. */
export const problemReasons = [
  "StoreUnavailable",
  "NoServingHost",
  "StoreFull",
  "ReleaseRefused",
  "ReleaseRejected",
  "Unreadable",
  "HostHung",
  "SetAside",
  "Unsaveable",
  "Stuck",
] as const;

export type ProblemReason = (typeof problemReasons)[number];
