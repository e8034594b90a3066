import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { expect, test } from "vitest";

test("the demo moves every Actor to v2, kills a host and ends with a clean verdict, as plain lines in a pipe", async () => {
  const main = fileURLToPath(new URL("../main.ts", import.meta.url));
  const { stdout, stderr } = await promisify(execFile)(process.execPath, [main, "demo"], { env: {} });
  expect(stdout.match(/v1-[abc] moved [1-9]/g)).toHaveLength(3);
  expect(stdout).toContain("the roll is over, and 0 calls have failed");
  const [, actors] = /v2-a is killed with ([1-9][\d,]*) Actors/.exec(stdout);
  expect(stdout).toMatch(new RegExp(`recovered +${actors} Actors\n`));
  expect(stdout).toMatch(/Actors now on +v2-b: [\d,]+ v2-c: [\d,]+\n/);
  expect(stdout).toMatch(/Ledger clean\..*nothing that\swas answered was lost/);
  expect(stdout).not.toContain("\u001b");
  expect(stderr).toBe("");
}, 120_000);
