import { Refusal } from "../refuse.ts";
import { Alarm } from "./agenda.ts";
import type { HookName } from "./blueprint.ts";
import type { LiveObject } from "./live-object.ts";
import { TurnSelf } from "./self.ts";
import type { TraceCarrier } from "./tracing.ts";
import type { Unit } from "./unit.ts";

/** What a turn is for: a message, a tick or a hook. */
export interface Work {
  readonly object: LiveObject;
  /** For the log. */
  readonly name: string;
  readonly carrier?: TraceCarrier;
  perform(self: TurnSelf): unknown;
  /** Runs when the turn has ended. Work that has it deals with `turn.error` itself. */
  finish?(turn: Turn): void;
  /** Its unit has stopped, and it has lost its place in the queue. */
  onDropped?(): void;
}

export function isPromise(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as PromiseLike<unknown> | undefined)?.then === "function";
}

/** Like `await`, but makes no promise where there is none. */
export function andThen(value: unknown, next: (value: unknown) => unknown): unknown {
  return isPromise(value) ? Promise.resolve(value).then(next) : next(value);
}

export function logThrown(object: LiveObject, name: string, caught: unknown): void {
  if (!object.gone) object.runtime.log.error({ key: object.key, handler: name, err: caught }, "a handler threw");
}

/** Runs something of the app's whose failure must not stop what follows it. Its value is dropped. */
export function guarded(self: TurnSelf, name: string, action: () => unknown): unknown {
  const report = (caught: unknown): void => logThrown(self.object, name, caught);
  try {
    const result = action();
    return isPromise(result) ? Promise.resolve(result).then(() => {}, report) : undefined;
  } catch (caught) {
    return report(caught);
  }
}

export function runHook(self: TurnSelf, name: HookName, first?: unknown, second?: unknown): unknown {
  const hook = self.object.blueprint.hooks[name];
  return hook && guarded(self, name, () => hook(self, first, second));
}

/** One turn. It lasts until its work has returned and its requests have settled. As an alarm, it warns of a long one. */
export class Turn extends Alarm {
  readonly unit: Unit;
  readonly work: Work;
  readonly startedAt: number;
  ended: boolean = false;
  value: unknown = undefined;
  failed: boolean = false;
  error: unknown = undefined;
  /** The object is gone once the turn ends. */
  retires: boolean = false;
  /** It has called `save`. */
  saved: boolean = false;
  /** The work itself, and each unsettled request. */
  #holds = 1;
  #returned = false;
  #warned = false;
  #afterwards: (() => void)[] | undefined;

  constructor(unit: Unit, work: Work, startedAt: number) {
    super();
    this.unit = unit;
    this.work = work;
    this.startedAt = startedAt;
  }

  begin(): void {
    const { unit, work } = this;
    unit.turn = this;
    unit.runtime.working++;
    unit.runtime.vitals.turns++;
    this.#trace(true);
    try {
      const result = work.perform(new TurnSelf(this, work.object));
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
    if (!this.ended) unit.runtime.agenda.set(this, this.startedAt + unit.runtime.longTurnMs);
  }

  /** Keeps the turn open until `promise` has settled and what was chained to it has run. */
  hold(promise: PromiseLike<unknown>): void {
    const { clock, log } = this.unit.runtime;
    const settled = (): void => (this.#returned ? clock.defer(() => this.#release()) : this.#release());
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

  ring(): void {
    const { runtime } = this.unit;
    const { object, name } = this.work;
    this.#warned = true;
    if (object.gone) return;
    const fields = { key: object.key, handler: name, elapsedMs: Math.round(runtime.clock.now() - this.startedAt) };
    runtime.log.warn(fields, "a long turn is holding up its queue");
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
    const { unit, work } = this;
    const { runtime } = unit;
    this.ended = true;
    unit.turn = undefined;
    runtime.working--;
    unit.lastTurnAt = runtime.clock.now();
    runtime.agenda.clear(this);
    if (!this.#warned && unit.lastTurnAt - this.startedAt >= runtime.longTurnMs) this.ring();
    this.#trace(false);
    runtime.checkpoints.markChanged(work.object);
    if (work.finish !== undefined) work.finish(this);
    else if (this.failed && !(this.error instanceof Refusal)) logThrown(work.object, work.name, this.error);
    if (this.#afterwards !== undefined) for (const action of this.#afterwards) action();
    if (runtime.betweenTurns !== undefined) unit.pause(work);
    unit.pump();
  }

  /** Flushed at once, since the point is to be heard before the process dies. */
  #trace(running: boolean): void {
    if (this.startedAt >= this.unit.tracedUntil || this.unit.phase === "gone") return;
    const { link } = this.unit.runtime;
    link.send({ case: "trace", value: { slot: this.work.object.slot, running } });
    link.flush();
  }
}
