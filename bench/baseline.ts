import { type DisposableTempDir, mkdtempDisposable } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { command } from "../e2e/drivers/command.ts";
import { unpack } from "../e2e/upgrade/released.ts";

/** Builds a commit in a temporary folder. Its own `bench/programs` run there, driven by the working tree's scenarios. */
export async function buildBaseline(commit: string): Promise<DisposableTempDir> {
  const folder = await mkdtempDisposable(join(tmpdir(), "handover-baseline-"));
  try {
    await unpack(commit, folder.path);
    await command(["npm", "run", "--silent", "build"], { cwd: folder.path });
    return folder;
  } catch (caught) {
    await folder.remove();
    throw caught;
  }
}
