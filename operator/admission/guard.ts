import type { StatusResponse } from "../../proto/gen/handover/admin/v1/admin_pb.ts";

/** What evicting a host now would cost, or undefined if nothing. */
export function costOfEviction(
  podName: string,
  { units, pinnedUnits, storeReachable }: Pick<StatusResponse, "units" | "pinnedUnits" | "storeReachable">,
): string | undefined {
  if (pinnedUnits > 0) {
    return `RelocationDisabled: ${podName} holds ${pinnedUnits} pinned units, which cannot move. Wait for them to end, or delete the pod, which parks them.`;
  }
  if (units > 0 && !storeReachable) {
    return `StoreUnavailable: ${podName} cannot reach Redis, so its ${units} units can neither move nor be parked. Bring Redis back.`;
  }
  return undefined;
}
