import { beforeAll, expect, onTestFinished, test } from "vitest";
import {
  actors,
  crash,
  Game,
  hostDrain,
  isReady,
  nameOf,
  program,
  total,
  workerNodes,
  workload,
} from "./fixtures/game.ts";
import { install, until } from "./fixtures/kubectl.ts";

beforeAll(() => install());

const emptied = { phase: "Completed", reason: "Emptied", emptied: "1/1", parked: 0, left: 0 };

test("three replicas go through a restart, a deletion, an eviction and a HostDrain", async () => {
  // With a fixed app version, only the operator's advice tells old pods from new ones.
  const game = await Game.underLoad({ replicas: 3, version: "v1" });
  const old = await game.pods();
  await game.run("rollout restart deployment/game");
  const [deleted, evicted, drained] = await game.settled(3, "game", old);
  expect(total(await game.terminations(3), "moved")).toBeGreaterThanOrEqual(actors);

  await game.run(`delete pod ${deleted}`);
  await game.evict(evicted);
  const terminations = await game.terminations(5);
  expect(terminations).toMatchObject(Array(5).fill(emptied));
  for (const { moved } of terminations) expect(moved).toBeGreaterThan(0);
  await game.settled(3);

  await game.apply(hostDrain("one", { podName: drained, timeout: "1m30s" }));
  await game.run("wait hostdrain/one --for condition=Complete --timeout 60s");
  const status = await game.drainStatus("one", () => true);
  expect(status).toMatchObject({
    ...emptied,
    observedGeneration: 1,
    hosts: [{ podName: drained, phase: "Relocated" }],
  });
  expect(status.hosts[0].pauseMs.max).toBeGreaterThan(0);
  expect(await game.run("get hostdrain one")).toMatch(
    new RegExp(`one +Completed +1/1 +${status.moved} +0 +0 +Emptied`),
  );
  expect((await game.event("one", "Relocated")).message).toContain(`${status.moved} units moved`);
  await until("the emptied pod is not Ready", async () => !isReady(await game.get(`pod ${drained}`)));

  await game.run("delete hostdrain one");
  expect(await game.settled(3)).toContain(drained);
  const verdict = await game.expectCleanLedger();
  expect(verdict.moves).toBe(total([...terminations, status], "moved"));
});

test("a HostDrain says what blocks it, keeps its hosts apart, and deletes emptied pods", async () => {
  const game = await Game.underLoad({ replicas: 2, version: "v1" });
  const old = await game.pods();
  const spec = { selector: { matchLabels: { app: "game" } }, maxConcurrent: 2, whenEmpty: "Delete" };
  await game.apply(hostDrain("all", { ...spec, timeout: "2s" }));
  const blocked = await game.drainStatus("all", ({ phase }) => phase === "Blocked");
  expect(blocked).toMatchObject({ reason: "TargetUnavailable", moved: 0, left: actors, emptied: "0/2" });
  expect(blocked.message).toContain("Add a Ready pod");

  await game.run("scale deployment/game --replicas 3");
  await game.apply(hostDrain("all", { ...spec, timeout: "60s" }));
  const done = await game.drainStatus("all", ({ phase }) => phase === "Completed");
  expect(done).toMatchObject({ observedGeneration: 2, moved: actors, emptied: "2/2" });
  expect(new Set(done.hosts.map(({ podUID }) => podUID))).toEqual(new Set(old.map(({ metadata }) => metadata.uid)));
  await game.settled(3, "game", old);
  await game.expectCleanLedger();
});

test("kubectl drain empties a node beside a disruption budget, and a dry run changes nothing", async () => {
  const nodes = await workerNodes();
  const spread = { maxSkew: 1, topologyKey: "kubernetes.io/hostname", whenUnsatisfiable: "ScheduleAnyway" };
  const pod = { topologySpreadConstraints: [{ ...spread, labelSelector: { matchLabels: { app: "game" } } }] };
  const game = await Game.open();
  await game.deploy({ replicas: 3, pod });
  const before = await game.pods();
  const on = (node) => before.filter(({ spec }) => spec.nodeName === node);
  const [node, other] = nodes.toSorted((a, b) => on(b).length - on(a).length);
  await game.startLoad({ nodeName: other });
  const budget = { minAvailable: 2, selector: { matchLabels: { app: "game" } } };
  await game.apply({ apiVersion: "policy/v1", kind: "PodDisruptionBudget", metadata: { name: "game" }, spec: budget });
  const drain = `drain ${node} --ignore-daemonsets --delete-emptydir-data --force --timeout 120s`;

  await game.run(`${drain} --dry-run=server`);
  expect(await game.settled(3)).toEqual(before.map(nameOf));
  expect(await game.list("hostdrains")).toEqual([]);

  onTestFinished(async () => {
    await game.run(`uncordon ${node}`);
  });
  await game.run(drain);
  const drains = await game.terminations(on(node).length);
  const verdict = await game.expectCleanLedger();
  expect(drains).toMatchObject(on(node).map(() => emptied));
  expect(verdict.moves).toBe(total(drains, "moved"));
  const targets = drains.flatMap(({ hosts }) => Object.keys(hosts[0].targets));
  expect(targets.filter((name) => on(node).map(nameOf).includes(name))).toEqual([]);
});

test("a grace period of 10 s keeps the state, and so does an app with its own preStop hook", async () => {
  // While the hook runs, the sidecar has only the word of the operator.
  const game = await Game.underLoad({ replicas: 1, app: { lifecycle: { preStop: { sleep: { seconds: 12 } } } } });
  const [slow] = await game.pods();
  expect(slow.spec.containers[0].lifecycle.preStop).toEqual({ sleep: { seconds: 12 } });
  await game.apply(workload({ replicas: 1 }));
  const [first] = await game.terminations(1);
  expect(first).toMatchObject({ ...emptied, moved: actors });

  // Its replacement cannot start in time, and the sidecar believes that it has 120 s to wait for one.
  const [hurried] = (await game.pods()).filter((pod) => nameOf(pod) !== nameOf(slow));
  await game.stopNewPods();
  await game.run(`delete pod ${nameOf(hurried)} --grace-period 10`);
  expect(total(await game.terminations(2), "parked")).toBe(actors);
  await game.run("delete resourcequota full");
  await game.run("rollout restart deployment/game");
  await game.expectCleanLedger();
});

test("a sidecar that dies during termination is reported, and its objects come back from checkpoints", async () => {
  const game = await Game.open();
  await game.deploy({ replicas: 2, pod: { shareProcessNamespace: true } });
  await game.startLoad({}, "--crashes");
  const [doomed] = await game.settled(2);
  await game.stopNewPods(); // So that it waits for a replacement.
  await game.run(`delete pod ${doomed} --wait=false`);
  await until("it is waiting", async () => (await game.run("get hostdrains")).includes("TargetUnavailable"));
  await crash(game, doomed, "handover");
  expect(await game.terminations(1)).toMatchObject([{ reason: "PodGone", hosts: [{ phase: "Gone" }] }]);
  expect((await game.expectCleanLedger()).recoveries).toBeGreaterThan(0);
});

test("an eviction is held back while a pod has a pinned object", async () => {
  const game = await Game.open();
  await game.deploy({ replicas: 2, app: { command: program("pinned") } });
  await until("the object exists", async () => (await game.run("logs -l app=game -c app")).includes("pinned"));
  const pods = (await game.pods()).map(nameOf);
  const answers = await Promise.all(pods.map((pod) => game.evict(pod).then(() => "passed", String)));
  expect(answers.toSorted()).toEqual([expect.stringMatching(/TooManyRequests.*holds 1 pinned/), "passed"]);

  await game.apply(hostDrain("pinned", { podName: pods[1 - answers.indexOf("passed")], timeout: "2s" }));
  expect(await game.drainStatus("pinned", ({ phase }) => phase === "Blocked")).toMatchObject({
    reason: "RelocationDisabled",
  });
});

test("an app that is PID 1 and has an HTTP listener is gone within 5 s of being empty", async () => {
  const game = await Game.open();
  await game.deploy({ replicas: 2, app: { command: program("listening") } });
  const [doomed] = (await game.pods()).map(nameOf);
  await until("it has an object", async () => (await game.run(`logs ${doomed} -c app`)).includes("serving as 1"));
  const log = game.run(`logs ${doomed} -c app --follow`);
  await game.run(`delete pod ${doomed} --wait`);
  const goneAfterMs = Date.now() - Number(/empty at (\d+)/.exec(await log)?.[1]);
  console.log(`figure: from empty to gone: ${goneAfterMs} ms`);
  expect(goneAfterMs).toBeLessThan(5_000);
  expect(await game.terminations(1)).toMatchObject([{ left: 0 }]);
});

test("the kubelet restarts an app whose event loop is blocked, and the same sidecar takes it back", async () => {
  const game = await Game.open();
  await game.deploy({ replicas: 1, app: { command: program("hanging") } });
  const log = () => game.run("logs -l app=game -c handover --tail 100");
  await until("the app serves again", async () => (await log()).split("an app has connected").length > 2, 150_000);
  const [{ status }] = await game.pods();
  expect([status.containerStatuses[0].restartCount, status.initContainerStatuses[0].restartCount]).toEqual([1, 0]);
});
