import { HostState } from "../../proto/gen/handover/model/v1/model_pb.ts";

export const hostStateNames: ReadonlyMap<HostState, string> = new Map([
  [HostState.PREPARING, "Preparing"],
  [HostState.SERVING, "Serving"],
  [HostState.RELOCATING, "Relocating"],
  [HostState.RELOCATED, "Relocated"],
  [HostState.DRAINING, "Draining"],
  [HostState.STOPPED, "Stopped"],
]);

export function hostStateName(state: HostState): string {
  return hostStateNames.get(state) ?? "Unknown";
}
