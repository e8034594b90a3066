// `node e2e/upgrade/record.ts` makes the golden data of the latest release, with that release's own code. It needs
// redis-server. Run it once for each release, and never change what an earlier one has stored.
import { cp, mkdir, mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { command } from "../drivers/command.ts";
import { goldenFolder } from "./fixtures/golden.ts";
import { released, unpack } from "./released.ts";

const release = await mkdtemp(join(tmpdir(), "handover-release-"));
try {
  await unpack(released.commit, release);
  // The copy's relative imports reach the release's source.
  const fixtures = join(release, "e2e/upgrade/fixtures");
  await cp(new URL("fixtures", import.meta.url), fixtures, { recursive: true });
  const folder = join(goldenFolder, released.version);
  await mkdir(folder, { recursive: true });
  await command([process.execPath, join(fixtures, "recording.ts"), folder]);
} finally {
  await rm(release, { recursive: true, force: true });
}
