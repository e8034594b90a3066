import { setTimeout as sleep } from "node:timers/promises";
import { defaultTimeoutMs } from "../../common/limits.ts";
import type { Receipt } from "../../ledger/books.ts";
import type { CallOptions, Directory } from "../../sdk/index.ts";
import { nowMs, Stopwatch, type Timing } from "./time.ts";

/** As much of a reference as the ledger uses. A peer has only `request`. */
export interface Callee {
  request(handler: string, payload: unknown, options: CallOptions): Promise<unknown>;
  send?(handler: string, payload: unknown, options: CallOptions): Promise<void>;
  getOrCreate?(args: undefined, options: CallOptions): Promise<unknown>;
}

export type Reach = (kind: "actor" | "spot", type: string, id: string) => Callee;

interface Watch {
  readonly unanswered: Set<Callee>;
  readonly ignoredHost: string;
  readonly done: (atMs: number) => void;
}

/** Sits between the ledger's callers and the system under test, so that every system is timed by the same code. */
export class Meter {
  readonly directory: Directory;
  readonly #callees: Callee[] = [];
  #stopwatch = new Stopwatch();
  /** The calls wait here until `release`. */
  #gate: Promise<void> | undefined;
  #open = (): void => {};
  #watch: Watch | undefined;

  constructor(reach: Reach) {
    const metered = (kind: "actor" | "spot") => (type: string, id: string) => ({
      type,
      id,
      ...this.#wrap(reach(kind, type, id)),
    });
    this.directory = { actor: metered("actor"), spot: metered("spot") } as unknown as Directory;
    this.hold();
  }

  hold(): void {
    this.#gate ??= new Promise((resolve) => (this.#open = resolve));
  }

  release(): void {
    this.#gate = undefined;
    this.#open();
  }

  begin(): void {
    this.#stopwatch = new Stopwatch();
  }

  /** On a busy machine a short stretch may hold no whole call. It then lasts until one has ended. */
  async read(): Promise<Timing> {
    const deadlineMs = nowMs() + defaultTimeoutMs;
    while (this.#stopwatch.isEmpty && nowMs() < deadlineMs) await sleep(10);
    return this.#stopwatch.read();
  }

  /** Resolves with the moment by which every object has answered from a host other than this one. */
  allAnswered(ignoredHost: string): Promise<number> {
    return new Promise((done) => (this.#watch = { unanswered: new Set(this.#callees), ignoredHost, done }));
  }

  #wrap(callee: Callee): Callee {
    this.#callees.push(callee);
    return {
      request: (handler, payload, options) =>
        handler === "open" || handler === "audit"
          ? callee.request(handler, payload, options)
          : this.#timed(callee, () => callee.request(handler, payload, options)),
      send: (handler, payload, options) => this.#timed(callee, () => callee.send!(handler, payload, options)),
      getOrCreate: (args, options) => callee.getOrCreate!(args, options),
    };
  }

  async #timed<Reply>(callee: Callee, call: () => Promise<Reply>): Promise<Reply> {
    if (this.#gate !== undefined) await this.#gate;
    const startedMs = performance.now();
    const reply = await call();
    this.#stopwatch.record(performance.now() - startedMs);
    const watch = this.#watch;
    if (watch !== undefined && (reply as Receipt)[2] !== watch.ignoredHost) {
      watch.unanswered.delete(callee);
      if (watch.unanswered.size === 0) {
        this.#watch = undefined;
        watch.done(nowMs());
      }
    }
    return reply;
  }
}
