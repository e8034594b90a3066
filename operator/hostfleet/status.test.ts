import { expect, test } from "vitest";
import { declared, schemaOf, written } from "../fixtures/crds.ts";
import { host, release } from "../fixtures/objects.ts";
import { isAbandoned } from "./abandoned.ts";
import { hostFleetKey, settingsOf } from "./resource.ts";
import { noticesBetween, statusOf } from "./status.ts";

const old = host("v1-0");
const unready = (changes = {}) =>
  host("v2-0", { appVersion: "v2", ready: false, appReady: false, neverReady: true, ...changes });
const crashing = { obstacle: { reason: "CrashLoopBackOff", message: "back-off 10s" }, stuck: true };
const accepted = release("v1", "Accepted", { objects: 7 });
const rejected = release("v2", "Rejected", { reason: "Crashed", detail: "its app ended" });
const silence = { answer: { silence: "no route" } };
const says = (releases, problems = [], store = "Available", rejections = []) => ({
  answer: { description: { releases, problems, store, rejections } },
});
const look = (pods, view, status?) =>
  statusOf({ metadata: { generation: 3 }, status }, { nowMs: 10_000, pods, wantedPods: pods.length, ...view });
const holding = ({ conditions }) =>
  conditions
    .filter(({ status }) => status === "True")
    .map(({ type }) => type)
    .join(" ");

test.each([
  [
    "all is well, and a pod only calls",
    [old, host("gate", { appVersion: "x" })],
    says([accepted]),
    "Healthy",
    "",
    "Ready Serving",
  ],
  ["a Job has finished", [old, unready({ appFinished: true })], says([accepted]), "Healthy", "", "Ready Serving"],
  [
    "a release is tried",
    [old, unready()],
    says([accepted, release("v2", "OnTrial")]),
    "ReleaseOnTrial",
    "",
    "Serving Progressing",
  ],
  ["a release is held", [old, unready()], says([accepted, release("v2", "Held")]), "ReleaseHeld", "", "Serving"],
  [
    "a release is rejected",
    [old, unready()],
    says([accepted, rejected]),
    "ReleaseRejected",
    "Crashed",
    "Serving Degraded",
  ],
  [
    "an app is not ready",
    [old, unready()],
    says([accepted, release("v2", "NotReady")]),
    "ReleaseNotReady",
    "AppNotReady",
    "Serving Progressing",
  ],
  [
    "it has not been for long",
    [old, unready()],
    { ...says([accepted]), nowMs: 400_000 },
    "ReleaseNotReady",
    "AppNotReady",
    "Serving Degraded",
  ],
  [
    "it crashes before it registers",
    [old, unready(crashing)],
    says([accepted]),
    "ReleaseNotReady",
    "CrashLoopBackOff",
    "Serving Degraded",
  ],
  ["the first pod is starting", [unready()], silence, "NoServingHost", "AppNotReady", "Progressing Degraded"],
  [
    "no pod can be created",
    [],
    { ...silence, wantedPods: 2, creationFailure: "quota" },
    "NoServingHost",
    "FailedCreate",
    "Degraded",
  ],
  ["no pod is wanted", [], silence, "NoPods", "", ""],
  ["Ready pods do not answer", [old], silence, "NoAnswer", "", ""],
  [
    "the store is away",
    [old],
    says([accepted], [{ reason: "Stuck" }, { reason: "StoreUnavailable" }], "Unavailable"),
    "StoreUnavailable",
    "",
    "Degraded",
  ],
])("the status when %s", (_, pods, view, reason, cause, conditions) => {
  const status = look(pods, view);
  expect([status.reason, status.cause, holding(status)]).toEqual([reason, cause, conditions]);
});

test("a rejection is reported once, also while the release has pods and no host", () => {
  const healthy = look([old], says([accepted]));
  const first = look([old, unready()], says([accepted, rejected]), healthy);
  expect(first).toMatchObject({
    serving: "1/2",
    objects: 7,
    versions: "v1",
    probation: "v2 Rejected",
    observedGeneration: 3,
  });
  expect(noticesBetween(healthy, first)).toEqual([
    { type: "Warning", reason: "ReleaseRejected", message: "The release v2 is rejected: its app ended" },
  ]);
  const hostless = says([accepted], [], "Available", [{ release: "v2", reason: "Crashed", detail: "its app ended" }]);
  expect(look([old, unready()], hostless, healthy)).toMatchObject({ reason: "ReleaseRejected", cause: "Crashed" });
  const second = look([old, unready(crashing)], hostless, first);
  expect([second.reason, second.cause, noticesBetween(first, second)]).toEqual(["ReleaseRejected", "Crashed", []]);
  expect(noticesBetween(second, look([old], hostless, second))).toMatchObject([{ reason: "ProblemsGone" }]);
});

test("a status has exactly the fields that the CRD declares", () => {
  const lists = { evictions: [{ podUID: "", admittedAt: "" }], storeWarnings: [{ reason: "", message: "" }] };
  const status = { ...look([old], says([rejected])), ...lists };
  const schema = schemaOf("hostfleets", "status");
  expect(written(status, schema)).toEqual(declared(schema));
});

test("a spec becomes settings, and leaves out what it does not name", () => {
  const spec = { probation: { share: "12.5%", duration: "1m30s", hold: true }, rebalance: false };
  expect(settingsOf(spec)).toEqual({ trialShare: 0.125, trialMs: 90_000, holds: true, rebalances: false });
  expect(settingsOf(undefined)).toEqual({});
});

test("labels that are no names get valid ones, each its own", () => {
  const keys = ["a.b-c", "Big_Game", "big_game", "a..b", "a-.b"].map((label) => hostFleetKey(`games/${label}`));
  expect(keys[0]).toBe("games/a.b-c");
  for (const key of keys.slice(1)) expect(key).toMatch(/^games\/[a-z][-a-z]+-[0-9a-f]{8}$/);
  expect(new Set(keys).size).toBe(5);
});

test.each([
  [true, "is rejected", "Rejected", {}, {}],
  [true, "is held", "Held", {}, {}],
  [true, "was never ready", "NotReady", {}, {}],
  [true, "never worked since the install", "NotReady", crashing, { settledRevision: "bad" }],
  [false, "is only slow, and of the revision that the rollout began from", "NotReady", {}, { settledRevision: "bad" }],
  [false, "is accepted", "Accepted", {}, {}],
  [false, "stands in", "Rejected", { ready: true }, {}],
  [false, "is still wanted", "Rejected", {}, { revision: "bad" }],
  [false, "may be wanted by a spec that is not observed yet", "Rejected", {}, { observed: false }],
  [false, "is replaced only on deletion", "Rejected", {}, { rollsFrom: Infinity }],
  [false, "may hold objects while the store is away", "NotReady", { neverReady: false }, { store: "Unavailable" }],
])("a StatefulSet's pod is deleted (%s) if it %s", (deleted, _, phase, changes, { store = "Available", ...set }) => {
  const wanted = { revision: "good", settledRevision: "good", observed: true, rollsFrom: 0, ...set };
  const status = { store, releases: [release("v2", phase, { revision: "bad" })] };
  expect(isAbandoned(unready({ revision: "bad", ...changes }), wanted, status, 10_000)).toBe(deleted);
});
