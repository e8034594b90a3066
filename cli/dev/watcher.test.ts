import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { fileTimeLagMs } from "./saves.ts";
import { SourceWatcher } from "./watcher.ts";

test("a missing file of another package counts as saved, even if it is made before that package is watched", async () => {
  const folder = mkdtempSync(join(tmpdir(), "watcher-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const write = (name) => {
    const file = join(folder, name);
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, "{}");
    return file;
  };
  const [entry, importer] = ["server/app.ts", "rules/src/index.ts", "server/package.json", "rules/package.json"].map(
    write,
  );
  // The project's own files must not look new.
  await sleep(3 * fileTimeLagMs);
  const saved = [];
  const watcher = new SourceWatcher(
    entry,
    {},
    { onSaved: (files) => saved.push(...files), onOwnWrite() {}, onError() {} },
  );
  onTestFinished(() => watcher.close());
  await watcher.ready;
  watcher.onStartBegun();
  watcher.onReport({ kind: "lacking", file: importer });
  watcher.onStartEnded();
  const later = write("rules/src/later.ts");
  await vi.waitFor(() => expect(saved).toEqual([later]), { timeout: 4_000 });
});
