import { type FSWatcher, watch } from "chokidar";
import { existsSync, statSync, unwatchFile, watchFile } from "node:fs";
import { readdir } from "node:fs/promises";
import { dirname, join, relative, resolve, sep } from "node:path";
import { messageOf } from "../../common/error.ts";
import { digestOf, type FileReport } from "./reports.ts";
import { type Change, fileTimeLagMs, Saves } from "./saves.ts";

interface Listeners {
  onSaved(files: string[]): void;
  /** Once for each file that the app has loaded and also writes. */
  onOwnWrite(file: string): void;
  onError(message: string): void;
}

/** Changes this close together are one save, as when an editor renames a file into place or saves several. */
const quietMs = 120;
const pollMs = 250;
const sourceFile = /(\.[cm]?[jt]s|\.[jt]sx|\/package\.json|\/tsconfig(\.[^/]+)?\.json)$/;
const configNames = ["package.json", "tsconfig.json", "tsconfig.base.json"];
/** Dependencies, build output, and hidden names such as .git and editors' lock files. */
const skippedName = /^(\.|node_modules$|dist$)/;

/** Watches the source files of the app's package, whatever else the app has loaded, and the paths that the user named. */
export class SourceWatcher {
  readonly folder: string;
  readonly ready: Promise<unknown>;
  readonly #saves: Saves;
  readonly #listeners: Listeners;
  readonly #watchers: FSWatcher[] = [];
  readonly #packages = new Set<string>();
  /** Single files are polled, since a watch on one ends when a build removes its folder and makes it again. */
  readonly #polled = new Set<string>();
  readonly #foldersSeen = new Set<string>();
  /** Polled since the latest start began. Such a file may have changed between its load and its first poll. */
  #newlyPolled: string[] = [];
  readonly #loaded = new Set<string>();
  readonly #told = new Set<string>();
  readonly #changed = new Set<string>();
  #quiet: NodeJS.Timeout | undefined;
  #isClosed = false;

  constructor(entry: string, paths: { watch?: string[]; ignore?: string[] }, listeners: Listeners) {
    const absolute = (given: string[] = []): string[] => given.map((path) => resolve(path));
    const named = absolute(paths.watch);
    this.folder = packageFolderOf(entry) ?? dirname(entry);
    this.#saves = new Saves(named, absolute(paths.ignore));
    this.#listeners = listeners;
    const watchingNamed = named.length > 0 ? this.#hear(watch(named, { ignoreInitial: true })) : undefined;
    this.ready = Promise.all([this.#watchPackage(this.folder), watchingNamed]);
    this.#follow(entry);
  }

  onStartBegun(): void {
    this.#saves.onStartBegun();
  }

  onStartEnded(): void {
    for (const file of this.#newlyPolled.splice(0)) if (this.#saves.isSave(changeOf(file))) this.#note(file);
    this.#saves.onStartEnded(Date.now());
  }

  onReport(report: FileReport): void {
    if (this.#isClosed) return;
    this.#saves.onReport(report);
    if (report.kind === "loading") this.#follow(report.file);
    // The file that is missing is about to be made, probably in the package that imports it.
    if (report.kind === "lacking") void this.#watchPackage(packageFolderOf(report.file) ?? this.folder);
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    clearTimeout(this.#quiet);
    for (const file of this.#polled) unwatchFile(file);
    await Promise.all(this.#watchers.map((watcher) => watcher.close()));
  }

  #follow(file: string): void {
    this.#loaded.add(file);
    if (this.#poll(file) && !file.endsWith(`${sep}package.json`)) this.#newlyPolled.push(file);
    // The configs above a file decide how it is loaded.
    for (let folder = dirname(file); !this.#foldersSeen.has(folder); folder = dirname(folder)) {
      this.#foldersSeen.add(folder);
      for (const name of configNames) if (existsSync(join(folder, name))) this.#poll(join(folder, name));
    }
  }

  /** Returns whether the file was not being watched. */
  #poll(file: string): boolean {
    if (this.#polled.has(file) || isSourceIn(this.folder, file)) return false;
    this.#polled.add(file);
    watchFile(file, { interval: pollMs }, () => this.#note(file));
    return true;
  }

  async #watchPackage(folder: string): Promise<void> {
    if (this.#packages.has(folder)) return;
    this.#packages.add(folder);
    const sinceMs = Date.now() - fileTimeLagMs;
    const watcher = watch(folder, {
      ignoreInitial: true,
      ignored: (path, stats) =>
        stats?.isFile() === true ? !isSourceIn(folder, path) || this.#polled.has(path) : isSkippedIn(folder, path),
    });
    await this.#hear(watcher);
    // The watcher says nothing of a file that was made while it was getting ready.
    for (const watched of Object.keys(watcher.getWatched())) {
      const files = (await readdir(watched).catch(() => [])).map((name) => join(watched, name));
      for (const file of files) if (isSourceIn(folder, file) && changeOf(file).atMs >= sinceMs) this.#note(file);
    }
  }

  /** Resolves once the watcher is ready. */
  #hear(watcher: FSWatcher): Promise<void> {
    this.#watchers.push(watcher);
    watcher.on("error", (error) => this.#listeners.onError(messageOf(error)));
    for (const event of ["add", "change", "unlink"] as const) watcher.on(event, (path) => this.#note(path));
    return new Promise((done) => watcher.once("ready", done));
  }

  #note(file: string): void {
    if (this.#isClosed) return;
    if (this.#saves.isWrittenByApp(file) && this.#loaded.has(file) && !this.#told.has(file)) {
      this.#told.add(file);
      this.#listeners.onOwnWrite(file);
    }
    // A log that is written all the time would otherwise put off every save.
    if (this.#saves.isIgnored(file)) return;
    this.#changed.add(file);
    clearTimeout(this.#quiet);
    this.#quiet = setTimeout(() => {
      const saved = [...this.#changed].filter((each) => this.#saves.isSave(changeOf(each)));
      this.#changed.clear();
      if (saved.length > 0) this.#listeners.onSaved(saved);
    }, quietMs);
  }
}

function changeOf(file: string): Change {
  let atMs = Date.now();
  try {
    atMs = statSync(file).ctimeMs;
  } catch {
    // The file has just been removed.
  }
  return { file, atMs, digest: () => digestOf(file) };
}

function isSourceIn(folder: string, file: string): boolean {
  return sourceFile.test(file) && !isSkippedIn(folder, file);
}

/** A path outside the folder begins with "..", so it is skipped too. */
function isSkippedIn(folder: string, path: string): boolean {
  return relative(folder, path)
    .split(sep)
    .some((name) => skippedName.test(name));
}

function packageFolderOf(path: string): string | undefined {
  const folder = dirname(path);
  if (folder === path) return undefined;
  return existsSync(join(folder, "package.json")) ? folder : packageFolderOf(folder);
}
