import type { Oracle } from "./oracle.ts";
import type { Process } from "./timeline.ts";
import type { World } from "./world.ts";

/** Something that may hold operations up. */
export interface Cause {
  /** A "crash" may lose what was under way, and a "fault" only delays it. A "holdout" is a unit that will not move. */
  readonly kind: "fault" | "crash" | "drain" | "turn" | "holdout";
  /** For a turn, the objects whose queue it may hold. */
  readonly keys?: readonly string[];
}

export interface Terms {
  /** Only slow turns of these objects explain a wait. Any slow turn does, unless given. */
  readonly keys?: readonly string[];
  /** A wait that the docs prescribe. */
  readonly allowanceMs?: number;
  /** A crash can make the operation vanish, so that it never ends. */
  readonly diesInCrash?: boolean;
  /** The operation is over when this process dies. */
  readonly process?: Process;
  /** Whether the operation rightly waits for something that is no cause here. */
  readonly mayWait?: () => boolean;
  /** For a drain, the cause that it is to others. It does not explain itself. */
  readonly drain?: Cause;
}

export interface Watch {
  /** Judges the time that the operation took. */
  end(): void;
  /** Forgets an operation that no longer has to end. */
  drop(): void;
}

interface Span {
  readonly cause: Cause;
  readonly fromMs: number;
  untilMs: number;
}

interface Operation extends Terms {
  readonly what: string;
  readonly fromMs: number;
}

/** How long a cause still explains a wait once it is over, since retries back off. */
const aftermathMs = { fault: 1_000, crash: 1_000, drain: 750, holdout: 750, turn: 0 };

type Needs = World & { readonly oracle: Oracle };

/** Promise 8: no operation takes far longer than the turns, faults and drains that overlapped it explain. */
export class Delays {
  private readonly spans: Span[] = [];
  private readonly operations = new Set<Operation>();
  private readonly world: Needs;

  constructor(world: Needs) {
    this.world = world;
  }

  /** Notes a cause that begins now, and whose length is known. */
  explain(cause: Cause, durationMs: number): void {
    const { nowMs } = this.world.timeline;
    this.spans.push({ cause, fromMs: nowMs, untilMs: nowMs + durationMs + aftermathMs[cause.kind] });
  }

  /** Notes a cause that begins now. It lasts until the returned function is called, or `process` dies. */
  open(cause: Cause, process?: Process): () => void {
    const { timeline } = this.world;
    const span = { cause, fromMs: timeline.nowMs, untilMs: Infinity };
    const close = (): void => {
      span.untilMs = Math.min(span.untilMs, timeline.nowMs + aftermathMs[cause.kind]);
      process?.onDeath.delete(close);
    };
    this.spans.push(span);
    process?.onDeath.add(close);
    return close;
  }

  watch(what: string, terms: Terms = {}): Watch {
    const operation = { what, fromMs: this.world.timeline.nowMs, ...terms };
    this.operations.add(operation);
    return {
      end: () => this.operations.delete(operation) && this.judge(operation),
      drop: () => this.operations.delete(operation),
    };
  }

  /** Watches an operation until its promise settles. */
  time<Value>(what: string, promise: Promise<Value>, terms?: Terms): Promise<Value> {
    const watch = this.watch(what, terms);
    const end = (): void => watch.end();
    promise.then(end, end);
    return promise;
  }

  /** Whether a cause of one of these kinds has been at work since `fromMs`. */
  hasSeen(fromMs: number, ...kinds: Cause["kind"][]): boolean {
    return this.spans.some(({ cause, untilMs }) => untilMs >= fromMs && kinds.includes(cause.kind));
  }

  /** An operation that has yet to end. */
  unfinished(): string | undefined {
    for (const operation of this.operations) {
      if (this.isVoid(operation)) this.operations.delete(operation);
      else this.judge(operation);
    }
    const [first] = this.operations;
    return first && `${first.what} has not ended`;
  }

  private isVoid({ diesInCrash, process, fromMs }: Operation): boolean {
    if (process?.isAlive === false || this.world.oracle.isLossy) return true;
    return diesInCrash === true && this.hasSeen(fromMs, "crash");
  }

  private judge(operation: Operation): void {
    const { oracle, timeline, slowestMs } = this.world;
    const { what, fromMs, allowanceMs = 0 } = operation;
    const tookMs = timeline.nowMs - fromMs;
    // An operation may queue behind others, each of which takes a few round trips.
    const limitMs = 1_000 + 50 * slowestMs + allowanceMs;
    if (tookMs <= limitMs || this.isVoid(operation) || operation.mayWait?.() === true) return;
    const unexplainedMs = tookMs - this.explainedMs(operation);
    if (unexplainedMs <= limitMs) return;
    const took = `began at ${fromMs.toFixed()} ms and took ${tookMs.toFixed()} ms`;
    oracle.fail(8, `${what} ${took}, of which nothing explains ${unexplainedMs.toFixed()} ms`);
  }

  private explainedMs({ fromMs, keys, drain }: Operation): number {
    let explainedMs = 0;
    let reachedMs = fromMs;
    // The spans are in the order in which they began.
    for (const span of this.spans) {
      const { cause } = span;
      if (cause === drain || (cause.kind === "holdout" && drain === undefined)) continue;
      if (keys !== undefined && cause.keys?.some((key) => keys.includes(key)) === false) continue;
      // A drain shuns a target for as long as the wave to it took to fail.
      const shunMs = drain !== undefined && cause.kind === "fault" ? span.untilMs - span.fromMs - aftermathMs.fault : 0;
      const untilMs = Math.min(span.untilMs + shunMs, this.world.timeline.nowMs);
      explainedMs += Math.max(0, untilMs - Math.max(reachedMs, span.fromMs));
      reachedMs = Math.max(reachedMs, untilMs);
    }
    return explainedMs;
  }
}
