import { ActionAlarm } from "../link/agenda.ts";
import type { Uplink } from "../link/uplink.ts";
import type { ObjectQueue, ObjectWork } from "./object.ts";
import type { CallbackWatcher } from "./turn-context.ts";

export type WatchCallbacks = (watcher: CallbackWatcher) => () => void;

/** Tells the sidecar when the code of a unit that has crashed before is running, as evidence in case the app dies. */
export class Witness implements CallbackWatcher {
  readonly #uplink: Uplink;
  readonly #watchCallbacks: WatchCallbacks | undefined;
  readonly #end = new ActionAlarm(() => this.#stop());
  readonly #retry = new ActionAlarm(() => this.#pumpWaiting());
  #waiting = new Set<ObjectQueue>();
  /** The work whose code is running, the innermost last. Undefined stands for all that is not traced. */
  #running: (ObjectWork | undefined)[] = [];
  #reported: ObjectWork | undefined;
  #isWatching = false;
  #stopCallbacks: (() => void) | undefined;

  /** Without `watchCallbacks`, what a turn does after an `await` is not seen. */
  constructor(uplink: Uplink, watchCallbacks: WatchCallbacks | undefined) {
    this.#uplink = uplink;
    this.#watchCallbacks = watchCallbacks;
  }

  watch(queue: ObjectQueue, forMs: number): void {
    const { agenda, clock } = this.#uplink;
    queue.tracedUntil = clock.now() + forMs;
    if (!this.#isWatching) this.#stopCallbacks = this.#watchCallbacks?.(this);
    if (!this.#isWatching || this.#end.at < queue.tracedUntil) agenda.set(this.#end, queue.tracedUntil);
    this.#isWatching = true;
  }

  /**
   * While the link is backed up, the sidecar may still take the last unit for running, and would blame it for the next
   * one's code. So no turn begins until all has been written, and then the queue is pumped.
   */
  admitsTurn(queue: ObjectQueue, now: number): boolean {
    if (!this.#isWatching || !this.#uplink.link.isBackedUp) return true;
    this.#waiting.add(queue);
    this.#uplink.agenda.setAtLatest(this.#retry, now + 1);
    return false;
  }

  enter(work: ObjectWork | undefined): void {
    if (!this.#isWatching) return;
    const isTraced = work !== undefined && this.#uplink.clock.now() < work.object.queue.tracedUntil;
    this.#running.push(isTraced ? work : undefined);
    this.#report();
  }

  leave(): void {
    if (!this.#isWatching) return;
    this.#running.pop();
    this.#report();
  }

  linkEnded(): void {
    this.#stop();
  }

  #pumpWaiting(): void {
    const waiting = this.#waiting;
    this.#waiting = new Set();
    for (const queue of waiting) queue.pump();
  }

  #stop(): void {
    this.#stopCallbacks?.();
    this.#isWatching = false;
    this.#running = [];
    this.#report();
  }

  #report(): void {
    const work = this.#running.at(-1);
    if (work === this.#reported) return;
    this.#reported = work;
    testify(this.#uplink, work, false);
  }
}

/** Flushed at once, since the point is to be heard before the process dies. */
export function testify({ link }: Uplink, work: ObjectWork | undefined, exits: boolean): void {
  link.send({
    case: "trace",
    value: { slot: work?.object.slot, running: work !== undefined, send: work?.sendId, exits },
  });
  link.flush();
}
