import { beforeAll, expect, onTestFinished, test } from "vitest";
import { addGateway, Clients } from "./fixtures/clients.ts";
import { Game, nameOf, onlyDrainsMove, total, workerNodes } from "./fixtures/game.ts";
import { install, system, uninstall, until } from "./fixtures/kubectl.ts";
import { redisCli, redisPods, redisPrimary } from "./fixtures/redis.ts";

beforeAll(() => install());

// The shell may be taken down with its container before it has reported.
const killAll = (kubectl, pod) => kubectl.run(`exec ${nameOf(pod)} -- sh -c`, "kill -KILL -1").catch(() => {});

test("each node is drained in turn, and then Redis's primary is killed, alone and with a game pod", async () => {
  const nodes = await workerNodes();
  expect(new Set((await redisPods()).map(({ spec }) => spec.nodeName))).toEqual(new Set(nodes));
  const game = await Game.open();
  const app = { command: ["node", "dist/ledger/sessions/app.js"] };
  // Lets the test kill the app and the sidecar together.
  const pod = { shareProcessNamespace: true };
  await Promise.all([game.deploy({ replicas: 2, app, pod, settings: onlyDrainsMove }), addGateway(game, 2)]);
  // These rooms tick too slowly to be real-time, so all that they say is confirmed.
  const clients = await Clients.start(game, "--rooms=4", "--players-per-room=6", "--think-ms=250", "--tick-ms=500");
  await expect(uninstall("")).rejects.toThrow(new RegExp(`RedisInUse.*${game.namespace}/arena.*--no-hooks`));
  expect(await system.list("secrets -l owner=helm,status=deployed")).toHaveLength(1);

  onTestFinished(async () => {
    await system.run("uncordon", ...nodes);
  });
  const primaries = new Set();
  for (const node of nodes) {
    primaries.add(nameOf(await redisPrimary()));
    // The clients stand for players, who are outside the cluster.
    await game.run(`drain ${node} --delete-emptydir-data --force --timeout 120s --pod-selector !clients`);
    await game.run(`uncordon ${node}`);
  }
  const first = await redisPrimary();
  const drained = await clients.progress();
  console.log(JSON.stringify({ after: "drains", ...drained }));
  expect(primaries.add(nameOf(first)).size).toBeGreaterThan(1);
  expect(drained).toMatchObject({ setbacks: 0 });
  expect([drained.failures, drained.ended]).toEqual([{}, {}]);
  expect(drained.longestRequestMs).toBeLessThan(2_000);
  expect(total(await game.terminations(2), "parked")).toBe(0);

  await game.settled(2);
  await killAll(system, first);
  const second = await redisPrimary();
  await clients.playOn();
  const alone = await clients.progress();
  console.log(JSON.stringify({ after: "the primary's death", ...alone }));
  expect(nameOf(second)).not.toBe(nameOf(first));
  expect(alone.failures).toEqual({});

  // A host that has just replaced another may hold nothing, so the older one dies.
  const [victim] = (await game.pods()).toSorted((a, b) =>
    a.metadata.creationTimestamp.localeCompare(b.metadata.creationTimestamp),
  );
  await Promise.all([killAll(system, second), killAll(game, victim)]);
  expect(nameOf(await redisPrimary())).not.toBe(nameOf(second));
  await clients.playOn();
  const verdict = await clients.expectSoundLedger();
  console.log(JSON.stringify({ after: "both deaths", ...verdict }));
  await until(
    "the sidecar's restart is reported",
    async () => (await game.get(`pod ${nameOf(victim)}`)).status.initContainerStatuses[0].restartCount > 0,
  );
  expect(verdict.longestRequestMs).toBeLessThan(10_000);

  for (const pod of await redisPods()) {
    const turnsPerSecond = async () =>
      Number(
        /instantaneous_eventloop_cycles_per_sec:(\d+)/.exec(await redisCli(nameOf(pod), "-p 26379 info stats"))[1],
      );
    await until(`the Sentinel of ${nameOf(pod)} does not spin`, async () => (await turnsPerSecond()) < 5_000);
  }
}, 300_000);
