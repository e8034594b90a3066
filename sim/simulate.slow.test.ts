import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { beforeAll, describe, expect, test } from "vitest";
import { bugs } from "./planted-bugs.ts";

const run = async (script, ...args) =>
  (await promisify(execFile)(process.execPath, [join(import.meta.dirname, script), ...args], { maxBuffer: 2 ** 28 }))
    .stdout;

test("a seed gives the same run every time", async () => {
  const trace = async () => (await run("main.ts", "--from", "8", "--seeds", "8", "--trace")).replace(/^[\d.]+ s$/m, "");
  const first = await trace();
  expect(first).toContain("store: swap");
  expect(first).toContain("→ client");
  expect((await trace()) === first).toBe(true);
});

describe("on its pinned seed (after a change of timing, `node sim/pin.ts` pins them again)", () => {
  let violations;
  beforeAll(async () => void (violations = JSON.parse(await run("pin.ts", "--report"))), 120_000);

  test.each(Object.keys(bugs))("the planted bug %s breaks the rule that it is named after", (bug) => {
    const [rule] = bug.split("-");
    expect(violations[bug]).toMatch(rule === "sdk" ? /^the SDK's contract: / : new RegExp(`^promise ${rule}: `));
  });
});
