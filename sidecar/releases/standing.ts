import { createFailure } from "../../proto/gen/handover/model/v1/model_format.ts";
import { type Release, Verdict } from "../../proto/gen/handover/fleet/v1/fleet_pb.ts";
import { type HostInfo, Standing } from "../../proto/gen/handover/model/v1/model_pb.ts";

/** What a host's entry in the host table says about its release. */
export type Position = Pick<HostInfo, "standing" | "cause" | "barredTypes" | "trialShare">;

export interface Circumstances {
  readonly release: Release | undefined;
  /** Why the host cannot read what the fleet holds, if it cannot. */
  readonly refusal: string | undefined;
  readonly isAppReady: boolean;
  /** The verdicts say that the release is being tried on this host. */
  readonly isTried: boolean;
  /** Those of its types that an accepted release serves, or has served until just now. */
  readonly coveredTypes: string[];
  readonly trialShare: number;
}

export const unchecked: Position = position(Standing.UNREADY, "Unchecked", "its release has yet to be checked");

export function positionIn(circumstances: Circumstances): Position {
  const { release, refusal, isAppReady, isTried, coveredTypes: barredTypes, trialShare } = circumstances;
  const isRejected = release?.verdict === Verdict.REJECTED;
  const { code = "", message = "" } = release?.cause ?? {};
  if (refusal !== undefined) return { ...position(Standing.REFUSED, "StateIncompatible", refusal), barredTypes };
  if (isRejected && barredTypes.length > 0) return { ...position(Standing.REJECTED, code, message), barredTypes };
  if (!isAppReady) return position(Standing.UNREADY, "NotReady", "its pod's own containers are not ready");
  if (isRejected) return position(Standing.STAND_IN, code, message);
  if (release?.verdict === Verdict.ACCEPTED) return position(Standing.UNSPECIFIED, code, message);
  if (!isTried) return unchecked;
  return { ...position(Standing.ON_TRIAL, "OnTrial", "it is being tried on a few objects"), barredTypes, trialShare };
}

function position(standing: Standing, code: string, message: string): Position {
  return { standing, cause: createFailure({ code, message }), barredTypes: [], trialShare: 0 };
}
