/** What to do about each reason for which a host is blocked or waits. docs/operations.md has a runbook for each. */
export const remedies: Readonly<Record<string, string>> = {
  TargetUnavailable:
    "Add a Ready pod of the wanted version that is outside this drain and has room, or change targetVersion.",
  StoreUnavailable: "Bring Redis back, and check that this pod can reach it.",
  RelocationDisabled: "Wait for the pinned objects to end, or delete the pod, which parks them.",
  StateIncompatible: "Choose a version that can read this host's stateVersion, or give the target a migrate function.",
  ReleaseRejected: "The target version failed its probation. Fix it, or overrule that with kubectl handover promote.",
  DeadlineExceeded: "Raise spec.timeout, and look for a long turn or a Spot that never calls relocationReady.",
  RelocationFailed:
    "Read the sidecar and app logs of this pod and of its targets for the capture or restore that failed.",
  RuntimeNotReady: "Check that the pod is running and that its app has called serve().",
  ShutdownRequested: "The host is already stopping, and needs no drain.",
  OperationInProgress: "Let the drain that the CLI or the app started finish, or resume the host.",
  Cancelled: "Somebody resumed the host. Apply the drain again if it is still wanted.",
  NoSidecar: "Delete the pod, so that its replacement gets a sidecar.",
  EvictionRefused: "The host is empty. Lift the policy that refuses its eviction, or delete the pod yourself.",
  Unreadable: "The parked units are safe in the store. Run a version that can read them.",
  ForceStopped:
    "The units left fall back to their last checkpoints. Raise terminationGracePeriodSeconds, and check Redis.",
};
