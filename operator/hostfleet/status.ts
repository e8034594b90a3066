import { releaseOf } from "../../common/standing.ts";
import type { HostPod } from "../fleet/host-pod.ts";
import type { Notice } from "../kube/events.ts";
import type { Answer } from "./inquiry.ts";
import { fleetProblemReasons, isSameRelease, isTurnedAway } from "./resource.ts";
import type { FleetCondition, FleetProblem, FleetStatus, HostFleet, Release } from "./resource.ts";

export interface FleetView {
  readonly nowMs: number;
  readonly pods: readonly HostPod[];
  /** How many pods the fleet's workloads ask for. */
  readonly wantedPods: number;
  /** Why a workload cannot create pods. */
  readonly creationFailure: string | undefined;
  /** What a new pod gets. */
  readonly sidecarImage: string;
  readonly answer: Answer;
  readonly storeWarnings?: FleetStatus["storeWarnings"];
}

type Cause = Pick<Release, "reason" | "message">;
type Headline = Pick<FleetStatus, "reason" | "cause" | "message">;

/** How long a pod may take to become ready, on a node that has to be started too, before that is a problem. */
export const startPatienceMs = 300_000;

/** Merges what a sidecar says of the fleet with what only Kubernetes knows. */
export function statusOf(resource: HostFleet, view: FleetView): FleetStatus {
  const pods = view.pods.filter(({ deletion, ended, appFinished }) => !deletion && !ended && !appFinished);
  const description = "description" in view.answer ? view.answer.description : undefined;
  const releases = releasesOf(resource.status?.releases ?? [], pods, view.answer);
  const waiting = releases.filter(({ phase }) => phase === "NotReady");
  const isStarting = (release: Release): boolean =>
    pods.some((pod) => isSameRelease(pod, release) && isStillStarting(pod, view.nowMs));
  const late = waiting.filter((release) => !isStarting(release) && pods.some((pod) => isSameRelease(pod, release)));
  const problems = problemsOf(view, pods, releases, late);
  const headline = headlineOf(problems, releases, view);

  const total = (figure: "hosts" | "servingHosts" | "objects"): number =>
    releases.reduce((sum, release) => sum + release[figure], 0);
  const has = (reason: string): boolean => problems.some((problem) => problem.reason === reason);
  const progressing = releases.some(({ phase }) => phase === "OnTrial") || waiting.some(isStarting);
  const observedGeneration = resource.metadata.generation;
  const condition = (type: FleetCondition["type"], holds: boolean): FleetCondition => {
    const status = has("NoAnswer") ? "Unknown" : holds ? "True" : "False";
    const since = resource.status?.conditions?.find((old) => old.type === type && old.status === status);
    const lastTransitionTime = since?.lastTransitionTime ?? new Date(view.nowMs).toISOString();
    return { type, status, reason: headline.reason, message: headline.message, observedGeneration, lastTransitionTime };
  };
  const old = pods.filter(({ hasSidecar, sidecarImage }) => hasSidecar && sidecarImage !== view.sidecarImage);
  const tried = releases.findLast(({ phase }) => phase !== "Accepted");
  return {
    ...headline,
    observedGeneration,
    serving: `${total("servingHosts")}/${total("hosts")}`,
    objects: total("objects"),
    versions: [...new Set(releases.filter((one) => one.servingHosts > 0).map((one) => one.appVersion))].join(","),
    probation: tried ? `${tried.appVersion} ${tried.phase}` : "",
    store: description?.store ?? "Unknown",
    oldSidecars: {
      count: old.length,
      pods: old
        .map(({ name }) => name)
        .sort()
        .slice(0, 10),
    },
    storeWarnings: view.storeWarnings ?? [],
    releases,
    problems,
    conditions: [
      condition("Ready", headline.reason === "Healthy"),
      condition("Serving", total("servingHosts") > 0 && !has("StoreUnavailable")),
      condition("Progressing", progressing),
      condition("Degraded", problems.length > 0),
    ],
  };
}

/** A pod that waits for a node may still get one, but one that has failed to start is not just slow. */
function isStillStarting({ createdAtMs, obstacle }: HostPod, nowMs: number): boolean {
  return nowMs - createdAtMs < startPatienceMs && (obstacle === undefined || obstacle.reason === "Unschedulable");
}

function releasesOf(before: readonly Release[], pods: readonly HostPod[], answer: Answer): Release[] {
  const description = "description" in answer ? answer.description : undefined;
  const releases = (description?.releases ?? []).map((described): Release => {
    const { appVersion, revision, phase, reason, detail, hosts, servingHosts, objects } = described;
    const pod = phase === "NotReady" ? leastReady(pods.filter((one) => isSameRelease(one, described))) : undefined;
    const cause = pod ? causeOf(pod) : { reason, message: detail };
    return { appVersion, revision, phase, ...cause, hosts: hosts.length, servingHosts, objects };
  });
  for (const pod of pods.toSorted((a, b) => a.createdAtMs - b.createdAtMs)) {
    if (releases.some((release) => isSameRelease(release, pod))) continue;
    const own = pods.filter((one) => isSameRelease(one, pod));
    // Pods that are Ready and have no host only call the fleet.
    if (own.some(({ ready }) => ready)) continue;
    const { appVersion, revision } = pod;
    const notReady = { appVersion, revision, phase: "NotReady", ...causeOf(leastReady(own) ?? pod) };
    const rejection = description?.rejections.find(({ release }) => release === releaseOf(pod));
    // A refusal is known only while a host of the release runs, and no verdict while no sidecar answers.
    const judged = rejection
      ? { ...notReady, phase: "Rejected", reason: rejection.reason, message: rejection.detail }
      : before.find((old) => isSameRelease(old, pod) && (description ? old.phase === "Refused" : isTurnedAway(old)));
    releases.push({ ...(judged ?? notReady), hosts: 0, servingHosts: 0, objects: 0 });
  }
  return releases;
}

function leastReady(pods: readonly HostPod[]): HostPod | undefined {
  return pods.find(({ obstacle }) => obstacle) ?? pods.find(({ appReady }) => !appReady);
}

function causeOf({ name, obstacle, hasSidecar, sidecarStarted, appReady }: HostPod): Cause {
  if (obstacle) return { reason: obstacle.reason, message: `${name}: ${obstacle.message || obstacle.reason}` };
  if (!hasSidecar) return { reason: "NoSidecar", message: `${name} has no sidecar` };
  if (!sidecarStarted) return { reason: "PodStarting", message: `the sidecar of ${name} has not started` };
  if (!appReady) return { reason: "AppNotReady", message: `a container of ${name} is not ready` };
  return { reason: "NotRegistered", message: `the app of ${name} has not called serve(), or cannot reach the store` };
}

function problemsOf(
  view: FleetView,
  pods: readonly HostPod[],
  releases: readonly Release[],
  late: readonly Release[],
): FleetProblem[] {
  const { answer, wantedPods, creationFailure } = view;
  const problems = new Map<string, FleetProblem>();
  const add = (reason: string, message: string, count: number = 1): void => {
    if (!problems.has(reason)) problems.set(reason, { reason, count, message });
  };
  if ("description" in answer) {
    for (const { reason, count, detail } of answer.description.problems) add(reason, detail, count);
  } else if (pods.some(({ ready }) => ready)) {
    add("NoAnswer", `Pods are Ready, and no sidecar describes the fleet: ${answer.silence}`);
  } else if (pods.length > 0) {
    add("NoServingHost", `No pod is Ready: ${releases.at(-1)?.message}`);
  } else if (wantedPods > 0) {
    add("NoServingHost", `The fleet should have ${wantedPods} pods, and has none. ${creationFailure ?? ""}`.trim());
  }
  for (const release of releases.filter(isTurnedAway)) add(`Release${release.phase}`, sentenceOn(release));
  for (const release of late) add("ReleaseNotReady", sentenceOn(release), late.length);
  const rank = ({ reason }: FleetProblem): number => fleetProblemReasons.indexOf(reason) >>> 0; // Unknown ones last.
  return [...problems.values()].sort((a, b) => rank(a) - rank(b));
}

function headlineOf(problems: readonly FleetProblem[], releases: readonly Release[], view: FleetView): Headline {
  const latest = (...phases: string[]): Release | undefined => releases.findLast(({ phase }) => phases.includes(phase));
  const [worst] = problems;
  if (worst) {
    const { reason, message } = worst;
    const culprit =
      reason === "NoServingHost" ? latest("NotReady", "Refused", "Rejected") : latest(reason.replace(/^Release/, ""));
    const failedCreate = reason === "NoServingHost" && view.creationFailure !== undefined;
    return { reason, cause: culprit?.reason ?? (failedCreate ? "FailedCreate" : ""), message };
  }
  const pending = latest("OnTrial", "Held") ?? latest("NotReady");
  if (pending) return { reason: `Release${pending.phase}`, cause: pending.reason, message: sentenceOn(pending) };
  if (releases.length === 0)
    return { reason: "NoPods", cause: "", message: "No workload asks for a pod of this fleet." };
  return { reason: "Healthy", cause: "", message: "Nothing keeps objects from running, being saved or being moved." };
}

function sentenceOn({ appVersion, revision, phase, message }: Release): string {
  const words = phase.replaceAll(/(?<=.)[A-Z]/g, " $&").toLowerCase();
  return `The release ${releaseOf({ appVersion, revision })} is ${words}${message ? `: ${message}` : "."}`;
}

/** A status without its counts of objects and its sentences, which may change at every look. */
export function essenceOf(status: Partial<FleetStatus> = {}): string {
  const { observedGeneration, reason, cause, serving, store, releases, problems, conditions } = status;
  return JSON.stringify([
    [observedGeneration, reason, cause, serving, store, status.oldSidecars?.count],
    releases?.map((one) => [one.appVersion, one.revision, one.phase, one.reason, one.hosts, one.servingHosts]),
    problems?.map((one) => one.reason),
    status.storeWarnings,
    conditions?.map((one) => one.status),
  ]);
}

/** An Event for each problem that is new, for each step of a probation, and for the return to health. */
export function noticesBetween(before: Partial<FleetStatus> | undefined, after: FleetStatus): Notice[] {
  const steps = after.releases
    .filter((release) => release.phase !== "NotReady" && !isTurnedAway(release))
    .filter((release) => !before?.releases?.some((old) => isSameRelease(old, release) && old.phase === release.phase))
    .map((release): Notice => ({ type: "Normal", reason: `Release${release.phase}`, message: sentenceOn(release) }));
  const known = [...(before?.problems ?? []), ...(before?.storeWarnings ?? [])];
  // A pod of Redis is not Ready in every routine drain, which is worth no Event.
  const troubles = [...after.problems, ...after.storeWarnings.filter(({ reason }) => reason !== "RedisPodNotReady")]
    .filter(({ reason }) => !known.some((old) => old.reason === reason))
    .map(({ reason, message }): Notice => ({ type: "Warning", reason, message }));
  const recovered = after.problems.length === 0 && Boolean(before?.problems?.length);
  const relief: Notice = { type: "Normal", reason: "ProblemsGone", message: after.message };
  return [...steps, ...troubles, ...(recovered ? [relief] : [])];
}
