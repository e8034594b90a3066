import { expect, test } from "vitest";
import { driver } from "./drivers/index.ts";
import {
  actors,
  crash,
  emptied,
  Game,
  hostDrain,
  nameOf,
  onlyDrainsMove,
  podSpec,
  program,
  total,
  workload,
} from "./fixtures/game.ts";
import { until } from "./fixtures/kubectl.ts";

test("a grace period of 10 s keeps the state, and so does an app with its own preStop hook", async () => {
  // While the hook runs, the sidecar has only the word of the operator.
  const game = await Game.underLoad({
    replicas: 1,
    settings: onlyDrainsMove,
    app: { lifecycle: { preStop: { sleep: { seconds: 12 } } } },
  });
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
  // The probe is the injected one, on a faster beat.
  const metadata = { name: "sample", labels: { "handover.dev/fleet": "arena" } };
  const sample = JSON.stringify({ apiVersion: "v1", kind: "Pod", metadata, spec: podSpec({}) });
  const injected = JSON.parse(
    await driver.run(["kubectl", "-n", game.namespace, "create", "--dry-run=server", "-o", "json", "-f", "-"], sample),
  );
  const livenessProbe = { ...injected.spec.containers[0].livenessProbe, periodSeconds: 1 };
  await game.deploy({ replicas: 1, app: { command: program("hanging"), livenessProbe } });
  await game.fleetStatus(({ problems }) => problems.some(({ reason }) => reason === "HostHung"));
  const [pod] = (await game.pods()).map(nameOf);
  const log = () => game.log(pod, "handover");
  await until("the app serves again", async () => (await log()).split("an app has connected").length > 2);
  // The kubelet reports a restart some time after the container has started.
  const { status } = await until("the restart is reported", async () =>
    (await game.pods()).find((each) => each.status.containerStatuses[0].restartCount > 0),
  );
  expect([status.containerStatuses[0].restartCount, status.initContainerStatuses[0].restartCount]).toEqual([1, 0]);
});
