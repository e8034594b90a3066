import type { HostPod } from "../fleet/host-pod.ts";
import { isOutdated, type StatefulSet } from "../fleet/workloads.ts";
import { isSameRelease, type FleetStatus } from "./resource.ts";
import { startPatienceMs } from "./status.ts";

/** A new pod may reach the operator before the change of its StatefulSet does. */
const youngMs = 5_000;

/**
 * Whether a pod is of a release that its StatefulSet has given up. A StatefulSet waits for an unready pod before it
 * replaces anything, even that pod, so an undo or a fix stands still until somebody deletes it.
 */
export function isAbandoned(
  pod: HostPod,
  set: StatefulSet,
  { releases, store }: Pick<FleetStatus, "releases" | "store">,
  nowMs: number,
): boolean {
  const ageMs = nowMs - pod.createdAtMs;
  if (pod.ready || pod.deletion || !set.observed || !isOutdated(pod, set) || ageMs < youngMs) return false;
  const phase = releases.find((release) => isSameRelease(release, pod))?.phase;
  if (phase === undefined || phase === "Accepted") return false;
  // Without the store, a pod that holds objects could neither move nor park them.
  const canLeave = store === "Available";
  if (phase !== "NotReady") return canLeave;
  if (pod.revision !== set.settledRevision) return canLeave || pod.neverReady;
  // The revision that the rollout began from is given up only if it never worked, as in a first install.
  return pod.neverReady && (pod.stuck || ageMs > startPatienceMs);
}
