import { type FSWatcher, watch } from "chokidar";
import { existsSync } from "node:fs";
import { dirname, join, relative, resolve, sep } from "node:path";
import { messageOf } from "../../common/error.ts";

interface Listeners {
  onSaved(files: string[]): void;
  onError(message: string): void;
}

/** Changes this close together are one save, as when an editor renames a file into place or saves several. */
const quietMs = 120;
const sourceFile = /(\.[cm]?[jt]s|\.[jt]sx|\/package\.json|\/tsconfig\.json)$/;
/** Dependencies, build output, and hidden names such as .git and editors' lock files. */
const skippedName = /^(\.|node_modules$|dist$)/;

/**
 * Watches the source files of the app's package, whatever else the app has imported, and the paths that the user named.
 * Other files do not count, or an app that writes one would reload itself for ever.
 */
export class SourceWatcher {
  readonly folder: string;
  readonly ready: Promise<unknown>;
  readonly #sources: FSWatcher;
  readonly #named: FSWatcher;
  readonly #imports = new Set<string>();
  readonly #changed = new Set<string>();
  #quiet: NodeJS.Timeout | undefined;

  constructor(entry: string, paths: readonly string[], listeners: Listeners) {
    this.folder = packageFolderOf(entry) ?? dirname(entry);
    this.#sources = watch(this.folder, {
      ignoreInitial: true,
      ignored: (path, stats) => (stats?.isFile() === true ? !this.#isSource(path) : this.#isSkipped(path)),
    });
    this.#named = watch([entry, ...paths.map((path) => resolve(path))], { ignoreInitial: true });
    const watchers = [this.#sources, this.#named];
    this.ready = Promise.all(watchers.map((watcher) => new Promise<void>((done) => watcher.once("ready", done))));
    for (const watcher of watchers) {
      watcher.on("error", (error) => listeners.onError(messageOf(error)));
      for (const event of ["add", "change", "unlink"] as const)
        watcher.on(event, (path) => this.#note(path, listeners));
    }
  }

  addImport(file: string): void {
    if (this.#named.closed || this.#isSource(file) || this.#imports.has(file)) return;
    this.#imports.add(file);
    this.#named.add(file);
  }

  async close(): Promise<void> {
    clearTimeout(this.#quiet);
    await Promise.all([this.#sources.close(), this.#named.close()]);
  }

  #note(path: string, listeners: Listeners): void {
    this.#changed.add(path);
    clearTimeout(this.#quiet);
    this.#quiet = setTimeout(() => {
      listeners.onSaved([...this.#changed]);
      this.#changed.clear();
    }, quietMs);
  }

  #isSource(file: string): boolean {
    return sourceFile.test(file) && !this.#isSkipped(file);
  }

  /** A path outside the folder begins with "..", so it is skipped too. */
  #isSkipped(path: string): boolean {
    return relative(this.folder, path)
      .split(sep)
      .some((name) => skippedName.test(name));
  }
}

function packageFolderOf(path: string): string | undefined {
  const folder = dirname(path);
  if (folder === path) return undefined;
  return existsSync(join(folder, "package.json")) ? folder : packageFolderOf(folder);
}
