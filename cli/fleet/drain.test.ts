import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { plugin } from "./fixtures/plugin.ts";

async function drain(...args) {
  const folder = mkdtempSync(join(tmpdir(), "handover-kubectl-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, "kubectl"), '#!/bin/sh\nexec "$NODE" "$KUBECTL" "$@"\n', { mode: 0o755 });
  const env = {
    PATH: folder,
    NODE: process.execPath,
    KUBECTL: join(import.meta.dirname, "fixtures/kubectl.ts"),
    DRAIN_FILE: join(folder, "drain.json"),
  };
  return { ...(await plugin(["drain", ...args], env)), isCreated: existsSync(env.DRAIN_FILE) };
}

test.each([
  [["--node", "node-1"], "a Relocated, b Relocated", "puts emptied pods back"],
  [["--node", " node/node-1", "--fleet", "arena", "--delete"], "a Terminated, b Terminated", "removes the record"],
  [["--node", "node-2"], "c Relocated, chess Relocated", "puts emptied pods back"],
  [["pod/b", "--delete"], "b Terminated", "removes the record"],
])("drain %j leaves %s", async (args, hosts, note) => {
  const { code, out, err } = await drain(...args);
  const rows = [...out.matchAll(/^(\w+) +(\w+) +3 +0 +0/gm)].map(([, host, phase]) => `${host} ${phase}`);
  expect([code, rows.join(", ")], out + err).toEqual([0, hosts]);
  expect(out + err).toContain(note);
});

test.each([
  [["--node", "node-3"], 1, "no host is on the node node-3. There are hosts on node-1, node-2"],
  [["--node", "node-2", "--fleet", "arena", "--delete"], 2, "would also empty other fleets' hosts"],
])("drain %j is refused before it creates anything", async (args, code, cause) => {
  expect(await drain(...args)).toEqual({ code, out: "", err: expect.stringContaining(cause), isCreated: false });
});
