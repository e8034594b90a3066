import { sep } from "node:path";
import type { FileReport } from "./reports.ts";

/** A file as it is on the disk, after a change. */
export interface Change {
  readonly file: string;
  /** Milliseconds since 1970. */
  readonly atMs: number;
  digest(): string | undefined;
}

const configFile = /\/(package|tsconfig(\.[^/]+)?)\.json$/;
const declarationFile = /\.d\.[cm]?ts$/;
/** An app may write files under ever new names. */
const writtenKept = 10_000;
/** A file's time comes from a coarse clock, and can be this much earlier than the moment of its change. */
export const fileTimeLagMs = 10;

/** Tells a person's save from what the app does to its own files, which must not reload it, or it would never rest. */
export class Saves {
  readonly #named: readonly string[];
  readonly #ignored: readonly string[];
  readonly #written = new Set<string>();
  /** What the latest version found in each file that it loaded. */
  readonly #digests = new Map<string, string | undefined>();
  /** When the latest version began to serve, or failed to. */
  #startEndedAtMs = Infinity;
  /** The latest version has missed a file, which may be made the moment that its start ends. */
  #isLacking = false;

  /** The paths of --watch and of --ignore, both absolute. */
  constructor(named: readonly string[], ignored: readonly string[]) {
    this.#named = named;
    this.#ignored = ignored;
  }

  onStartBegun(): void {
    this.#digests.clear();
    this.#isLacking = false;
    this.#startEndedAtMs = Infinity;
  }

  onStartEnded(atMs: number): void {
    this.#startEndedAtMs = this.#isLacking ? atMs - fileTimeLagMs : atMs;
  }

  onReport(report: FileReport): void {
    if (report.kind === "loading") this.#digests.set(report.file, report.digest);
    if (report.kind === "lacking") this.#isLacking = true;
    if (report.kind !== "writing") return;
    this.#written.delete(report.file);
    this.#written.add(report.file);
    if (this.#written.size > writtenKept) this.#written.delete(this.#written.values().next().value!);
  }

  isWrittenByApp(file: string): boolean {
    return this.#written.has(file);
  }

  isIgnored(file: string): boolean {
    return this.isWrittenByApp(file) || declarationFile.test(file) || isWithin(file, this.#ignored);
  }

  isSave(change: Change): boolean {
    const { file, atMs } = change;
    if (this.isIgnored(file)) return false;
    if (atMs > this.#startEndedAtMs || configFile.test(file) || isWithin(file, this.#named)) return true;
    // During a start the writer may be a generator that the app runs. The start is spoilt only if it has read an older text.
    return this.#digests.has(file) && this.#digests.get(file) !== change.digest();
  }
}

function isWithin(file: string, paths: readonly string[]): boolean {
  return paths.some((path) => file === path || file.startsWith(path + sep));
}
