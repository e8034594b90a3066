import { randomBytes } from "node:crypto";
import { expect, test } from "vitest";
import { notesOf, Scene } from "./fixtures/scene.ts";

test("small changes to a large state add few bytes to Redis's file, and a crash loses none of them", async () => {
  const scene = await Scene.start();
  const { redis } = scene.fleet;
  await redis.admin.config("SET", "appendonly", "yes");
  const a = await scene.host("a");
  const ballast = randomBytes(2 ** 20).toString("base64");
  await scene.probe("p").request("save", ballast);
  const written = async () => Number(await redis.info("aof_current_size"));
  const before = await written();
  const texts = Array.from({ length: 50 }, (_, index) => `note ${index}`);
  for (const text of texts) await scene.probe("p").request("save", text);
  expect(before).toBeGreaterThan(ballast.length);
  expect((await written()) - before).toBeLessThan(texts.length * 1_000);

  await a.app.kill();
  await scene.host("b");
  const [first, ...rest] = notesOf(await scene.report("p"));
  expect([first === ballast, rest]).toEqual([true, texts]);
});
