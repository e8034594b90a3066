import { mkdir, rm, symlink } from "node:fs/promises";
import { join } from "node:path";
import { command } from "../drivers/command.ts";
import { checkout } from "../drivers/driver.ts";

/** The latest release. Upgrades are tested from it. */
export const released = { version: "0.1.0", commit: "fda2fb120ee21201917c573ad634d6e9158b6d28" } as const;

/**
 * Writes a commit's files into `folder`, where they run as they are. They use the working tree's dependencies. Rejects
 * if the repository lacks the commit, as a shallow clone does.
 */
export async function unpack(commit: string, folder: string): Promise<void> {
  const archive = join(folder, "commit.tar");
  await mkdir(folder, { recursive: true });
  await command(["git", "archive", `--output=${archive}`, commit], { cwd: checkout }).catch((cause: unknown) => {
    throw new Error(`git cannot read the commit ${commit}; a shallow clone needs \`git fetch --unshallow\``, { cause });
  });
  await command(["tar", "-xf", archive, "-C", folder]);
  await rm(archive);
  await symlink(join(checkout, "node_modules"), join(folder, "node_modules"));
}
