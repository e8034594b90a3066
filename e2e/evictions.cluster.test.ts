import { setTimeout } from "node:timers/promises";
import { expect, test } from "vitest";
import { actors, Game, hostFleet, nameOf, onlyDrainsMove, total } from "./fixtures/game.ts";
import { until } from "./fixtures/kubectl.ts";

test("of six evictions at once only a share passes, and all pass in turn", async () => {
  const game = await Game.underLoad({ replicas: 6, settings: onlyDrainsMove });
  const old = await game.pods();
  const evict = async (pods, options) => {
    const answers = await Promise.all(pods.map((pod) => game.evict(pod, options).then(() => undefined, String)));
    for (const answer of answers.filter(Boolean)) expect(answer).toMatch(/TooManyRequests.*EvictionsPaced/);
    return pods.filter((_, index) => answers[index] !== undefined);
  };
  expect(await evict(old.map(nameOf), { dryRun: ["All"] })).toEqual([]);
  let held = await evict(old.map(nameOf));
  expect(held).toHaveLength(5);

  await game.apply(hostFleet({ ...onlyDrainsMove, evictions: { share: "50%" } }));
  await until("all have passed", async () => (held = await setTimeout(1_000, held).then(evict)).length === 0);
  await game.settled(6, "game", old);
  const drains = await game.terminations(6);
  console.log(`figure: six paced evictions, ${total(drains, "moved") / actors} moves per unit`);
  expect(drains).toMatchObject(Array(6).fill({ reason: "Emptied", parked: 0, left: 0 }));
  await game.expectCleanLedger();
});
