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

test("the app is ready when the pod's own containers are, whatever the sidecar and the gates say", () => {
  const always = { restartPolicy: "Always" };
  const initContainers = [{ name: "setup" }, { name: "proxy", ...always }, { name: "handover", ...always }];
  const withReady = (...names) =>
    hostPodOf({
      spec: { initContainers, containers: [{ name: "app" }] },
      status: { containerStatuses: names.map((name) => ({ name, ready: true, restartCount: 0 })) },
    }).appReady;
  expect([withReady("app", "proxy"), withReady("app", "handover"), withReady("proxy"), withReady()]).toEqual([
    true,
    false,
    false,
    false,
  ]);
});

test("a pod that has lost its readiness is told from one that never had it", () => {
  const since = (lastTransitionTime) =>
    hostPodOf({
      status: {
        startTime: "2030-01-01T00:00:00Z",
        conditions: [{ type: "Ready", status: "False", lastTransitionTime }],
      },
    }).neverReady;
  expect([since("2030-01-01T00:00:01Z"), since("2030-01-01T00:00:09Z"), hostPodOf({}).neverReady]).toEqual([
    true,
    false,
    true,
  ]);
});
