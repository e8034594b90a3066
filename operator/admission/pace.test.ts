import { setImmediate } from "node:timers/promises";
import { expect, test } from "vitest";
import { cacheOf, deleting, host } from "../fixtures/objects.ts";
import { ApiError } from "../kube/api.ts";
import { paceOf } from "./pace.ts";
import { EvictionPacer } from "./pacer.ts";

const pod = (name, changes = {}) => host(name, { ownerUid: "game", ...changes });
const starting = { ready: false, neverReady: true };
const releases = [{ appVersion: "v1", revision: "", hosts: 4 }];
const admitted = (podUID, agoMs) => ({ podUID, admittedAt: new Date(60_000 - agoMs).toISOString() });

function pace(others, { replicas = 4, nowMs = 60_000, evictions, spec } = {}) {
  const workloadOf = ({ ownerUid }) => ({ uid: ownerUid, replicas });
  return paceOf(pod("a"), {
    nowMs,
    pods: [pod("a"), ...others],
    resource: { spec, status: { releases, evictions } },
    workloadOf,
  });
}

test.each([
  [true, "another terminates", [pod("b", deleting)], {}],
  [true, "a replacement starts", [pod("b", starting)], {}],
  [true, "another was just admitted", [pod("b")], { evictions: [admitted("b", 1_000)] }],
  [false, "that came to nothing", [pod("b")], { evictions: [admitted("b", 11_000)] }],
  [false, "it is the lone replica", [pod("b", starting)], { replicas: 1 }],
  [false, "a plain caller terminates", [pod("b", { ...deleting, ownerUid: "gateway", appVersion: "x" })], {}],
  [false, "the replacement cannot be scheduled", [pod("b", { ...starting, stuck: true })], {}],
  [false, "the replacement never gets ready", [pod("b", starting)], { nowMs: 121_000 }],
  [false, "a pod terminates for ever on a lost node", [pod("b", deleting)], { nowMs: 121_000 }],
  [false, "one of eight is being replaced", [pod("b", deleting), pod("c", starting)], { replicas: 8 }],
  [false, "the share is a half", [pod("b", deleting)], { spec: { evictions: { share: "50%" } } }],
])("an eviction is held (%s) when %s", (held, _, others, options) => {
  expect("refusal" in pace(others, options)).toBe(held);
});

test("a pod that a disruption budget keeps does not take the place again at once", () => {
  expect(pace([], { evictions: [admitted("a", 5_000)] })).toEqual({});
  expect(pace([], { evictions: [admitted("a", 15_000)] })).toEqual({});
  expect(pace([], { evictions: [admitted("a", 25_000)] })).toEqual({ evictions: [admitted("a", 0)] });
});

test("of eight evictions at once over two replicas two pass, and dry runs take no place", async () => {
  let resource = { metadata: { resourceVersion: 1 }, status: { releases } };
  const api = {
    get: () => setImmediate(resource),
    async patch(_, { metadata, status }) {
      if (metadata.resourceVersion !== resource.metadata.resourceVersion) throw new ApiError(409, "conflict");
      return (resource = {
        metadata: { resourceVersion: metadata.resourceVersion + 1 },
        status: { releases, ...status },
      });
    },
  };
  const pods = Array.from({ length: 8 }, (_, index) => pod(`game-${index}`));
  const statefulSets = cacheOf([{ uid: "game", replicas: 8 }]);
  const cluster = { hosts: cacheOf(pods), statefulSets, replicaSets: cacheOf([]), deployments: cacheOf([]) };
  const pacers = [new EvictionPacer(api, cluster), new EvictionPacer(api, cluster)];
  const passing = async (isDryRun) => {
    const refusals = await Promise.all(pods.map((one, index) => pacers[index % 2].admit(one, isDryRun)));
    return refusals.filter((refusal) => refusal === undefined).length;
  };
  expect([await passing(true), resource.metadata.resourceVersion, await passing(false)]).toEqual([8, 1, 2]);
});
