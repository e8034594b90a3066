import { HostState } from "../../proto/gen/handover/model/v1/model_pb.ts";

export const hostStateNames: ReadonlyMap<HostState, string> = new Map([
  [HostState.PREPARING, "Preparing"],
  [HostState.SERVING, "Serving"],
  [HostState.RELOCATING, "Relocating"],
  [HostState.RELOCATED, "Relocated"],
  [HostState.DRAINING, "Draining"],
  [HostState.STOPPED, "Stopped"],
  [HostState.HUNG, "Hung"],
]);

export function hostStateName(state: HostState): string {
  return hostStateNames.get(state) ?? "Unknown";
}

export function hangOf({ hungMs }: { readonly hungMs: number }): string {
  return `the app has not answered for ${Math.round(hungMs / 1_000)} s, so its event loop is blocked`;
}
