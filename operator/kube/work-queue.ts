import type { Cancel, Clock } from "../../common/clock.ts";
import { backoffMs } from "../waiting.ts";

export interface WorkQueueOptions {
  readonly clock: Clock;
  readonly signal: AbortSignal;
  readonly workers: number;
  /** May return how soon it wants to see the key again. */
  readonly reconcile: (key: string) => Promise<number | undefined>;
  readonly onResult: (key: string, error?: unknown) => void;
}

/** Runs `reconcile` for each added key: once however often it was added, never twice at a time, and until it works. */
export class WorkQueue {
  readonly #options: WorkQueueOptions;
  readonly #waiting = new Set<string>();
  readonly #running = new Set<string>();
  readonly #timers = new Map<string, Cancel>();
  readonly #failures = new Map<string, number>();

  constructor(options: WorkQueueOptions) {
    this.#options = options;
    options.signal.addEventListener("abort", () => {
      for (const cancel of this.#timers.values()) cancel();
    });
  }

  add(key: string): void {
    this.#waiting.add(key);
    queueMicrotask(() => this.#dispatch());
  }

  #dispatch(): void {
    for (const key of this.#waiting) {
      if (this.#options.signal.aborted || this.#running.size >= this.#options.workers) return;
      if (!this.#running.has(key)) void this.#run(key);
    }
  }

  async #run(key: string): Promise<void> {
    const { clock, signal, reconcile, onResult } = this.#options;
    this.#waiting.delete(key);
    this.#running.add(key);
    this.#timers.get(key)?.();
    this.#timers.delete(key);
    let againInMs: number | undefined;
    try {
      againInMs = await reconcile(key);
      this.#failures.delete(key);
      onResult(key);
    } catch (error) {
      const failures = this.#failures.get(key) ?? 0;
      this.#failures.set(key, failures + 1);
      againInMs = backoffMs(failures);
      onResult(key, error);
    }
    this.#running.delete(key);
    if (againInMs !== undefined && !signal.aborted) {
      this.#timers.set(
        key,
        clock.after(againInMs, () => this.add(key)),
      );
    }
    this.#dispatch();
  }
}
