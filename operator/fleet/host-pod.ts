import type { V1ContainerStatus, V1ObjectMeta, V1Pod, V1PodCondition } from "@kubernetes/client-node";
import { formatAddress } from "../../common/address.ts";
import { annotations, fleetNameOf, labels, meshPortName, sidecarName } from "../names.ts";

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
  /** Empty for a pod of no workload. */
  readonly revision: string;
  readonly createdAtMs: number;
  readonly hasSidecar: boolean;
  readonly sidecarImage: string | undefined;
  readonly sidecarRunning: boolean;
  /** The sidecar has passed its startup probe, and so takes calls. */
  readonly sidecarStarted: boolean;
  /** The address of the mesh and the admin service. */
  readonly address: string | undefined;
  readonly ready: boolean;
  /** Every container but the sidecar is ready. A pod on trial has this, and is not Ready. */
  readonly appReady: boolean;
  readonly neverReady: boolean;
  /** Unschedulable, or backing off after a failed start. */
  readonly stuck: boolean;
  /** What keeps the pod from running, as Kubernetes puts it. */
  readonly obstacle: { readonly reason: string; readonly message: string } | undefined;
  readonly restarts: number;
  /** The pod's own containers have run to their end, as in a Job. Its sidecar may still be stopping. */
  readonly appFinished: boolean;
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
  const name = fleetNameOf(from);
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
  const condition = (type: string): V1PodCondition | undefined => status.conditions?.find((one) => one.type === type);
  const [readiness, scheduling] = [condition("Ready"), condition("PodScheduled")];
  const helpers = spec?.initContainers?.filter(({ name, restartPolicy }) => restartPolicy && name !== sidecarName);
  const ownContainers = [...(spec?.containers ?? []), ...(helpers ?? [])];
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
    revision: revisionOf(metadata.labels) ?? "",
    createdAtMs: timeOf(metadata.creationTimestamp),
    hasSidecar: port !== undefined,
    sidecarImage: sidecar?.image,
    sidecarRunning: state?.running !== undefined,
    sidecarStarted: state?.running !== undefined && started === true,
    address: status.podIP && port ? formatAddress({ host: status.podIP, port }) : undefined,
    ready: readiness?.status === "True",
    appReady: ownContainers.every((own) => containers.some(({ name, ready }) => name === own.name && ready)),
    // The kubelet first writes the condition when it takes the pod on, and both times are in whole seconds.
    neverReady:
      readiness?.status !== "True" && timeOf(readiness?.lastTransitionTime) <= timeOf(status.startTime) + 1_000,
    stuck: scheduling?.status === "False" || containers.some(isBackingOff),
    obstacle:
      scheduling?.status === "False"
        ? { reason: scheduling.reason ?? "Unschedulable", message: scheduling.message ?? "" }
        : containers.map(obstacleOf).find(Boolean),
    restarts: containers.reduce((sum, { restartCount }) => sum + restartCount, 0),
    appFinished:
      spec?.restartPolicy !== "Always" &&
      status.containerStatuses?.every((one) => one.state?.terminated?.exitCode === 0) === true,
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

function obstacleOf({ name, state, ready, lastState }: V1ContainerStatus): HostPod["obstacle"] {
  const { reason, message = "" } = state?.waiting ?? {};
  if (reason && reason !== "PodInitializing" && reason !== "ContainerCreating") return { reason, message };
  // Between two back-offs a crashing container runs for a moment, which is no news.
  const exitCode = (state?.terminated ?? lastState?.terminated)?.exitCode;
  if (ready || !exitCode) return undefined;
  return { reason: "CrashLoopBackOff", message: `the container ${name} has exited with ${exitCode}` };
}

function timeOf(timestamp: Date | string | undefined): number {
  return new Date(timestamp ?? 0).getTime();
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
