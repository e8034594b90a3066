import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { driver } from "./drivers/index.ts";
import { addGateway } from "./fixtures/clients.ts";
import { emptied, Game, onlyDrainsMove, podSpec } from "./fixtures/game.ts";
import { install, until } from "./fixtures/kubectl.ts";
import { writeTutorial } from "./fixtures/tutorial.ts";

const image = "sticks:e2e";

beforeAll(async () => {
  const folder = await mkdtemp(join(tmpdir(), "handover-tutorial-"));
  await Promise.all([install(), writeTutorial(folder).then(() => driver.loadImage(image, folder))]);
  return () => rm(folder, { recursive: true });
}, 300_000);

test("the tutorial's image serves its bots and leaves once it is empty, and no image holds a development tool", async () => {
  const game = await Game.open();
  await Promise.all([
    addGateway(game),
    game.deploy({ replicas: 1, settings: onlyDrainsMove, app: { image, command: undefined } }),
  ]);
  const [old] = await game.settled(1);
  for (const container of ["app", "handover"]) {
    const installed = (await game.run(`exec ${old} -c ${container} -- ls /app/node_modules`)).split("\n");
    expect(installed).toContain("ws");
    expect(installed.filter((name) => /^(esbuild|tsx|chokidar|typescript|vitest|node)$/.test(name))).toEqual([]);
  }

  const { spec } = await game.get<{ spec: { clusterIP: string } }>("service arena-gateway");
  for (const name of ["ann", "bob"]) {
    const bot = podSpec({ image, command: ["node", "bot.ts", name, `ws://${spec.clusterIP}`] });
    await game.apply({ apiVersion: "v1", kind: "Pod", metadata: { name }, spec: bot });
  }
  await until("the bots play", async () => (await game.run("logs ann")).includes('"sticks":20'));

  await game.run("rollout restart deployment/game");
  await game.run(`wait pod/${old} --for=delete --timeout=60s`);
  const goneAt = Date.now();
  const [drain] = await game.terminations(1);
  expect(drain).toMatchObject(emptied);
  expect(drain.moved).toBeGreaterThan(0);
  expect(goneAt - Date.parse(drain.finishedAt)).toBeLessThan(5_000);

  const hosts = async () => new Set((await game.run("logs ann")).match(/"host":"[^"]+"/g));
  await until("the bots play on the new pod", async () => (await hosts()).size === 2);
  expect(await game.run("logs ann")).not.toMatch(/resuming|closed/);
});
