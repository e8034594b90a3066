import { setTimeout } from "node:timers/promises";
import { expect, test } from "vitest";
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
