import { setTimeout } from "node:timers/promises";
import { expect, test } from "vitest";
import { actors, Game, hostFleet, nameOf, onlyDrainsMove, total } from "./fixtures/game.ts";
import { until } from "./fixtures/kubectl.ts";
import { objects, playedGame } from "./fixtures/releases.ts";

test("after scaling from 2 to 5 the hosts even out within a minute, and then nothing moves", async () => {
  const [game, clients] = await playedGame({ replicas: 2 });
  const startedAt = Date.now();
  await game.run("scale deployment/game --replicas 5");
  const pods = await game.settled(5);
  const look = async () => {
    const pages = await Promise.all(pods.map((pod) => game.metrics(pod, 7701)));
    const sum = (page, series) => [...page.matchAll(series)].reduce((all, [, value]) => all + Number(value), 0);
    return {
      held: pages.map((page) => sum(page, /^handover_objects\{.*\} (\d+)$/gm)),
      moved: sum(pages.join("\n"), /^handover_moved_units_total\{.*\} (\d+)$/gm),
    };
  };
  const busiest = ({ held }) => Math.max(...held) / (objects / 5);
  await until("the hosts are even", async () => busiest(await setTimeout(1_500).then(look)) <= 1.25);
  const evenAfterMs = Date.now() - startedAt;

  await setTimeout(startedAt + 60_000 - Date.now());
  const settled = await look();
  console.log(
    `figure: within 1.25 times the mean after ${evenAfterMs} ms, and after a minute: ${JSON.stringify(settled)}`,
  );
  expect(evenAfterMs).toBeLessThanOrEqual(60_000);
  expect(busiest(settled)).toBeLessThanOrEqual(1.25);
  await setTimeout(20_000);
  expect(await look()).toEqual(settled);
  await clients.expectCleanLedger();
});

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
