import type { Cancel, Clock } from "../../common/clock.ts";

interface Timeout {
  readonly at: number;
  readonly action: () => void;
}

/** A clock that runs nothing until it is told to. Actions that are due together run in the order they were given. */
export class FakeClock implements Clock {
  #now = 0;
  /** The latest first, so that the next one comes off the end. */
  readonly #timeouts: Timeout[] = [];
  #deferred: (() => void)[] = [];
  readonly #onScheduled: () => void;

  constructor(onScheduled: () => void = () => {}) {
    this.#onScheduled = onScheduled;
  }

  now(): number {
    return this.#now;
  }

  /** When the next timeout is due, or Infinity. */
  get nextAt(): number {
    return this.#timeouts.at(-1)?.at ?? Infinity;
  }

  after(delayMs: number, action: () => void): Cancel {
    const timeout = { at: this.#now + Math.max(0, delayMs), action };
    this.#timeouts.splice(this.#timeouts.findLastIndex(({ at }) => at > timeout.at) + 1, 0, timeout);
    this.#onScheduled();
    return () => {
      const index = this.#timeouts.lastIndexOf(timeout);
      if (index >= 0) this.#timeouts.splice(index, 1);
    };
  }

  defer(action: () => void): void {
    this.#deferred.push(action);
    this.#onScheduled();
  }

  /**
   * Runs one timeout that is due, or else all that has been deferred so far. Returns false if there was neither. Let
   * promises settle between two calls, as an event loop does.
   */
  runDue(): boolean {
    if (this.nextAt <= this.#now) {
      this.#timeouts.pop()?.action();
      return true;
    }
    const deferred = this.#deferred;
    this.#deferred = [];
    for (const action of deferred) action();
    return deferred.length > 0;
  }

  /** Moves to the next timeout, or by `atMostMs` if that is nearer. It runs nothing. */
  skip(atMostMs: number = Infinity): void {
    const at = Math.min(this.nextAt, this.#now + atMostMs);
    if (at < Infinity) this.#now = at;
  }
}
