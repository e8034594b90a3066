import { Alarm } from "../link/agenda.ts";
import type { Uplink } from "../link/uplink.ts";

/** W3C trace context, as a message carries it. Both are empty for a message that is not traced. */
export interface TraceCarrier {
  traceparent: string;
  tracestate: string;
}

/** The little that turns and queues know of the `self` that they hand to their work. */
export interface AnySelf {
  readonly object: { readonly key: string; readonly gone: boolean };
}

/** What a turn is for: a message, a tick or a hook. */
export interface Work<Self extends AnySelf> {
  readonly object: Self["object"];
  /** For the log. */
  readonly name: string;
  readonly carrier?: TraceCarrier;
  /** Set if the work is a numbered send. */
  readonly sendId?: string;
  /** The work was called off while it waited, and gets no turn. */
  readonly isVoid?: boolean;
  /** A move of the object would have this work done again, so the test kit does not move it afterwards. */
  readonly repeatsAfterMove?: boolean;
  perform(self: Self): unknown;
  /** Runs when the turn has ended. Work that has this method deals with `turn.error` itself. */
  finish?(turn: Turn<Self>): void;
  /** The queue has stopped, and this work has lost its place in it. */
  onDropped?(): void;
}

/** The runs of one of the app's handlers, timers or hooks since the last report, and how many went wrong. */
export interface Tally {
  readonly type: string;
  readonly handler: string;
  turns: number;
  errors: number;
  error: string;
}

export interface Supervisor<Self extends AnySelf> {
  readonly uplink: Pick<Uplink, "clock" | "log" | "agenda">;
  readonly longTurnMs: number;
  /** How long the turn may take. */
  timeoutMsOf(turn: Turn<Self>): number;
  /** The turn's time has run out. Returns the error that cuts it short, or nothing if it may go on. */
  onOverdue(turn: Turn<Self>): Error | undefined;
  /** Calls `turn.runAfterwards()`. */
  onEnded(turn: Turn<Self>): void;
}

/** The least time that a turn in a hurry gets, and so does each hook that follows its timeout. */
const hurriedHookMs = 250;

export function isPromise(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as PromiseLike<unknown> | undefined)?.then === "function";
}

/** Like `await`, but makes no promise where there is none. */
export function andThen(value: unknown, next: (value: unknown) => unknown): unknown {
  return isPromise(value) ? Promise.resolve(value).then(next) : next(value);
}

/** One turn. It lasts until its work has returned and its requests have settled. As an alarm, it warns of a long turn and times it out. */
export class Turn<Self extends AnySelf> extends Alarm {
  readonly work: Work<Self>;
  readonly startedAt: number;
  ended: boolean = false;
  endedAt: number = 0;
  value: unknown = undefined;
  failed: boolean = false;
  error: unknown = undefined;
  /** The object is gone once the turn ends. */
  retires: boolean = false;
  /** What follows the turn cannot be taken back, so it must first be known whether the turn is undone. */
  startsMore: boolean = false;
  /** The turn has called `save`. */
  saved: boolean = false;
  /** The app's handler that it runs, if any, and the id of that message once it is known. */
  handler: string | undefined = undefined;
  messageId: string | (() => string) | undefined = undefined;
  /** The key of the member whose client has called the room. */
  caller: string | undefined = undefined;
  /** How often it has timed out. The code that was running then has lost its `self`. */
  timeouts: number = 0;
  /** It was timed out because its host is stopping, and had more time by its type. */
  isCutShort: boolean = false;
  /** Of the last handler or hook that it began while no other was running. */
  tally: Tally | undefined = undefined;
  runningCallbacks: number = 0;
  /** Its start, or when it was last seen waiting for the store. */
  blamedFrom: number;
  /** It has been counted as an error for its length. */
  isSlow: boolean = false;
  readonly #supervisor: Supervisor<Self>;
  /** It has to end by then, whatever its type allows. */
  #hurriedTo = Infinity;
  #timedFrom: number;
  /** Each fails one wait for the app's code. */
  #cuts: ((error: Error) => void)[] | undefined;
  /** The work itself, and each unsettled request. */
  #holds = 1;
  #returned = false;
  #warned = false;
  #afterwards: (() => void)[] | undefined;

  constructor(supervisor: Supervisor<Self>, work: Work<Self>, startedAt: number) {
    super();
    this.#supervisor = supervisor;
    this.work = work;
    this.startedAt = this.blamedFrom = this.#timedFrom = startedAt;
  }

  begin(self: Self): void {
    try {
      const result = this.work.perform(self);
      if (isPromise(result)) {
        Promise.resolve(result).then(
          (value) => this.#return(value),
          (caught: unknown) => this.#throw(caught),
        );
      } else {
        this.value = result;
        this.#returned = true;
      }
    } catch (caught) {
      this.failed = this.#returned = true;
      this.error = caught;
    }
    if (this.#returned) this.#release();
    if (!this.ended) this.#arm();
  }

  /** Takes what the app's code has returned. If that is a promise, the result rejects when the turn times out. */
  limit(result: unknown): unknown {
    return isPromise(result) ? this.follow(result) : result;
  }

  /** Like `limit`, and tells how the promise has settled without putting off what waits for it. */
  follow(result: PromiseLike<unknown>, onValue?: () => void, onError?: (caught: unknown) => void): Promise<unknown> {
    return new Promise((resolve, reject) => {
      (this.#cuts ??= []).push(reject);
      result.then(
        (value) => (onValue?.(), resolve(value)),
        (caught: unknown) => (onError?.(caught), reject(caught)),
      );
    });
  }

  hurry(deadline: number): void {
    this.#hurriedTo = Math.min(this.#hurriedTo, Math.max(deadline, this.startedAt + hurriedHookMs));
    this.#arm();
  }

  /** Keeps the turn open until `promise` has settled and what was chained to it has run. */
  hold(promise: PromiseLike<unknown>): void {
    const { clock, log } = this.#supervisor.uplink;
    const { timeouts } = this;
    const release = (): void => (timeouts === this.timeouts ? this.#release() : undefined);
    const settled = (): void => (this.#returned ? clock.defer(release) : release());
    this.#holds++;
    promise.then(settled, (caught: unknown) => {
      const { object, name } = this.work;
      if (this.#returned && !object.gone)
        log.warn({ key: object.key, handler: name, err: caught }, "a request that its turn did not await failed");
      settled();
    });
  }

  afterwards(action: () => void): void {
    (this.#afterwards ??= []).push(action);
  }

  runAfterwards(): void {
    if (this.#afterwards !== undefined) for (const action of this.#afterwards) action();
  }

  ring(): void {
    const now = this.#supervisor.uplink.clock.now();
    this.#warnIfLong(now);
    if (now >= this.#deadline) this.#timeOut(now);
    if (!this.ended) this.#arm();
  }

  get #deadline(): number {
    return Math.min(this.#hurriedTo, this.#timedFrom + this.#supervisor.timeoutMsOf(this));
  }

  #arm(): void {
    const { uplink, longTurnMs } = this.#supervisor;
    const at = Math.min(this.#deadline, this.#warned ? Infinity : this.startedAt + longTurnMs);
    if (at < Infinity) uplink.agenda.set(this, at);
  }

  /** The SDK's own steps go on as if the app's code had thrown, and a further hook in them gets the time anew. */
  #timeOut(now: number): void {
    const hadMoreTime = now < this.#timedFrom + this.#supervisor.timeoutMsOf(this);
    this.#timedFrom = now;
    if (now >= this.#hurriedTo) this.#hurriedTo = now + hurriedHookMs;
    const error = this.#supervisor.onOverdue(this);
    if (error === undefined) return;
    this.timeouts++;
    this.isCutShort = hadMoreTime;
    this.runningCallbacks = 0;
    for (const cut of this.#cuts?.splice(0) ?? []) cut(error);
    this.#holds = 1;
    if (this.#returned) this.#release();
  }

  #warnIfLong(now: number): void {
    if (this.#warned || now < this.startedAt + this.#supervisor.longTurnMs) return;
    const { log } = this.#supervisor.uplink;
    const { object, name } = this.work;
    this.#warned = true;
    if (object.gone) return;
    const fields = { key: object.key, handler: name, elapsedMs: Math.round(now - this.startedAt) };
    log.warn(fields, "a long turn is holding up its queue");
  }

  #return(value: unknown): void {
    this.value = value;
    this.#returned = true;
    this.#release();
  }

  #throw(caught: unknown): void {
    this.failed = true;
    this.error = caught;
    this.#return(undefined);
  }

  #release(): void {
    if (--this.#holds > 0) return;
    const supervisor = this.#supervisor;
    this.ended = true;
    this.endedAt = supervisor.uplink.clock.now();
    supervisor.uplink.agenda.clear(this);
    this.#warnIfLong(this.endedAt);
    supervisor.onEnded(this);
  }
}
