import type { Clock } from "../common/clock.ts";

/** A socket with something to write. Both times belong to the Pacer. */
export interface Paced {
  flushedAt: number;
  /** Infinity while it is not waiting. */
  waitingSince: number;
  flush(): void;
}

/** A socket is held for at most this long, and not at all if its last write is this old. */
const holdMs = 10;
/** The share of the time that may go to writes that follow another so soon, and how much of it can be saved up. */
const share = 1 / 3;
const savedMs = 1;
const pollMs = 1;

/**
 * Decides when sockets are written. A write costs about the same however many frames it has, so a gateway that is busy
 * writing to the same sockets again and again serves them in turn, and each gathers frames while it waits. Otherwise
 * every socket is written at the end of the event loop's turn.
 */
export class Pacer {
  readonly #clock: Clock;
  #due: Paced[] = [];
  readonly #held: Paced[] = [];
  #creditMs = savedMs;
  #countedAt: number;
  #isDeferred = false;
  #isPolling = false;

  constructor(clock: Clock) {
    this.#clock = clock;
    this.#countedAt = clock.now();
  }

  flushSoon(paced: Paced): void {
    if (paced.waitingSince < Infinity) return;
    paced.waitingSince = this.#clock.now();
    (paced.waitingSince - paced.flushedAt < holdMs ? this.#held : this.#due).push(paced);
    if (!this.#isDeferred) this.#clock.defer(this.#afterTurn);
    this.#isDeferred = true;
  }

  readonly #afterTurn = (): void => {
    const due = this.#due;
    this.#due = [];
    this.#isDeferred = false;
    for (const paced of due) this.#write(paced);
    this.#serveHeld();
  };

  readonly #afterPoll = (): void => {
    this.#isPolling = false;
    this.#serveHeld();
  };

  #serveHeld(): void {
    const held = this.#held;
    let served = 0;
    this.#count(this.#clock.now(), share);
    for (const paced of held) {
      if (this.#creditMs <= 0 && this.#countedAt + pollMs < paced.waitingSince + holdMs) break;
      this.#write(paced);
      this.#count(paced.flushedAt, share - 1);
      served++;
    }
    held.splice(0, served);
    if (held.length === 0 || this.#isPolling) return;
    this.#isPolling = true;
    this.#clock.after(pollMs, this.#afterPoll);
  }

  #write(paced: Paced): void {
    paced.waitingSince = Infinity;
    paced.flush();
    paced.flushedAt = this.#clock.now();
  }

  #count(now: number, rate: number): void {
    this.#creditMs = Math.max(-savedMs, Math.min(savedMs, this.#creditMs + rate * (now - this.#countedAt)));
    this.#countedAt = now;
  }
}
