export { type Load, startLoad } from "./load.ts";
export { ledgerTypes } from "./objects.ts";
export type { Verdict } from "./verdict.ts";
export { cheapWorkload, type Workload } from "./workload.ts";
