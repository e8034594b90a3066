import { describe, expect, test } from "vitest";
import { deleting, host } from "../fixtures/objects.ts";
import { adviser } from "./advice.ts";
import { nodeOf } from "./workloads.ts";

const set = (uid, replicas, recency, appVersion = uid) => ({
  uid,
  ownerUid: "owner",
  replicas,
  recency,
  appVersion,
  revision: `${uid}-hash`,
});
const pods = (ownerUid, count, changes = {}) =>
  Array.from({ length: count }, (_, index) =>
    host(`${ownerUid}-${index}`, { ownerUid, appVersion: ownerUid, revision: `${ownerUid}-hash`, ...changes }),
  );

/** The advice for the first of `hosts`. */
function advise(hosts, { replicaSets = [], deployment, statefulSet, node = {}, inDrain = false }) {
  return adviser({
    hosts,
    replicaSets,
    settings: {},
    deployment: () => deployment && { overlaps: true, halted: false, ...deployment },
    statefulSet: () => statefulSet,
    fateOfNode: () => nodeOf(node).fate,
    isInDrain: () => inDrain,
  })(hosts[0]);
}

const usual = { appUnready: false, settings: {} };

describe("a Deployment", () => {
  const steady = { replicaSets: [set("v1", 3, 1)], deployment: { replicas: 3 } };
  const rolling = { replicaSets: [set("v1", 3, 1), set("v2", 1, 2)], deployment: { replicas: 3 } };

  test("at rest, a pod is told in advance that it would be replaced", () => {
    const advice = {
      ...usual,
      wantedVersion: "v1",
      wantedRevision: "v1-hash",
      replacementComing: true,
      wantedHosts: 3,
      departing: false,
    };
    expect(advise(pods("v1", 3), steady)).toEqual(advice);
    expect(advise(pods("v1", 3), { ...steady, inDrain: true })).toEqual({ ...advice, departing: true });
  });

  test.each([
    [{ spec: { unschedulable: true } }, true],
    [{ spec: { taints: [{ key: "karpenter.sh/disrupted" }] } }, true],
    [{ spec: { taints: [{ key: "cloud.google.com/impending-node-termination" }] } }, false],
    [{ status: { conditions: [{ type: "Ready", message: "node is shutting down" }] } }, false],
  ])("a pod on the node %j departs, and waits only if there is time", (node, replacementComing) => {
    expect(advise(pods("v1", 3), { ...steady, node })).toMatchObject({ departing: true, replacementComing });
  });

  test("in a rollout, old pods depart and wait for new ones until all are Ready", () => {
    const advice = {
      ...usual,
      wantedVersion: "v2",
      wantedRevision: "v2-hash",
      replacementComing: true,
      wantedHosts: 3,
      departing: true,
    };
    expect(advise([...pods("v1", 3), ...pods("v2", 2)], rolling)).toEqual(advice);
    expect(advise([...pods("v1", 1), ...pods("v2", 3)], rolling).replacementComing).toBe(false);
  });

  test("old pods depart also when the app version stays the same", () => {
    const replicaSets = [set("v1", 3, 1, "same"), set("v2", 1, 2, "same")];
    expect(advise([...pods("v1", 3), ...pods("v2", 1)], { ...rolling, replicaSets })).toMatchObject({
      wantedVersion: "same",
      departing: true,
    });
  });

  test.each([
    ["has no pod", []],
    ["is on trial, rejected or never ready", pods("v2", 1, { ready: false })],
    ["has stalled halfway", [...pods("v2", 1), ...pods("v2", 1, { ready: false, stuck: true })]],
  ])("old pods do not depart while the new revision %s", (_, newer) => {
    expect(advise([...pods("v1", 3), ...newer], rolling)).toMatchObject({
      wantedRevision: "v2-hash",
      departing: false,
    });
  });

  test("an undo wants the older ReplicaSet", () => {
    const undone = { ...rolling, replicaSets: [set("v1", 3, 3), set("v2", 0, 2)] };
    expect(advise([...pods("v2", 1), ...pods("v1", 2)], undone)).toMatchObject({
      wantedVersion: "v1",
      departing: true,
    });
  });

  test.each([
    ["a scale-in", [...pods("v1", 1, deleting), ...pods("v1", 2)], { replicas: 2 }],
    ["a scale to zero", pods("v1", 3, deleting), { replicas: 0 }],
    ["Recreate", pods("v1", 3, deleting), { replicas: 3, overlaps: false }],
    [
      "an unschedulable replacement",
      [...pods("v1", 1, deleting), ...pods("v1", 2), ...pods("v1", 1, { ready: false, stuck: true })],
      { replicas: 3 },
    ],
  ])("nothing is waited for in %s", (_, hosts, deployment) => {
    expect(advise(hosts, { ...steady, deployment }).replacementComing).toBe(false);
  });

  test("the only host waits even for a replacement that is stuck", () => {
    const hosts = [...pods("v1", 1, deleting), ...pods("v1", 1, { ready: false, stuck: true })];
    expect(advise(hosts, { ...steady, deployment: { replicas: 1 } }).replacementComing).toBe(true);
  });

  test("while it is paused, each revision keeps its own state", () => {
    const paused = { ...rolling, deployment: { replicas: 3, halted: true } };
    expect(advise([...pods("v1", 3), ...pods("v2", 1)], paused)).toMatchObject({
      wantedVersion: "v1",
      departing: false,
    });
  });
});

test("under an unknown owner, state goes to the newest revision that is serving", () => {
  const replicaSets = [set("v1", 2, 1), set("v2", 1, 2), set("v3", 1, 3)];
  const hosts = [...pods("v1", 2), ...pods("v2", 1), ...pods("v3", 1, { ready: false })];
  expect(advise(hosts, { replicaSets })).toMatchObject({ wantedVersion: "v2", wantedHosts: 4 });
});

test("a StatefulSet never has a replacement coming, and spares pods below its partition", () => {
  const statefulSet = { replicas: 3, revision: "new", appVersion: "v2", rollsFrom: 2 };
  const pod = (name, ready = true) => [
    host(name, { ownerUid: "set", revision: "old" }),
    host("game-3", { ownerUid: "set", revision: "new", ready }),
  ];
  const advice = {
    ...usual,
    wantedVersion: "v2",
    wantedRevision: "new",
    replacementComing: false,
    wantedHosts: 3,
    departing: true,
  };
  expect(advise(pod("game-2"), { statefulSet })).toEqual(advice);
  expect(advise(pod("game-1"), { statefulSet })).toEqual({
    ...advice,
    wantedVersion: "v1",
    wantedRevision: "old",
    departing: false,
  });
  expect(advise(pod("game-2", false), { statefulSet })).toEqual({ ...advice, departing: false });
});

test("a bare pod gets no wanted version", () => {
  expect(advise([host("alone")], {})).toMatchObject({ wantedVersion: "", replacementComing: false });
});
