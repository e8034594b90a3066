import type { ProblemReason } from "../../common/problems.ts";
import { createProblem } from "../../proto/gen/handover/model/v1/model_format.ts";
import type { Problem } from "../../proto/gen/handover/model/v1/model_pb.ts";

/** The app's own words end up in the store and in a resource's status, so they are cut to this length. */
export const detailLength = 1_000;

export function problem(reason: ProblemReason, count: number, detail: string): Problem {
  return createProblem({ reason, count, detail: detail.slice(0, detailLength) });
}
