import { expect, test } from "vitest";
import { actors, emptied, Game, hostDrain, isReady, onlyDrainsMove, total } from "./fixtures/game.ts";
import { until } from "./fixtures/kubectl.ts";

test("three replicas go through a restart, a deletion, an eviction and a HostDrain", async () => {
  // With a fixed app version, only the operator's advice tells old pods from new ones.
  const game = await Game.underLoad({ replicas: 3, version: "v1", settings: onlyDrainsMove });
  const old = await game.pods();
  await game.run("rollout restart deployment/game");
  const [deleted, evicted, drained] = await game.settled(3, "game", old);
  expect(total(await game.terminations(3), "moved")).toBeGreaterThanOrEqual(actors);

  await game.run(`delete pod ${deleted}`);
  await until("the eviction has its turn", () => game.evict(evicted));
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
  const game = await Game.underLoad({ replicas: 2, version: "v1", settings: onlyDrainsMove });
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
