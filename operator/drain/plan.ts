import type { HostPod } from "../fleet/host-pod.ts";
import type { Notice } from "../kube/events.ts";
import { labels } from "../names.ts";
import { remedies } from "./remedies.ts";
import { attemptOf, nothingYet } from "./resource.ts";
import type { Condition, DrainStatus, HostDrain, DrainHostStatus, HostProgress } from "./resource.ts";
import { selectHosts } from "./select.ts";

export interface DrainView {
  readonly nowMs: number;
  hosts(): readonly HostPod[];
  host(uid: string): HostPod | undefined;
  relocation(uid: string, attempt: string): HostProgress | undefined;
  termination(uid: string): HostProgress | undefined;
}

/**
 * The next status of a drain. The status is also the plan: whoever leads acts on the phases of its hosts, so a new
 * leader carries on from it.
 */
export function planDrain(drain: HostDrain, view: DrainView): DrainStatus {
  const now = new Date(view.nowMs).toISOString();
  const hosts = hostsToFollow(drain, view).map((entry) => follow(drain, entry, view));
  let free = drain.spec.maxConcurrent - hosts.filter((entry) => isUnderway(drain, entry)).length;
  const started = hosts.map((entry): DrainHostStatus => {
    if (entry.phase !== "Pending" || free-- <= 0) return entry;
    const restarts = view.host(entry.podUID)?.restarts ?? 0;
    const attempt = { startedAt: now, generation: drain.metadata.generation, restarts, movedBefore: entry.moved };
    return { ...entry, phase: "Relocating", attempt };
  });
  return summarize(drain, started, now);
}

/** The pods are chosen once. A drain that found none looks again after an edit. */
function hostsToFollow(drain: HostDrain, view: DrainView): readonly DrainHostStatus[] {
  const { status, metadata } = drain;
  if (status && (status.hosts.length > 0 || status.observedGeneration === metadata.generation)) {
    return status.hosts.filter(({ podUID }) => (view.host(podUID) ?? metadata).namespace === metadata.namespace);
  }
  return selectHosts(drain, view.hosts()).map(({ name, uid }) => pending({ podName: name, podUID: uid, moved: 0 }));
}

function pending({ podName, podUID, moved }: Pick<DrainHostStatus, "podName" | "podUID" | "moved">): DrainHostStatus {
  return { podName, podUID, phase: "Pending", ...nothingYet, moved };
}

function follow(drain: HostDrain, entry: DrainHostStatus, view: DrainView): DrainHostStatus {
  const { phase, attempt } = entry;
  if (phase === "Terminated" || phase === "Gone") return entry;
  const host = view.host(entry.podUID);
  const isLeaving = !host || host.gone || host.ended || host.deletion !== undefined;
  const isOutdated = attempt !== undefined && attempt.generation !== drain.metadata.generation;
  if (phase === "Blocked") return isOutdated && !isLeaving ? pending(entry) : entry;
  const relocation = view.relocation(entry.podUID, attemptOf(drain, entry));
  if (phase === "Relocated") {
    if (isLeaving) return withProgress(entry, { ...figuresOf(entry), phase: "Terminated" });
    // A restart ends the cordon, and the host may have taken objects since.
    if (host.restarts !== attempt?.restarts) return pending(entry);
    if (drain.spec.whenEmpty === "Cordon") return withProgress(entry, { ...figuresOf(entry), phase });
    return relocation?.reason ? withProgress(entry, { ...relocation, ...figuresOf(entry) }) : entry;
  }
  const reported = (progress: HostProgress): DrainHostStatus =>
    withProgress(entry, { ...progress, moved: progress.moved + (attempt?.movedBefore ?? 0) });
  const termination = view.termination(entry.podUID);
  if (termination && termination.phase !== "Gone") return reported(termination);
  if (termination || !host || host.gone || host.ended) {
    // An earlier leader may have heard more than this one.
    const last = termination?.elapsedMs === undefined ? entry : reported(termination);
    return withProgress(entry, { ...figuresOf(last), ...unreported });
  }
  if (host.deletion) return { ...entry, phase: "Terminating" };
  if (!host.hasSidecar) return withProgress(entry, { ...nothingYet, ...noSidecar });
  if (!relocation) return entry;
  // Never shown as blocked in between, which would end a `kubectl wait`.
  return relocation.phase === "Blocked" && isOutdated ? pending(reported(relocation)) : reported(relocation);
}

const unreported = {
  phase: "Gone",
  message: "The pod ended without a last report, so these figures may fall short.",
} as const;
const noSidecar = { phase: "Blocked", reason: "NoSidecar", message: "The pod has no handover sidecar." } as const;

function figuresOf({ moved, parked, left, pauseMs, elapsedMs, targets }: HostProgress): Omit<HostProgress, "phase"> {
  return { moved, parked, left, pauseMs, elapsedMs, targets };
}

function withProgress({ podName, podUID, attempt }: DrainHostStatus, progress: HostProgress): DrainHostStatus {
  return { podName, podUID, attempt, ...progress, remedy: remedies[progress.reason ?? ""] };
}

function isUnderway({ spec }: HostDrain, { phase }: DrainHostStatus): boolean {
  return phase === "Relocating" || phase === "Terminating" || (phase === "Relocated" && spec.whenEmpty === "Delete");
}

function isEmptied({ phase }: DrainHostStatus): boolean {
  return phase === "Relocated" || phase === "Terminated" || phase === "Gone";
}

type Verdict = Pick<DrainStatus, "phase" | "reason" | "message">;

function verdictOf(drain: HostDrain, hosts: readonly DrainHostStatus[]): Verdict {
  if (hosts.length === 0) {
    const message = `No pod in the namespace ${drain.metadata.namespace} has the label ${labels.fleet} and matches the spec.`;
    return { phase: "Blocked", reason: "NoMatchingHosts", message };
  }
  const running = hosts.some((entry) => entry.phase === "Pending" || isUnderway(drain, entry));
  const held = hosts.find(({ reason }) => reason !== undefined);
  if (held?.reason !== undefined) {
    const message = [`${held.podName}:`, sentence(held.message), held.remedy].filter(Boolean).join(" ");
    return { phase: running ? "Running" : "Blocked", reason: held.reason, message };
  }
  if (running) return { phase: "Running", reason: "Relocating", message: "Units are moving." };
  const gone = hosts.find(({ phase }) => phase === "Gone");
  if (gone) return { phase: "Completed", reason: "PodGone", message: `${gone.podName}: ${unreported.message}` };
  return { phase: "Completed", reason: "Emptied", message: "Every host is empty." };
}

function sentence(text: string | undefined): string | undefined {
  return text && !text.endsWith(".") ? `${text}.` : text;
}

function summarize(drain: HostDrain, hosts: readonly DrainHostStatus[], now: string): DrainStatus {
  const verdict = verdictOf(drain, hosts);
  const observedGeneration = drain.metadata.generation;
  const total = (figure: "moved" | "parked" | "left"): number => hosts.reduce((sum, entry) => sum + entry[figure], 0);
  const condition = (type: Condition["type"], holds: boolean): Condition => {
    const status = holds ? "True" : "False";
    const since = drain.status?.conditions.find((old) => old.type === type && old.status === status);
    const { reason, message } = verdict;
    return { type, status, reason, message, observedGeneration, lastTransitionTime: since?.lastTransitionTime ?? now };
  };
  const finished = verdict.phase !== "Running";
  return {
    ...verdict,
    observedGeneration,
    emptied: `${hosts.filter(isEmptied).length}/${hosts.length}`,
    moved: total("moved"),
    parked: total("parked"),
    left: total("left"),
    finishedAt: finished ? (drain.status?.finishedAt ?? now) : undefined,
    conditions: [
      condition("Complete", verdict.phase === "Completed"),
      condition("Blocked", verdict.phase === "Blocked"),
      condition("Finished", finished),
    ],
    hosts,
  };
}

/** An Event for each host whose phase changed, and for a drain that found none. */
export function noticesBetween(before: DrainStatus | undefined, after: DrainStatus): Notice[] {
  if (after.hosts.length === 0) return [{ type: "Warning", reason: after.reason, message: after.message }];
  const phases = new Map(before?.hosts.map(({ podUID, phase }) => [podUID, phase]));
  return after.hosts
    .filter(({ podUID, phase }) => phase !== "Pending" && phase !== phases.get(podUID))
    .map(({ podName, phase, reason, message, remedy, moved, parked, left }): Notice => {
      const figures = `${moved} units moved, ${parked} parked, ${left} left.`;
      const started = phase === "Relocating" || phase === "Terminating";
      const hasFailed = phase === "Blocked" || reason === "Unreadable";
      return {
        type: hasFailed || phase === "Gone" ? "Warning" : "Normal",
        reason: hasFailed ? (reason ?? phase) : phase,
        message: [`${podName}:`, started ? "emptying the host." : figures, sentence(message), remedy]
          .filter(Boolean)
          .join(" "),
      };
    });
}
