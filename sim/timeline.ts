import TinyQueue from "tinyqueue";
import type { Cancel, Clock } from "../common/clock.ts";

/** How far two simulated clocks can disagree about a duration, as a fraction of it. */
export const drift = 0.07;

interface Event {
  readonly atMs: number;
  readonly order: number;
  readonly process: Process | undefined;
  action: (() => void) | undefined;
}

/** True time, and everything that is going to happen. */
export class Timeline {
  nowMs = 0;
  steps = 0;
  private order = 0;
  private readonly events = new TinyQueue<Event>([], (a, b) => a.atMs - b.atMs || a.order - b.order);

  at(atMs: number, action: () => void, process?: Process): Cancel {
    const event: Event = { atMs: Math.max(atMs, this.nowMs), order: this.order++, process, action };
    this.events.push(event);
    return () => (event.action = undefined);
  }

  after(delayMs: number, action: () => void, process?: Process): Cancel {
    return this.at(this.nowMs + delayMs, action, process);
  }

  /** Runs events until `isDone` or `untilMs`, with `afterStep` once the promises that each one settled have run. */
  async run(untilMs: number, isDone: () => boolean, afterStep: () => void): Promise<void> {
    while (!isDone()) {
      const event = this.events.peek();
      if (event === undefined || event.atMs > untilMs) return void (this.nowMs = untilMs);
      this.events.pop();
      const { action, process: owner } = event;
      if (action === undefined || owner?.isAlive === false) continue;
      this.nowMs = event.atMs;
      if (owner?.backlog !== undefined) {
        owner.backlog.push(() => event.action?.());
        continue;
      }
      this.steps++;
      action();
      // Node runs a tick only when no promise job is left.
      await new Promise((resolve) => process.nextTick(resolve));
      afterStep();
    }
  }
}

/** A program that can stall or die, with a clock of its own. */
export class Process implements Clock {
  readonly name: string;
  isAlive = true;
  /** While it is stalled, what it has yet to notice. */
  backlog: (() => void)[] | undefined;
  readonly onDeath = new Set<() => void>();
  private readonly timeline: Timeline;
  private readonly originMs: number;
  private readonly rate: number;

  constructor(name: string, timeline: Timeline, originMs: number, rate: number) {
    this.name = name;
    this.timeline = timeline;
    this.originMs = originMs;
    this.rate = rate;
  }

  now(): number {
    return this.originMs + this.timeline.nowMs * this.rate;
  }

  after(delayMs: number, action: () => void): Cancel {
    // Like Node's, a timer takes at least a millisecond.
    return this.timeline.after(Math.max(1, delayMs) / this.rate + 1e-6, action, this);
  }

  defer(action: () => void): void {
    this.timeline.after(0, action, this);
  }

  stall(durationMs: number): void {
    if (this.backlog !== undefined) return;
    const backlog: (() => void)[] = (this.backlog = []);
    const catchUp = (): void => {
      const action = backlog.shift();
      if (!this.isAlive || action === undefined) return void (this.backlog = undefined);
      this.timeline.after(0, catchUp);
      action();
    };
    this.timeline.after(durationMs, catchUp);
  }

  kill(): void {
    if (!this.isAlive) return;
    this.isAlive = false;
    for (const listener of Array.from(this.onDeath)) listener();
  }
}
