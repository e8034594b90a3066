import type { Cancel, Clock } from "../../common/clock.ts";

/** Something that an Agenda can wake. */
export abstract class Alarm {
  /** These two belong to the Agenda. */
  at: number = 0;
  position: number = -1;

  get isSet(): boolean {
    return this.position >= 0;
  }

  abstract ring(): void;
}

/** An alarm for where there are few, so that a closure each costs nothing. */
export class ActionAlarm extends Alarm {
  readonly ring: () => void;

  constructor(ring: () => void) {
    super();
    this.ring = ring;
  }
}

/** More than this wait for the next turn of the event loop, so that messages get theirs. */
const ringsAtOnce = 512;

/** Any number of alarms on one timer of the clock: a binary heap, the earliest on top. */
export class Agenda {
  readonly #clock: Clock;
  #heap: Alarm[] = [];
  #wakesAt = Infinity;
  #cancel: Cancel | undefined;
  #closed = false;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  set(alarm: Alarm, at: number): void {
    if (this.#closed) return;
    alarm.at = at;
    this.#settle(alarm, alarm.isSet ? alarm.position : this.#heap.length);
    if (at < this.#wakesAt) this.#wakeAt(at);
  }

  /** Sets the alarm unless it will ring by then anyway. */
  setAtLatest(alarm: Alarm, at: number): void {
    if (!alarm.isSet || at < alarm.at) this.set(alarm, at);
  }

  /** Leaves the clock's timer alone: waking for nothing is cheaper than moving it each time. */
  clear(alarm: Alarm | undefined): void {
    if (!alarm?.isSet) return;
    const last = this.#heap.pop()!;
    if (last !== alarm) this.#settle(last, alarm.position);
    alarm.position = -1;
  }

  close(): void {
    this.#closed = true;
    this.#cancel?.();
    for (const alarm of this.#heap) alarm.position = -1;
    this.#heap = [];
  }

  #wakeAt(at: number): void {
    this.#cancel?.();
    this.#wakesAt = at;
    this.#cancel = this.#clock.after(Math.max(0, Math.ceil(at - this.#clock.now())), this.#wake);
  }

  readonly #wake = (): void => {
    this.#wakesAt = -Infinity;
    this.#cancel = undefined;
    const now = this.#clock.now();
    for (let rung = 0; this.#heap[0] !== undefined && this.#heap[0].at <= now; rung++) {
      if (rung === ringsAtOnce) return this.#clock.defer(this.#wake);
      const alarm = this.#heap[0];
      this.clear(alarm);
      alarm.ring();
    }
    this.#wakesAt = Infinity;
    if (this.#heap[0] !== undefined) this.#wakeAt(this.#heap[0].at);
  };

  /** Puts `alarm` where it belongs, starting from the free place `position`. */
  #settle(alarm: Alarm, position: number): void {
    const heap = this.#heap;
    for (;;) {
      let next = (position - 1) >> 1;
      if (position === 0 || heap[next]!.at <= alarm.at) {
        next = 2 * position + 1;
        if (next + 1 < heap.length && heap[next + 1]!.at < heap[next]!.at) next++;
        if (next >= heap.length || heap[next]!.at >= alarm.at) break;
      }
      heap[position] = heap[next]!;
      heap[position]!.position = position;
      position = next;
    }
    heap[position] = alarm;
    alarm.position = position;
  }
}
