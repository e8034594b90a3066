import { expect, test } from "vitest";
import { deleting, drain, host } from "../fixtures/objects.ts";
import { noticesBetween, planDrain } from "./plan.ts";
import { attemptOf } from "./resource.ts";

/** A drain, its pods and what their sidecars have said, taken one reconcile at a time. */
function scene(spec, ...hosts) {
  const state = { drain: drain(spec), nowMs: 0 };
  const pods = new Map(hosts.map((one) => [one.uid, one]));
  const [relocations, terminations] = [new Map(), new Map()];
  const step = () => {
    const status = planDrain(state.drain, {
      nowMs: (state.nowMs += 1000),
      hosts: () => [...pods.values()],
      host: (uid) => pods.get(uid),
      relocation: (uid, attempt) => relocations.get(`${uid} ${attempt}`),
      termination: (uid) => terminations.get(uid),
    });
    state.drain = { ...state.drain, status };
    return status;
  };
  return {
    pods,
    terminations,
    step,
    phases: () => step().hosts.map(({ phase }) => phase),
    report: (uid, progress) => {
      const entry = state.drain.status.hosts.find(({ podUID }) => podUID === uid);
      relocations.set(`${uid} ${attemptOf(state.drain, entry)}`, { moved: 0, parked: 0, left: 0, ...progress });
    },
    edit: (changes = {}) => {
      const metadata = { ...state.drain.metadata, generation: 2 };
      state.drain = { ...state.drain, metadata, spec: { ...state.drain.spec, ...changes } };
    },
    loseLeader: () => [relocations, terminations].forEach((map) => map.clear()),
  };
}

const node = { nodeName: "node-1" };

test("hosts are emptied so many at a time, and the figures add up", () => {
  const { phases, report, step } = scene({ ...node, maxConcurrent: 2 }, host("a"), host("b"), host("c"));
  expect(phases()).toEqual(["Relocating", "Relocating", "Pending"]);
  report("b", { phase: "Relocated", moved: 5 });
  expect(phases()).toEqual(["Relocating", "Relocated", "Relocating"]);
  report("a", { phase: "Relocated", moved: 1 });
  report("c", { phase: "Relocated", moved: 2 });
  const done = step();
  expect(done).toMatchObject({ phase: "Completed", emptied: "3/3", moved: 8 });
  expect(done.conditions.map(({ status }) => status)).toEqual(["True", "False", "True"]);
  expect(step()).toEqual(done);
});

test.each([
  [{ podName: "a" }, ["a"]],
  [{ podName: "a", podUID: "an earlier one" }, []],
  [{ podName: "gone" }, []],
  [{ podName: "gone", podUID: "gone" }, ["gone"]],
  [{ nodeName: "node-2" }, ["b"]],
  [{ selector: { matchLabels: { tier: "x" } } }, ["a"]],
  [{ selector: { matchExpressions: [{ key: "tier", operator: "NotIn", values: ["x"] }] } }, ["b"]],
  [{ selector: { matchExpressions: [{ key: "constructor", operator: "Exists" }] } }, []],
])("%j chooses %j", (spec, names) => {
  const labels = { tier: "x" };
  const others = [host("gone", { gone: true }), host("a", { uid: "abroad", namespace: "other", labels })];
  const status = scene(spec, host("a", { labels }), host("b", { node: "node-2" }), ...others).step();
  expect(status.hosts.map(({ podName }) => podName)).toEqual(names);
  expect(status.reason === "NoMatchingHosts").toBe(names.length === 0);
});

test("a later pod of the same name is not touched", () => {
  const { phases, pods, step } = scene({ podName: "game-0" }, host("game-0", { uid: "first" }));
  phases();
  pods.clear();
  pods.set("second", host("game-0", { uid: "second" }));
  expect(step()).toMatchObject({ reason: "PodGone", hosts: [{ podUID: "first", phase: "Gone" }] });
});

test("a blocked host says what to do, holds up no other, and is tried again after an edit", () => {
  const { phases, report, step, edit } = scene(node, host("a"), host("b"));
  const before = step();
  report("a", { phase: "Blocked", left: 3, reason: "RelocationDisabled", message: "room/1 is pinned" });
  expect(phases()).toEqual(["Blocked", "Relocating"]);
  report("b", { phase: "Relocated" });
  const blocked = step();
  expect(blocked).toMatchObject({ phase: "Blocked", reason: "RelocationDisabled", left: 3 });
  expect(blocked.message).toMatch(/^a: room\/1 is pinned\. Wait for/);
  expect(noticesBetween(before, blocked).map(({ type, reason }) => `${type} ${reason}`)).toEqual([
    "Warning RelocationDisabled",
    "Normal Relocated",
  ]);
  edit();
  expect(step()).toMatchObject({
    phase: "Running",
    finishedAt: undefined,
    hosts: [{ phase: "Relocating" }, { phase: "Relocated" }],
  });
});

test("an edit made while a host runs still earns it another try, and both tries are counted", () => {
  const { phases, report, step, edit } = scene(node, host("a"));
  phases();
  edit();
  expect(phases()).toEqual(["Relocating"]);
  report("a", { phase: "Blocked", moved: 2, left: 3, reason: "DeadlineExceeded" });
  expect(step()).toMatchObject({ phase: "Running", moved: 2 });
  report("a", { phase: "Relocated", moved: 3 });
  expect(step()).toMatchObject({ phase: "Completed", moved: 5 });
  expect(step().moved).toBe(5);
});

test("with whenEmpty: Delete, the next host waits until the pod is being deleted", () => {
  const { phases, report, pods, step } = scene({ ...node, whenEmpty: "Delete" }, host("a"), host("b"));
  phases();
  report("a", { phase: "Relocated", moved: 4 });
  expect(phases()).toEqual(["Relocated", "Pending"]);
  pods.set("a", host("a", deleting));
  expect(step().hosts).toMatchObject([{ phase: "Terminated", moved: 4 }, { phase: "Relocating" }]);
});

test("an emptied host that restarts is emptied again", () => {
  const { phases, report, pods } = scene(node, host("a"));
  phases();
  report("a", { phase: "Relocated" });
  expect(phases()).toEqual(["Relocated"]);
  pods.set("a", host("a", { restarts: 1 }));
  expect(phases()).toEqual(["Relocating"]);
  expect(phases()).toEqual(["Relocating"]);
});

test("a termination that no leader saw end keeps its last figures, and says that they are not final", () => {
  const { step, terminations, pods, loseLeader } = scene({ podName: "a", podUID: "a" }, host("a", deleting));
  terminations.set("a", { phase: "Terminating", moved: 7, parked: 0, left: 2 });
  step();
  loseLeader();
  expect(step().hosts).toMatchObject([{ phase: "Terminating", moved: 7 }]);
  pods.clear();
  expect(step()).toMatchObject({ phase: "Completed", reason: "PodGone", moved: 7 });
});

test("a pod with no sidecar blocks", () => {
  expect(scene(node, host("a", { hasSidecar: false })).step()).toMatchObject({ phase: "Blocked", reason: "NoSidecar" });
});

test("an emptied host is no longer held up by its eviction once the pod may stay, or has ended", () => {
  const refusedEviction = () => {
    const one = scene({ ...node, whenEmpty: "Delete" }, host("a"));
    one.step();
    one.report("a", { phase: "Relocated", moved: 4 });
    one.step();
    one.report("a", { phase: "Relocated", reason: "EvictionRefused", message: "no budget" });
    expect(one.step()).toMatchObject({ phase: "Running", reason: "EvictionRefused" });
    return one;
  };
  const [edited, ended] = [refusedEviction(), refusedEviction()];
  edited.edit({ whenEmpty: "Cordon" });
  ended.pods.set("a", host("a", { ended: true }));
  expect([edited.step(), ended.step()]).toMatchObject(
    Array(2).fill({ phase: "Completed", reason: "Emptied", moved: 4 }),
  );
});

test("a status that names a pod of another namespace learns nothing of it", () => {
  const { step, pods, terminations } = scene({ podName: "a" }, host("a"));
  step();
  pods.set("a", host("a", { namespace: "other", ...deleting }));
  terminations.set("a", { phase: "Terminating", moved: 7, parked: 0, left: 2 });
  expect(step()).toMatchObject({ reason: "NoMatchingHosts", moved: 0, hosts: [] });
});
