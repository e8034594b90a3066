import type { V1ContainerStatus, V1ObjectMeta, V1Pod } from "@kubernetes/client-node";
import { formatAddress } from "../../common/address.ts";
import { annotations, labels, meshPortName, sidecarName } from "../names.ts";

export type Labels = Readonly<Record<string, string>>;

/** A pod with the fleet label, cut down to what the operator decides on. */
export interface HostPod {
  readonly uid: string;
  readonly namespace: string;
  /** The pod's name, which is also its host id. */
  readonly name: string;
  /** The fleet, as `namespace/name`. */
  readonly fleet: string;
  readonly labels: Labels;
  readonly node: string | undefined;
  readonly ownerUid: string | undefined;
  readonly appVersion: string;
  readonly hasSidecar: boolean;
  readonly sidecarRunning: boolean;
  /** The sidecar has passed its startup probe, and so takes calls. */
  readonly sidecarStarted: boolean;
  /** The address of the mesh and the admin service. */
  readonly address: string | undefined;
  readonly ready: boolean;
  /** Unschedulable, or backing off after a failed start. */
  readonly stuck: boolean;
  readonly restarts: number;
  /** The kubelet has seen the sidecar exit and will not start it again. */
  readonly ended: boolean;
  readonly deletion: { readonly deadlineMs: number; readonly graceMs: number } | undefined;
  /** The pod is no longer in the API server. That alone proves nothing about its processes. */
  readonly gone: boolean;
  /** The name of the HostDrain that last took the host out of service, until the host is resumed. */
  readonly cordonedBy: string | undefined;
  /** The deletion cost that the operator set, or "foreign" for one that somebody else did. */
  readonly deletionCost: number | "foreign" | undefined;
}

export function fleetOf(namespace: string | undefined, from: Labels | undefined): string | undefined {
  const name = from?.[labels.fleet];
  return name === undefined ? undefined : `${namespace}/${name}`;
}

export function revisionOf(from: Labels | undefined): string | undefined {
  return from?.["pod-template-hash"] ?? from?.["controller-revision-hash"] ?? from?.["rollouts-pod-template-hash"];
}

/** The version of a pod with these labels, or of one that will be made from a template with them at `revision`. */
export function appVersionOf(from: Labels | undefined, revision: string | undefined = revisionOf(from)): string {
  return from?.[labels.appVersion] || revision || "unversioned";
}

export function controllerOf(metadata: V1ObjectMeta | undefined): string | undefined {
  return metadata?.ownerReferences?.find((owner) => owner.controller)?.uid;
}

export function hostPodOf({ metadata = {}, spec, status = {} }: V1Pod): HostPod {
  const sidecar = spec?.initContainers?.find(({ name }) => name === sidecarName);
  const port = sidecar?.ports?.find(({ name }) => name === meshPortName)?.containerPort;
  const containers = [...(status.initContainerStatuses ?? []), ...(status.containerStatuses ?? [])];
  const { state, started } = status.initContainerStatuses?.find(({ name }) => name === sidecarName) ?? {};
  const condition = (type: string): string | undefined => status.conditions?.find((one) => one.type === type)?.status;
  const cost = metadata.annotations?.[annotations.deletionCost];
  const ownCost = cost === metadata.annotations?.[annotations.units];
  const { deletionTimestamp, deletionGracePeriodSeconds = 0 } = metadata;
  return {
    uid: metadata.uid ?? "",
    namespace: metadata.namespace ?? "",
    name: metadata.name ?? "",
    fleet: fleetOf(metadata.namespace, metadata.labels) ?? "",
    labels: metadata.labels ?? {},
    node: spec?.nodeName,
    ownerUid: controllerOf(metadata),
    appVersion: appVersionOf(metadata.labels),
    hasSidecar: port !== undefined,
    sidecarRunning: state?.running !== undefined,
    sidecarStarted: state?.running !== undefined && started === true,
    address: status.podIP && port ? formatAddress({ host: status.podIP, port }) : undefined,
    ready: condition("Ready") === "True",
    stuck: condition("PodScheduled") === "False" || containers.some(isBackingOff),
    restarts: containers.reduce((sum, { restartCount }) => sum + restartCount, 0),
    // The control plane fails the pods of a lost node too, but leaves their containers as they were last seen.
    ended:
      (status.phase === "Failed" || status.phase === "Succeeded") &&
      state?.terminated !== undefined &&
      state.terminated.reason !== "ContainerStatusUnknown",
    // The timestamp is the end of the grace period, not its start.
    deletion: deletionTimestamp && {
      deadlineMs: new Date(deletionTimestamp).getTime(),
      graceMs: deletionGracePeriodSeconds * 1000,
    },
    gone: false,
    cordonedBy: metadata.annotations?.[annotations.cordonedBy],
    deletionCost: cost === undefined ? undefined : ownCost ? Number(cost) : "foreign",
  };
}

function isBackingOff({ state }: V1ContainerStatus): boolean {
  return state?.waiting?.reason?.endsWith("BackOff") === true;
}

export function podPath({ namespace, name }: Pick<HostPod, "namespace" | "name">): string {
  return `/api/v1/namespaces/${namespace}/pods/${name}`;
}

/** The kubelet allows this much even to a pod that is deleted by force. */
const shortestGraceMs = 2_000;

/** How long a pod that is being deleted has left. The grace period bounds it where the operator's clock is behind. */
export function timeLeftMs({ deadlineMs, graceMs }: NonNullable<HostPod["deletion"]>, nowMs: number): number {
  return Math.max(shortestGraceMs, Math.min(deadlineMs - nowMs, graceMs));
}

/** The cost to write, unless the one on the pod is near enough: every write is an event for all who watch pods. */
export function nextDeletionCost(current: HostPod["deletionCost"], units: number): number | undefined {
  if (current === "foreign" || current === units) return undefined;
  return current === undefined || Math.abs(units - current) > current / 10 ? units : undefined;
}
