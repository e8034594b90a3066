import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { expect, test } from "vitest";

test("the demo moves every Actor to v2 and ends with a clean verdict, as plain lines in a pipe", async () => {
  const main = fileURLToPath(new URL("../main.ts", import.meta.url));
  const { stdout, stderr } = await promisify(execFile)(process.execPath, [main, "demo"], { env: {} });
  expect(stdout.match(/v1-[abc] moved [1-9]/g)).toHaveLength(3);
  expect(stdout).toMatch(/Actors now on +(v2-[abc]: [\d,]+ ?)+\n/);
  expect(stdout).toMatch(/ done, 0 failed\n/);
  expect(stdout).toContain("Ledger clean.");
  expect(stdout).not.toContain("\u001b");
  expect(stderr).toBe("");
}, 120_000);
