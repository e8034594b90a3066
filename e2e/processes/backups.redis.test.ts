import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { handover } from "./fixtures/fleet.ts";
import { notesOf, Scene } from "./fixtures/scene.ts";

test("an export mends a running object, and brings a purged fleet back", async () => {
  const folder = await mkdtemp(join(tmpdir(), "handover-export-"));
  onTestFinished(() => rm(folder, { recursive: true }));
  const [file, cut] = [join(folder, "whole"), join(folder, "cut")];
  const scene = await Scene.start();
  const a = await scene.host("a");
  const run = (...args) => handover([...args, "--address", scene.callerSidecar.address]);
  const ends = (code, text) => ({ code, output: expect.stringContaining(text) });
  // Above gRPC's usual limit, and then stored as a patch.
  const large = "x".repeat(5 * 2 ** 20);
  for (const text of [large, "good"]) await scene.probe("large").request("note", text);
  await scene.probe("small").request("note", "good");
  await scene.probe("ticking").request("tickEvery", 100);

  expect(await run("export", "-f", file)).toEqual(ends(0, "Exported 3 objects (3 probe)"));
  for (const id of ["large", "small"]) await scene.probe(id).request("note", "bad");
  await writeFile(cut, (await readFile(file)).subarray(0, -1));
  expect(await Promise.all([run("import", "-f", cut, "--overwrite"), run("import", "-f", file), run("purge")])).toEqual(
    [
      ends(2, "cut off in record 4"),
      ends(1, "the fleet has probe/large, probe/small, probe/ticking"),
      ends(1, "Would purge 3 objects"),
    ],
  );
  expect(await run("import", "probe/large", "-f", file, "--overwrite")).toEqual(ends(0, "Overwrote probe/large."));
  expect(notesOf(await scene.report("large")).map(({ length }) => length)).toEqual([large.length, 4]);
  expect(notesOf(await scene.report("small"))).toEqual(["good", "bad"]);

  expect(await run("purge", "--yes")).toEqual(ends(0, "Purged 3 objects"));
  const left = (await scene.fleet.redis.admin.keys("*")).map((key) => key.split(":").at(-1));
  expect(new Set(left.filter((name) => name !== "vacated"))).toEqual(new Set(["hosts", "infos", "meta"]));
  const ticks = () => a.app.lines.filter((line) => line === "tick of ticking").length;
  const before = ticks();
  expect(await run("import", "-f", file)).toEqual(ends(0, "Imported 3 objects"));
  await expect.poll(ticks, { timeout: 20_000 }).toBeGreaterThan(before);
  expect(notesOf(await scene.report("small"))).toEqual(["good"]);
});
