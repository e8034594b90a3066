import type { Cancel, Clock } from "../common/clock.ts";

/** Something that gathers work and handles it once per turn of the event loop. */
export interface Flushable {
  flushIsDue: boolean;
  flush(): void;
}

/** One incarnation's view of time. Once it is stopped nothing that it scheduled runs, so no part has to clean up. */
export class Scheduler {
  /** The incarnation has ended. */
  isStopped = false;
  private readonly clock: Clock;
  private readonly timers = new Set<Cancel>();
  private readonly due: Flushable[] = [];

  constructor(clock: Clock) {
    this.clock = clock;
  }

  now(): number {
    return this.clock.now();
  }

  after(delayMs: number, action: () => void): Cancel {
    if (this.isStopped) return () => {};
    const cancel = this.clock.after(delayMs, () => {
      this.timers.delete(cancel);
      action();
    });
    this.timers.add(cancel);
    return () => {
      if (this.timers.delete(cancel)) cancel();
    };
  }

  every(periodMs: number, action: () => void): void {
    this.after(periodMs, () => {
      this.every(periodMs, action);
      action();
    });
  }

  /** Never resolves once stopped. */
  sleep(delayMs: number): Promise<void> {
    return new Promise((resolve) => this.after(delayMs, resolve));
  }

  requestFlush(flushable: Flushable): void {
    if (flushable.flushIsDue) return;
    flushable.flushIsDue = true;
    if (this.due.push(flushable) === 1) this.clock.defer(this.flushAll);
  }

  stop(): void {
    this.isStopped = true;
    for (const cancel of this.timers) cancel();
    this.timers.clear();
  }

  // What one flush hands to another goes out in the same turn, so a local call does not wait for a second turn.
  private readonly flushAll = (): void => {
    for (const flushable of this.due) {
      if (this.isStopped) break;
      flushable.flushIsDue = false;
      flushable.flush();
    }
    this.due.length = 0;
  };
}
