import type { HostPod } from "../fleet/host-pod.ts";
import { isSameRelease, shareOf, type AdmittedEviction, type HostFleet } from "../hostfleet/resource.ts";

export interface PaceView {
  readonly nowMs: number;
  /** All the fleet's pods, plain callers too. */
  readonly pods: readonly HostPod[];
  readonly resource: Pick<HostFleet, "spec" | "status">;
  /** A pod that nothing would replace is a workload of its own. */
  workloadOf(pod: HostPod): { readonly uid: string; readonly replicas: number };
}

/** An eviction that passes may first have to be noted, by writing `evictions`. */
export type Pace = { readonly refusal: string } | { readonly evictions?: readonly AdmittedEviction[] };

const defaultShare = "25%";
/** How long an admitted eviction counts while its pod shows no deletion. A disruption budget may have refused it. */
const admittedMs = 10_000;
/** How long evictions wait for a replacement to become Ready. */
const replacementMs = 120_000;

/** Whether a serving host may be evicted now. Everything that counts against it does so for a bounded time. */
export function paceOf(target: HostPod, view: PaceView): Pace {
  const { nowMs, resource } = view;
  const { releases = [], evictions = [] } = resource.status ?? {};
  const isHost = (pod: HostPod): boolean =>
    pod.uid === target.uid || releases.some((release) => release.hosts > 0 && isSameRelease(release, pod));
  const workloads = new Map(
    view.pods.filter(isHost).map((pod) => [view.workloadOf(pod).uid, view.workloadOf(pod).replicas]),
  );
  const size = [...workloads.values()].reduce((sum, replicas) => sum + replicas, 0);
  if (size <= 1) return {};

  const ageOf = ({ admittedAt }: AdmittedEviction): number => Math.abs(nowMs - Date.parse(admittedAt));
  const recent = evictions.filter((eviction) => ageOf(eviction) < 2 * admittedMs);
  const isAdmitted = ({ uid }: HostPod): boolean => recent.some((one) => one.podUID === uid && ageOf(one) < admittedMs);
  if (isAdmitted(target)) return {};

  const hosts = view.pods.filter((pod) => workloads.has(view.workloadOf(pod).uid) && !pod.ended);
  const isComing = (pod: HostPod): boolean => {
    const phase = releases.find((release) => isSameRelease(release, pod))?.phase ?? "";
    const isHopeless = pod.stuck || ["Held", "Rejected", "Refused"].includes(phase);
    return pod.neverReady && !pod.deletion && !isHopeless && nowMs - pod.createdAtMs < replacementMs;
  };
  const admitted = hosts.filter((pod) => !pod.deletion && isAdmitted(pod)).length;
  const terminating = hosts.filter(({ deletion }) => deletion && nowMs < deletion.deadlineMs).length;
  // A terminating pod and its starting replacement are one absence.
  const away = admitted + Math.max(terminating, hosts.filter(isComing).length);
  const allowed = Math.max(1, Math.floor(size * shareOf(resource.spec?.evictions?.share ?? defaultShare) + 1e-9));
  if (away >= allowed) {
    return {
      refusal: `EvictionsPaced: ${away} of the ${size} hosts of ${target.fleet} are leaving or being replaced, and ${allowed} may be at a time. Try again, or raise the HostFleet's spec.evictions.share.`,
    };
  }
  // A pod whose last eviction came to nothing is not noted again at once, or its retries would keep all others waiting.
  if (recent.some(({ podUID }) => podUID === target.uid)) return {};
  return { evictions: [...recent, { podUID: target.uid, admittedAt: new Date(nowMs).toISOString() }] };
}
