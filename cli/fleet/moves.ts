import type { MessageInitShape } from "@bufbuild/protobuf";
import { toFailure } from "../../common/error.ts";
import { remedies } from "../../operator/drain/remedies.ts";
import { type MoveRequestSchema, Outcome } from "../../proto/gen/handover/admin/v1/admin_pb.ts";
import { type Destination, type FleetAdmin, promptly } from "./fleet.ts";
import { quoted } from "./text.ts";

/** What one Move did. The counts are of units. */
export interface Moved {
  readonly from: string;
  readonly moved: number;
  readonly targets: Readonly<Record<string, number>>;
  readonly pauseMaxMs: number;
  /** Set if some unit stayed. */
  readonly reason?: string;
  readonly message?: string;
}

/** The remedies of a drain, with other words for those that speak of a HostDrain's fields. */
const moveRemedies: Readonly<Record<string, string>> = {
  ...remedies,
  TargetUnavailable: "Give --to a host that is Serving and has room; `hosts` lists them.",
  DeadlineExceeded: "Raise --timeout, and look for a long turn or a Spot that never calls relocationReady.",
};

/** Never throws, so that what other hosts have moved is still reported. */
export async function moveFrom(
  fleet: FleetAdmin,
  source: Destination,
  request: MessageInitShape<typeof MoveRequestSchema>,
): Promise<Moved> {
  const from = source.hostId;
  const timeoutMs = (request.timeoutMs ?? 0) + promptly.timeoutMs;
  try {
    const { result } = await fleet.withHost(source, (admin) => admin.move(request, { timeoutMs }));
    const { moved = 0, targets = {}, pauseMaxMs = 0, outcome, reason, detail } = result ?? {};
    return { from, moved, targets, pauseMaxMs, ...(outcome !== Outcome.RELOCATED && { reason, message: detail }) };
  } catch (caught) {
    const { code, message } = toFailure(caught);
    return { from, moved: 0, targets: {}, pauseMaxMs: 0, reason: code, message };
  }
}

export function describeMove({ from, moved, targets, pauseMaxMs, reason, message }: Moved): string[] {
  const went = Object.entries(targets).map(([to, units]) => `${units} to ${quoted(to)}`);
  const done = `Units moved from ${quoted(from)}: ${went.join(", ")} (longest pause ${Math.round(pauseMaxMs)} ms)`;
  if (reason === undefined)
    return [moved > 0 ? done : `No unit on ${quoted(from)} is both free to move and small enough`];
  const blocked = `Blocked on ${quoted(from)}: ${reason}: ${message}. ${moveRemedies[reason] ?? ""}`.trimEnd();
  return moved > 0 ? [done, blocked] : [blocked];
}
