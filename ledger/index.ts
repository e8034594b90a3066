export type { Violation } from "./check/evidence.ts";
export { type Load, type LoadOptions, type Progress, startLoad } from "./load.ts";
export { ledgerTypes } from "./objects.ts";
export type { Verdict } from "./verdict.ts";
export { cheapWorkload, type Workload } from "./workload.ts";
