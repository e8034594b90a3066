import { expect, test } from "vitest";
import { actors, Game, hostDrain, nameOf, onlyDrainsMove, total, workload } from "./fixtures/game.ts";
import { until } from "./fixtures/kubectl.ts";
import { expectRolloutToShow, watchRollout } from "./fixtures/monitoring.ts";

async function restart(game: Game, kind: string, replicas: number) {
  const old = await game.pods();
  await game.run(`rollout restart ${kind}/game`);
  await game.settled(replicas, "game", old);
  return game.terminations(replicas);
}

test("a rollout of four replicas moves each unit about once, spreads them evenly, and shows in Prometheus", async () => {
  const game = await Game.underLoad({ replicas: 4 });
  const prometheus = await watchRollout(game.namespace);
  const drains = await restart(game, "deployment", 4);
  const { hosts, moves: noticed } = await game.expectCleanLedger();

  const [moves, fullest] = [noticed / actors, Math.max(...Object.values(hosts)) / (actors / 4)];
  console.log(`${moves} moves per unit, and the fullest host holds ${fullest} times the mean`);
  expect(drains.map(({ reason }) => reason)).toEqual(Array(4).fill("Emptied"));
  expect(total(drains, "parked")).toBe(0);
  expect(moves).toBeGreaterThanOrEqual(1);
  expect(moves).toBeLessThanOrEqual(1.1);
  expect(fullest).toBeLessThanOrEqual(1.5);

  await expectRolloutToShow(prometheus, game.namespace, total(drains, "moved"));
});

test("an undo halfway through brings the state back to the old version", async () => {
  const spec = { strategy: { rollingUpdate: { maxSurge: 0, maxUnavailable: 1 } } };
  const game = await Game.underLoad({ replicas: 2, version: "v1", spec, settings: onlyDrainsMove });
  // The second pod is replaced only once the first new one has passed a gate, which nothing opens.
  const pod = { readinessGates: [{ conditionType: "example.com/approved" }] };
  await game.apply(workload({ replicas: 2, version: "v2", spec, pod }));
  const [forward] = await game.terminations(1);
  const [newer] = await game.list("pods -l handover.dev/app-version=v2");
  expect(forward.hosts[0].targets[nameOf(newer)]).toBeGreaterThan(0);

  await game.run("rollout undo deployment/game");
  await game.settled(2, "game", [newer]);
  const back = (await game.terminations(2)).find(({ hosts }) => hosts[0].podName === nameOf(newer));
  expect(back).toMatchObject({ reason: "Emptied", moved: forward.hosts[0].targets[nameOf(newer)], parked: 0 });
  expect(await game.list("pods -l handover.dev/app-version=v1")).toHaveLength(2);
  await game.expectCleanLedger();
});

test("a StatefulSet rolls, and scales in", async () => {
  const game = await Game.underLoad({
    kind: "StatefulSet",
    replicas: 2,
    spec: { podManagementPolicy: "Parallel" },
    settings: { probation: { duration: "2s" } },
  });
  const drains = await restart(game, "statefulset", 2);
  expect(total(drains, "moved")).toBeGreaterThanOrEqual(actors);
  expect(total(drains, "parked")).toBe(0);

  await game.run("scale statefulset/game --replicas 1");
  await game.settled(1);
  await game.expectCleanLedger();
});

test("Recreate, and a scale to zero and back, park the state and resume it", async () => {
  const game = await Game.underLoad({ replicas: 2, spec: { strategy: { type: "Recreate" } } });
  // The pod that closes later may start an object that the other has parked, and then parks it again.
  const parked = total(await restart(game, "deployment", 2), "parked");
  expect(parked).toBeGreaterThanOrEqual(actors);

  await game.run("scale deployment/game --replicas 0");
  await game.settled(0);
  await game.fleetStatus(({ problems }) => problems.some(({ reason }) => reason === "NoServingHost"));
  await game.run("scale deployment/game --replicas 1");
  await game.settled(1);
  await game.expectCleanLedger();
  expect(total(await game.terminations(4), "parked")).toBeGreaterThan(parked);
});

test("a single replica that is evicted waits for its replacement, and a scale-in takes the emptier pod", async () => {
  const game = await Game.underLoad({ replicas: 1, settings: onlyDrainsMove });
  const [old] = await game.pods();
  await game.evict(nameOf(old));
  const [full] = await game.settled(1, "game", [old]);
  const [drain] = await game.terminations(1);
  expect(drain.hosts).toMatchObject([{ phase: "Terminated", moved: actors, parked: 0, targets: { [full]: actors } }]);

  await game.run("scale deployment/game --replicas 2");
  const [empty] = (await game.settled(2)).filter((name) => name !== full);
  // Left to itself the ReplicaSet would take the newer pod, so that one gets the state.
  await game.apply(hostDrain("shift", { podName: full }));
  await game.drainStatus("shift", ({ phase }) => phase === "Completed");
  await game.run("delete hostdrain shift");
  await game.settled(2);
  await until("the deletion costs follow the load", async () => {
    const cost = (pod) => pod.metadata.annotations?.["controller.kubernetes.io/pod-deletion-cost"];
    const costs = Object.fromEntries((await game.pods()).map((pod) => [nameOf(pod), Number(cost(pod))]));
    return costs[full] === 0 && costs[empty] > 0;
  });
  await game.run("scale deployment/game --replicas 1");
  expect(await game.settled(1)).toEqual([empty]);
  await game.expectCleanLedger();
});

test("three of six pods are deleted at once", async () => {
  const game = await Game.underLoad({ replicas: 6 });
  const doomed = (await game.pods()).slice(0, 3);
  await game.run("delete pod", ...doomed.map(nameOf));
  const drains = await game.terminations(3);
  await game.expectCleanLedger();
  expect(drains).toMatchObject(Array(3).fill({ reason: "Emptied", parked: 0, left: 0 }));
  expect(total(drains, "moved")).toBeGreaterThan(actors / 4);
});
