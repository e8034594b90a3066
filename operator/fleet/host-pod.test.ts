import { expect, test } from "vitest";
import { hostPodOf, nextDeletionCost, timeLeftMs } from "./host-pod.ts";

const pod = (status, metadata = {}) => ({
  metadata,
  spec: {
    containers: [],
    initContainers: [{ name: "handover", ports: [{ name: "handover-mesh", containerPort: 7700 }] }],
  },
  status,
});
const sidecarIn = (phase, state) => ({ phase, initContainerStatuses: [{ name: "handover", state, restartCount: 0 }] });

test.each([
  ["the kubelet saw it exit for good", sidecarIn("Failed", { terminated: { reason: "Error" } }), true],
  ["it will be restarted", sidecarIn("Running", { terminated: { reason: "Error" } }), false],
  ["its node was lost", sidecarIn("Failed", { running: {} }), false],
  ["the kubelet lost track of it", sidecarIn("Failed", { terminated: { reason: "ContainerStatusUnknown" } }), false],
])("whether a sidecar has ended, when %s", (_, status, ended) => {
  expect(hostPodOf(pod(status)).ended).toBe(ended);
});

test("an IPv6 address is written as the sidecar advertises it", () => {
  expect(hostPodOf(pod({ podIP: "fd00::7" })).address).toBe("[fd00::7]:7700");
});

test("the time left is bounded by the grace period, whatever the clocks say", () => {
  const deletion = { deadlineMs: 100_000, graceMs: 10_000 };
  expect([0, 94_000, 200_000].map((nowMs) => timeLeftMs(deletion, nowMs))).toEqual([10_000, 6_000, 2_000]);
});

test("the deletion cost follows large changes, and leaves a user's own alone", () => {
  const costOf = (annotations) => hostPodOf(pod({}, { annotations })).deletionCost;
  const cost = "controller.kubernetes.io/pod-deletion-cost";
  const own = costOf({ [cost]: "100", "handover.dev/units": "100" });
  expect([105, 120, 0].map((units) => nextDeletionCost(own, units))).toEqual([undefined, 120, 0]);
  expect(nextDeletionCost(costOf({}), 0)).toBe(0);
  expect(nextDeletionCost(costOf({ [cost]: "-5" }), 100)).toBeUndefined();
});
