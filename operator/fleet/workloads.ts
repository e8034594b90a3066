import type { V1Deployment, V1Node, V1ReplicaSet, V1StatefulSet } from "@kubernetes/client-node";
import { appVersionOf, controllerOf, fleetOf, revisionOf, type HostPod } from "./host-pod.ts";

interface Workload {
  /** Undefined if the workload's pods belong to no fleet. */
  readonly fleet: string | undefined;
  /** 0 while it is being deleted. */
  readonly replicas: number;
}

export interface ReplicaSet extends Workload {
  readonly uid: string;
  readonly ownerUid: string | undefined;
  readonly appVersion: string;
  readonly revision: string;
  /** Why it cannot create pods, such as a quota. */
  readonly failure: string | undefined;
  /** Highest for the ReplicaSet that its owner rolled out last. An undo raises it. */
  readonly recency: number;
}

export interface Deployment extends Workload {
  /** New pods start while old ones still run, as they do not under `Recreate`. */
  readonly overlaps: boolean;
  /** Paused, or past its progress deadline. */
  readonly halted: boolean;
}

export interface StatefulSet extends Workload {
  /** The revision that it wants. */
  readonly revision: string | undefined;
  /** The revision that all its pods last had. */
  readonly settledRevision: string | undefined;
  /** The revisions are those of its latest spec. */
  readonly observed: boolean;
  readonly appVersion: string;
  /** The lowest ordinal that a rollout replaces. */
  readonly rollsFrom: number;
}

export interface Node {
  readonly name: string;
  /** A node that is "expiring" goes within seconds, whatever its pods' grace periods say. */
  readonly fate: "staying" | "departing" | "expiring";
}

function workloadOf({ metadata, spec }: V1ReplicaSet | V1Deployment | V1StatefulSet): Workload {
  return {
    fleet: fleetOf(metadata?.namespace, spec?.template?.metadata?.labels),
    replicas: metadata?.deletionTimestamp ? 0 : (spec?.replicas ?? 1),
  };
}

export function replicaSetOf(raw: V1ReplicaSet): ReplicaSet {
  const { annotations = {}, creationTimestamp = 0, uid = "" } = raw.metadata ?? {};
  const revision = annotations["deployment.kubernetes.io/revision"] ?? annotations["rollout.argoproj.io/revision"];
  return {
    ...workloadOf(raw),
    uid,
    ownerUid: controllerOf(raw.metadata),
    appVersion: appVersionOf(raw.spec?.template?.metadata?.labels),
    revision: revisionOf(raw.spec?.template?.metadata?.labels) ?? "",
    failure: raw.status?.conditions?.find(({ type }) => type === "ReplicaFailure")?.message,
    recency: revision === undefined ? new Date(creationTimestamp).getTime() : Number(revision),
  };
}

export function deploymentOf(raw: V1Deployment): Deployment {
  const stalled = raw.status?.conditions?.some(({ reason }) => reason === "ProgressDeadlineExceeded") === true;
  return {
    ...workloadOf(raw),
    overlaps: raw.spec?.strategy?.type !== "Recreate",
    halted: raw.spec?.paused === true || stalled,
  };
}

export function statefulSetOf(raw: V1StatefulSet): StatefulSet {
  const { updateStrategy, template, ordinals } = raw.spec ?? {};
  const partition = (ordinals?.start ?? 0) + (updateStrategy?.rollingUpdate?.partition ?? 0);
  return {
    ...workloadOf(raw),
    revision: raw.status?.updateRevision,
    settledRevision: raw.status?.currentRevision,
    observed: raw.status?.observedGeneration === raw.metadata?.generation,
    appVersion: appVersionOf(template?.metadata?.labels, raw.status?.updateRevision),
    rollsFrom: updateStrategy?.type === "OnDelete" ? Infinity : partition,
  };
}

/** Whether the StatefulSet's rollout has yet to replace this pod of its own. */
export function isOutdated({ name, revision }: HostPod, set: StatefulSet): boolean {
  return Number(name.slice(name.lastIndexOf("-") + 1)) >= set.rollsFrom && revision !== set.revision;
}

const departureTaints = ["ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted"];
const expiryTaints = [
  "cloud.google.com/impending-node-termination",
  "remediator.kubernetes.azure.com/unschedulable",
  "aws-node-termination-handler/spot-itn",
];

export function nodeOf({ metadata, spec, status }: V1Node): Node {
  const hasTaint = (keys: readonly string[]): boolean => spec?.taints?.some(({ key }) => keys.includes(key)) === true;
  // The kubelet has no reason code for its graceful shutdown.
  const shuttingDown = status?.conditions?.some(({ message }) => message?.includes("node is shutting down"));
  const departing = spec?.unschedulable || metadata?.deletionTimestamp || hasTaint(departureTaints);
  return {
    name: metadata?.name ?? "",
    fate: shuttingDown || hasTaint(expiryTaints) ? "expiring" : departing ? "departing" : "staying",
  };
}
