import { mkdtempSync, readdirSync, readFileSync } from "node:fs";
import { rm } from "node:fs/promises";
import type { Profiler } from "node:inspector";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { Child } from "../../e2e/processes/fixtures/child.ts";
import { inspectFlag, Inspector } from "./inspector.ts";
import { attach, type Remote } from "./worker.ts";

export const checkout = fileURLToPath(new URL("../..", import.meta.url));

export interface Worker<Api> {
  readonly child: Child;
  readonly api: Remote<Api>;
}

export type OnProfile = (name: string, profile: Profiler.Profile) => Promise<void>;

/** Everything that one trial starts. Nothing outlives it, so no trial inherits another's heap or data. */
export class Rig implements AsyncDisposable {
  readonly folder: string = mkdtempSync(join(tmpdir(), "handover-bench-"));
  /** The built `handover` command. */
  readonly commandPath: string;
  readonly #tree: string;
  readonly #children = new Map<string, Child>();
  readonly #onProfile: OnProfile | undefined;
  #cleanups = new AsyncDisposableStack();

  /** `tree` is the built source tree whose programs run. */
  constructor(tree: string, onProfile: OnProfile | undefined) {
    this.commandPath = join(tree, "dist/cli/main.js");
    this.#tree = tree;
    this.#onProfile = onProfile;
  }

  /** Runs `node ...args`. */
  spawn(name: string, args: readonly string[], { inspected = false }: { inspected?: boolean } = {}): Child {
    const flags = inspected || this.#onProfile ? [inspectFlag] : [];
    const child = new Child([...flags, ...args], { NODE_ENV: "production", DO_NOT_TRACK: "1" });
    this.#children.set(name, child);
    return child;
  }

  /** Runs a program of bench/, which reads `settings` with `given`. */
  async worker<Api>(name: string, program: string, settings: object): Promise<Worker<Api>> {
    const hook = pathToFileURL(join(this.#tree, "bench/rig/built.ts")).href;
    const child = this.spawn(name, ["--import", hook, join(this.#tree, "bench", program), JSON.stringify(settings)]);
    return { child, api: await attach<Api>(name, child.process) };
  }

  /** Runs after the processes have been killed, the latest first. */
  defer(cleanup: () => Promise<void>): void {
    this.#cleanups.defer(cleanup);
  }

  /** Marks the work that a figure is about. A profile covers this alone, and not the setting up. */
  async measured<Result>(label: string, work: () => Promise<Result>): Promise<Result> {
    const onProfile = this.#onProfile;
    if (onProfile === undefined) return work();
    const running = [...this.#children].filter(([, child]) => child.isRunning);
    const stops = await Promise.all(running.map(async ([, child]) => (await Inspector.open(child)).profile()));
    const result = await work();
    for (const [i, profile] of (await Promise.all(stops.map((stop) => stop()))).entries()) {
      if (profile !== undefined) await onProfile(`${label} ${running[i]![0]}`, profile);
    }
    return result;
  }

  /** The CPU time of each process so far, in all its threads, by name. */
  cpuMs(): Map<string, number> {
    const usedMs = ({ process: { pid } }: Child): number => {
      const threads = readdirSync(`/proc/${pid}/task`);
      const nanoseconds = (id: string): number => parseInt(readFileSync(`/proc/${pid}/task/${id}/schedstat`, "utf8"));
      return threads.reduce((total, id) => total + nanoseconds(id), 0) / 1e6;
    };
    return new Map([...this.#children].map(([name, child]) => [name, usedMs(child)]));
  }

  /** The last lines of every process. */
  logs(): string {
    return [...this.#children].map(([name, { lines }]) => [`--- ${name}`, ...lines.slice(-12)].join("\n")).join("\n");
  }

  /** Ends all that has been started so far. */
  async clear(): Promise<void> {
    await Promise.all([...this.#children.values()].map((child) => child.kill()));
    this.#children.clear();
    await this.#cleanups.disposeAsync();
    this.#cleanups = new AsyncDisposableStack();
  }

  async [Symbol.asyncDispose](): Promise<void> {
    await this.clear();
    await rm(this.folder, { recursive: true, force: true });
  }
}
