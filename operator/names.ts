/** The names that the operator reads and writes on Kubernetes objects. */
export const apiVersion = "handover.dev/v1alpha1";

export const labels = {
  fleet: "handover.dev/fleet",
  /** In place of `fleet`, on a pod that only calls the fleet, so that what selects the hosts does not select it. */
  callerOf: "handover.dev/caller-of",
  appVersion: "handover.dev/app-version",
  /** On the HostDrains and HostFleets that the operator makes. */
  automatic: "handover.dev/automatic",
  /** "primary" on the pod of the bundled Redis to which its plain Service leads. */
  redisRole: "handover.dev/redis-role",
  /** "gateway" on the chart's gateways, and "redis" on its Redis. */
  component: "app.kubernetes.io/component",
} as const;

export const annotations = {
  /** Which container is the app. */
  container: "handover.dev/container",
  sidecarImage: "handover.dev/sidecar-image",
  sidecarCpu: "handover.dev/sidecar-cpu",
  sidecarMemory: "handover.dev/sidecar-memory",
  sidecarCpuLimit: "handover.dev/sidecar-cpu-limit",
  sidecarMemoryLimit: "handover.dev/sidecar-memory-limit",
  /** On a pod that a HostDrain has taken out of service, so that it is resumed even if nobody sees the deletion. */
  cordonedBy: "handover.dev/cordoned-by",
  deletionCost: "controller.kubernetes.io/pod-deletion-cost",
  /** The deletion cost as the operator last wrote it. Any other cost is the user's, and stays. */
  units: "handover.dev/units",
} as const;

export const sidecarName = "handover";
export const meshPortName = "handover-mesh";
export const tokenAudience = "handover";

/** Either makes a pod part of a fleet. */
const fleetLabels = [labels.fleet, labels.callerOf] as const;
/** Together they select each pod of every fleet once. */
export const fleetSelectors: readonly string[] = [labels.fleet, `${labels.callerOf},!${labels.fleet}`];

export function fleetLabelOf(
  from: Readonly<Record<string, string>> | undefined,
): (typeof fleetLabels)[number] | undefined {
  return fleetLabels.find((label) => from?.[label] !== undefined);
}

/** The fleet's name within its namespace. */
export function fleetNameOf(from: Readonly<Record<string, string>> | undefined): string | undefined {
  return from?.[fleetLabelOf(from) ?? labels.fleet];
}
