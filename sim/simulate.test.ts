import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { bugs } from "./planted-bugs.ts";

const sim = (...args) =>
  promisify(execFile)(process.execPath, [join(import.meta.dirname, "main.ts"), ...args], { maxBuffer: 2 ** 28 });

test("a seed gives the same run every time", async () => {
  const trace = async () => (await sim("--from", "8", "--seeds", "3", "--trace")).stdout.replace(/^[\d.]+ s$/m, "");
  const first = await trace();
  expect(first).toContain("store: swap");
  expect(first).toContain("→ client");
  expect((await trace()) === first).toBe(true);
});

test.each(Object.keys(bugs))("the planted bug %s is caught within CI's seeds", { timeout: 300_000 }, async (bug) => {
  const failed = await sim("--from", "1", "--seeds", "2000", "--bug", bug).catch((error) => error);
  expect(failed.stdout).toMatch(/^seed \d+: promise \d: /);
});
