import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { handover } from "../../e2e/processes/fixtures/fleet.ts";
import { loadDescription } from "./load.ts";

const folder = mkdtempSync(join(tmpdir(), "handover check "));
afterAll(() => rmSync(folder, { recursive: true }));

function file(name: string, text: string): string {
  writeFileSync(join(folder, name), text);
  return join(folder, name);
}

const game = (state: string) => `
  import { defineActor, serve } from "handover";
  const game = { actors: [defineActor({ type: "player", state: () => (${state}) })] };`;

test("compares a program, a module and a saved description", async () => {
  const program = file("old.mts", `${game("{ gold: 0 }")} enum E { A } setInterval(() => {}, 100); await serve(game);`);
  const grown = file("grown.ts", `${game("{ gold: 0, gems: 0 }")} export default game;`);
  const renamed = file("renamed.mjs", `${game("{ coins: 0 }")} setTimeout(() => serve(game), 10);`);
  const saved = join(folder, "released.json");
  const safe = await handover(["check", program, grown, "--save", saved]);
  expect(safe).toEqual({ code: 0, output: expect.stringContaining("gains state.gems") });

  const before = readFileSync(saved, "utf8");
  const unsafe = await handover(["check", saved, renamed, "--save", saved, "-o", "json"]);
  expect([unsafe.code, JSON.parse(unsafe.output)]).toMatchObject([
    1,
    { safe: false, types: [{ type: "player", forward: { reason: expect.stringContaining("state.coins") } }] },
  ]);
  expect(readFileSync(saved, "utf8")).toBe(before);
  expect(await handover(["check", saved, "--save", grown])).toEqual({
    code: 2,
    output: expect.stringContaining(".json"),
  });
});

test.concurrent.each([
  ["throws.mjs", `throw new Error("no database");`, "no database"],
  ["idle.mjs", "export const a = 1;", "neither calls serve() nor exports"],
  ["exits.mjs", "process.exit(3);", "it ended (3)"],
  ["two.mjs", "export const a = { actors: [] }, b = { spots: [] };", "several objects"],
  ["spins.mjs", "for (;;);", "had not called serve()", 300],
])("says why %s cannot be checked", async (name, text, cause, timeoutMs = 30_000) => {
  await expect(loadDescription(file(name, text), timeoutMs)).rejects.toThrow(cause);
});
