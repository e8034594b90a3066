import { expect, test } from "vitest";
import { driver } from "./drivers/index.ts";
import { hostFleet, isReady, nameOf, workload } from "./fixtures/game.ts";
import { until } from "./fixtures/kubectl.ts";
import { installPlugin } from "./fixtures/plugin.ts";
import { countObjects, objects, playedGame, podsOf, release, sightings, units } from "./fixtures/releases.ts";

test("a release that adds a field and a timer rolls forward and back, and a held canary is promoted", async () => {
  const options = { replicas: 3 };
  const [[game, clients]] = await Promise.all([playedGame(options), installPlugin()]);
  /** How often each unit has moved in all. Its count travels with it, so the pods that are gone are not missed. */
  const movesOn = async (version) => {
    const seen = await sightings(game, version);
    const latest = new Map(seen.toSorted((a, b) => a.arrivals - b.arrivals).map((one) => [one.id, one]));
    expect(latest.size).toBe(objects);
    return latest;
  };
  let before = await movesOn("plain");
  const rollTo = async (version, start) => {
    const old = await game.pods();
    await start();
    await game.settled(3, "game", old);
    const after = await movesOn(version);
    const roots = [...after.values()].filter(({ isRoot }) => isRoot);
    const moves = roots.reduce((sum, { id, arrivals }) => sum + arrivals - before.get(id).arrivals, 0) / units;
    console.log(`figure: to ${version}, ${moves} moves per unit`);
    expect(roots).toHaveLength(units);
    expect(moves).toBeGreaterThanOrEqual(1);
    expect(moves).toBeLessThanOrEqual(1.1);
    before = after;
    return [...after.values()];
  };

  const grown = await rollTo("grown", () => game.apply(workload(release("grown", options))));
  expect(grown).toMatchObject(Array(objects).fill({ perks: { level: 1 } }));
  await until(
    "every object's new timer has run",
    async () => countObjects(await sightings(game, "grown", "chime")) === objects,
  );
  await game.fleetStatus(({ releases }) =>
    releases.some(({ appVersion, reason }) => appVersion === "grown" && reason === "Passed"),
  );
  const undone = await rollTo("plain", () => game.run("rollout undo deployment/game"));
  expect(undone).toMatchObject(Array(objects).fill({ perks: { level: 1 } }));

  await game.apply(hostFleet({ probation: { hold: true, duration: "2s", share: "20%" } }));
  await game.apply(workload(release("canary", { name: "canary", replicas: 1 })));
  await game.fleetStatus(({ reason, probation }) => reason === "ReleaseHeld" && probation === "canary Held");
  await clients.playOn();
  expect((await podsOf(game, "canary")).map(isReady)).toEqual([false]);
  const share = countObjects(await sightings(game, "canary")) / objects;
  expect(share).toBeGreaterThan(0.1);
  expect(share).toBeLessThan(0.35);
  await driver.run(["kubectl", "handover", "-n", game.namespace, "promote"]);
  await game.settled(1, "canary");
  await game.run("wait hostfleet/arena --for condition=Ready");
  expect(await game.run("get hostfleet arena")).toMatch(/ 4\/4 +\d+ +plain,canary +Healthy /);
  await clients.expectCleanLedger();
}, 300_000);

test("a StatefulSet halts at a bad release, and its undo replaces the rejected pod", async () => {
  const options = { kind: "StatefulSet", replicas: 2 };
  const [game, clients] = await playedGame(options);
  const [first, last] = await game.pods();
  await game.apply(workload(release("throws", options)));
  await game.fleetStatus(({ reason, cause }) => reason === "ReleaseRejected" && cause === "HandlerErrors");
  expect(countObjects(await sightings(game, "throws"))).toBeLessThanOrEqual(objects / 10);
  expect((await podsOf(game, "throws")).map((pod) => [nameOf(pod), isReady(pod)])).toEqual([["game-1", false]]);

  await game.run("rollout undo statefulset/game");
  await game.settled(2, "game", [last]);
  expect((await game.event("arena", "PodDeleted")).message).toContain("game-1");
  expect((await podsOf(game, "plain")).map(({ metadata }) => metadata.uid)).toEqual([
    first.metadata.uid,
    expect.any(String),
  ]);
  await game.run("wait hostfleet/arena --for condition=Ready");
  const { losses, failures } = await clients.expectSoundLedger();
  expect(losses.filter(({ kind }) => kind !== "failed")).toEqual([]);
  expect(Object.keys(failures).filter((code) => code !== "HandlerFailed")).toEqual([]);
});
