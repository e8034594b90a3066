import { expect, test, vi } from "vitest";
import { cacheOf, host, release } from "../fixtures/objects.ts";
import { Inquiry } from "./inquiry.ts";
import { FleetReconciler } from "./reconciler.ts";

function scene(resources = []) {
  const state = { nowMs: 0, objects: 0, phase: "Accepted", pods: [host("v1-0")] };
  const api = {
    create: vi.fn(async (_, { metadata }) =>
      resources.push({ metadata: { ...metadata, namespace: "games", generation: 1 } }),
    ),
    patch: vi.fn(async (_, { status }) => Object.assign(resources[0], { status })),
    delete: vi.fn(async () => resources.pop()),
  };
  const describeFleet = async () => ({
    store: "Available",
    problems: [],
    rejections: [],
    releases: [release("v1", state.phase, { objects: state.objects })],
  });
  const none = cacheOf([]);
  const reconciler = new FleetReconciler({
    api,
    clock: { now: () => state.nowMs },
    record() {},
    storeWarnings: () => [],
    cluster: {
      hosts: cacheOf(state.pods),
      hostFleets: cacheOf(resources),
      replicaSets: none,
      deployments: none,
      statefulSets: none,
    },
    sidecars: { of: () => ({ describeFleet }) },
  });
  const run = async (forMs, each = () => {}) => {
    for (const untilMs = state.nowMs + forMs; state.nowMs < untilMs; each()) {
      state.nowMs += (await reconciler.reconcile("games/arena")) ?? forMs;
    }
  };
  return { state, api, resources, run };
}

test("a HostFleet is made once, and written for news at once and for counts ever more rarely", async () => {
  const { state, api, resources, run } = scene();
  await run(60_000);
  expect([api.create.mock.calls.length, api.patch.mock.calls.length]).toEqual([1, 1]);
  await run(600_000, () => state.objects++);
  expect(api.patch.mock.calls.length).toBeLessThanOrEqual(16);
  expect(resources[0].status.objects).toBeGreaterThanOrEqual(state.objects - 30);
  state.phase = "Rejected";
  await run(1);
  expect(resources[0].status.reason).toBe("ReleaseRejected");
});

test.each([
  ["the operator's own goes", { "handover.dev/automatic": "true" }, undefined, 0],
  ["one with settings stays", { "handover.dev/automatic": "true" }, { rebalance: false }, 1],
  ["a user's stays", {}, undefined, 1],
])("ten minutes after its fleet, %s", async (_, labels, spec, left) => {
  const { state, resources, run } = scene([{ metadata: { namespace: "games", name: "arena", labels }, spec }]);
  state.pods.pop();
  await run(590_000);
  expect(resources).toHaveLength(1);
  await run(20_000);
  expect(resources).toHaveLength(left);
});

test("an inquiry goes past sidecars that fail, know nothing or are cut off, and then stays with the one that knows", async () => {
  const asked = [];
  const describe = async (name) => {
    asked.push(name);
    if (name === "broken") throw new Error("refused");
    return { store: name };
  };
  const inquiry = new Inquiry({ of: ({ name }) => ({ describeFleet: () => describe(name) }) });
  const pods = ["broken", "Unavailable", "Unknown", "Available"].map((name) => host(name));
  const store = async () => (await inquiry.ask(pods)).description.store;
  expect([await store(), await store(), await store()]).toEqual(["Unavailable", "Available", "Available"]);
  expect(asked).toHaveLength(5);
});
