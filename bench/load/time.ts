import { createHistogram } from "node:perf_hooks";

/** Milliseconds on the machine's monotonic clock, so the readings of different processes can be compared. */
export function nowMs(): number {
  const [seconds, nanoseconds] = process.hrtime();
  return seconds * 1e3 + nanoseconds / 1e6;
}

/** What was completed in a stretch of time, and how long each took. */
export interface Timing {
  readonly completed: number;
  readonly perSecond: number;
  readonly p50Ms: number;
  readonly p99Ms: number;
  readonly maxMs: number;
}

/** Times what ends between its making and its reading. */
export class Stopwatch {
  readonly #startedMs = nowMs();
  readonly #nanoseconds = createHistogram();

  record(tookMs: number): void {
    this.#nanoseconds.record(Math.max(1, Math.round(tookMs * 1e6)));
  }

  get isEmpty(): boolean {
    return this.#nanoseconds.count === 0;
  }

  read(): Timing {
    const { count, max } = this.#nanoseconds;
    if (count === 0) throw new Error("nothing was completed while it was being timed");
    return {
      completed: count,
      perSecond: (1000 * count) / (nowMs() - this.#startedMs),
      p50Ms: this.#nanoseconds.percentile(50) / 1e6,
      p99Ms: this.#nanoseconds.percentile(99) / 1e6,
      maxMs: max / 1e6,
    };
  }
}
