/** The names that the operator reads and writes on Kubernetes objects. */
export const apiVersion = "handover.dev/v1alpha1";

export const labels = {
  fleet: "handover.dev/fleet",
  appVersion: "handover.dev/app-version",
  /** On the HostDrains and HostFleets that the operator makes. */
  automatic: "handover.dev/automatic",
} as const;

export const annotations = {
  /** Which container is the app. */
  container: "handover.dev/container",
  /** On a pod that a HostDrain has taken out of service, so that it is resumed even if nobody sees the deletion. */
  cordonedBy: "handover.dev/cordoned-by",
  deletionCost: "controller.kubernetes.io/pod-deletion-cost",
  /** The deletion cost as the operator last wrote it. Any other cost is the user's, and stays. */
  units: "handover.dev/units",
} as const;

export const sidecarName = "handover";
export const meshPortName = "handover-mesh";
export const tokenAudience = "handover";
