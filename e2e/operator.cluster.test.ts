import { beforeAll, expect, onTestFinished, test } from "vitest";
import { actors, crash, Game, hostDrain, nameOf, onlyDrainsMove, podSpec } from "./fixtures/game.ts";
import { install, system, until } from "./fixtures/kubectl.ts";

beforeAll(() => install());

const operators = "pods -l app.kubernetes.io/component=operator";

test("an upgrade of the operator restarts no game pod, and a drain outlives the leader's death", async () => {
  const game = await Game.underLoad({ replicas: 2, version: "v1", settings: onlyDrainsMove });
  const before = await game.pods();
  const old = (await system.list(operators)).map(nameOf);
  // Lets the test kill the operator's process, which it could not as the first of a namespace.
  await system.run("patch deployment handover -p", '{"spec":{"template":{"spec":{"shareProcessNamespace":true}}}}');
  await system.run("rollout status deployment/handover");

  await game.apply(hostDrain("upgrade", { selector: { matchLabels: { app: "game" } }, targetVersion: "v2" }));
  await game.drainStatus("upgrade", ({ reason }) => reason === "TargetUnavailable");
  const holder = async () => (await system.get("lease handover")).spec.holderIdentity;
  const leader = await until("a new replica leads", async () => {
    const name = await holder();
    return !old.includes(name) && name;
  });
  await crash(system, leader, "operator");
  await system.run(`delete pod ${leader} --wait=false`);
  await game.deploy({ name: "next", replicas: 1, version: "v2" });

  const done = await game.drainStatus("upgrade", ({ phase }) => phase !== "Running");
  expect(done).toMatchObject({ phase: "Completed", emptied: "2/2" });
  // With no leader to tell it the fleet's settings, the new host may have had a trial, whose units a drain does not count.
  expect(done.moved).toBeGreaterThanOrEqual(0.9 * actors);
  expect(done.moved).toBeLessThanOrEqual(actors);
  await game.expectCleanLedger();
  const lives = (pods) =>
    pods.map(({ metadata, status }) => [metadata.uid, status.initContainerStatuses[0].restartCount]);
  expect(lives(await game.pods())).toEqual(lives(before));
});

test("with no operator, a deleted pod hands over, Redis and a sidecar restart, and unlabelled pods start", async () => {
  const game = await Game.underLoad({
    replicas: 2,
    pod: { shareProcessNamespace: true, terminationGracePeriodSeconds: 15 },
  });
  const [deleted, survivor] = (await game.pods()).map(nameOf);
  onTestFinished(async () => {
    await system.run("scale deployment/handover --replicas 2");
    await system.run("rollout status deployment/handover");
  });
  await system.run("scale deployment/handover --replicas 0");
  await until("the operator has gone", async () => (await system.list(operators)).length === 0);

  const plain = (name, labels) => ({
    apiVersion: "v1",
    kind: "Pod",
    metadata: { name, labels },
    spec: podSpec({ command: ["sleep", "600"] }),
  });
  await game.apply(plain("plain", {}));
  await expect(game.apply(plain("labelled", { "handover.dev/fleet": "arena" }))).rejects.toThrow("inject.handover.dev");
  await game.run(`delete pod ${deleted}`);
  await game.run("wait pod/plain --for condition=Ready");
  await game.evict("plain");
  const verdict = await game.expectCleanLedger();
  expect(Object.values(verdict.hosts)).toEqual([actors]);
  expect(verdict.moves).toBeGreaterThan(0);

  // Redis has to remember the fleet's user by itself.
  await system.run("delete pods -l app.kubernetes.io/component=redis");
  await crash(game, survivor, "handover");
  await until("the sidecar serves again", async () => {
    const [sidecar] = (await game.get(`pod ${survivor}`)).status.initContainerStatuses;
    return sidecar.restartCount === 1 && sidecar.ready;
  });
});
