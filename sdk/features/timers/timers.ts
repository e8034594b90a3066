import { HandoverError } from "../../../common/error.ts";
import { limits } from "../../../common/limits.ts";
import type { Tick, TimerOptions } from "../../api/timers.ts";
import { type Blueprint, type Callback, callbacks, TypeOptions } from "../../core/blueprint.ts";
import { ifUndone } from "../../core/checkpoints.ts";
import { Attachment } from "../../core/feature.ts";
import { logThrown } from "../../core/hooks.ts";
import type { LiveObject, ObjectTurn, ObjectWork, TurnSelf } from "../../core/object.ts";
import { Alarm } from "../../link/agenda.ts";
import { decodePayload, nestPayload } from "../../link/payload.ts";
import type { SavedTimer } from "./formats.ts";
import { nextDue, type Schedule, scheduleOf, ticksToSkip } from "./schedule.ts";

/** Each type's timer handlers by name. Other features add their own, under names that start with `$`. */
export const timerHandlers: TypeOptions<Map<string, Callback>> = new TypeOptions(
  () => ["timers", "timerPayloads"],
  (options: { timers?: Record<string, Callback> }, check) => callbacks(check, "timers", options.timers),
);

/** An object's timers, by name and key. */
export const timersOf: Attachment<Map<string, Timer>> = new Attachment();

/** A timer is also the work of its next tick. */
export class Timer extends Alarm implements ObjectWork {
  readonly object: LiveObject;
  readonly name: string;
  readonly key: string;
  schedule: Schedule;
  payload: Buffer;
  dueAt: number;
  readonly #handler: Callback;
  readonly #setAt: number;
  #tickedAt: number;
  #index: number;
  #ticking = false;

  constructor(object: LiveObject, handler: Callback, saved: SavedTimer) {
    super();
    this.object = object;
    this.name = saved.name;
    this.key = saved.key;
    this.schedule = saved.schedule;
    this.payload = saved.payload;
    this.dueAt = saved.dueAt;
    this.#handler = handler;
    this.#setAt = saved.setAt;
    this.#tickedAt = saved.tickedAt;
    this.#index = saved.index;
  }

  /** That of its last tick. */
  get index(): number {
    return this.#index;
  }

  /** In the middle of its own tick, as `save` may find it, that tick counts as done. */
  upcoming(now: number): number {
    return this.#ticking ? nextDue(this.schedule, this.dueAt, this.#tickedAt, now) : this.dueAt;
  }

  save(now: number): SavedTimer {
    const { name, key, schedule, payload } = this;
    return {
      name,
      key,
      schedule,
      payload,
      index: this.#index,
      dueAt: this.upcoming(now),
      setAt: this.#setAt,
      tickedAt: this.#tickedAt,
    };
  }

  arm(): void {
    if (!this.object.gone) this.object.uplink.agenda.set(this, this.dueAt);
  }

  ring(): void {
    this.object.queue.addTick(this);
    this.object.queue.pump();
  }

  /** The timer has been cleared or replaced. */
  get isVoid(): boolean {
    return timersOf.get(this.object)?.get(timerId(this.name, this.key)) !== this;
  }

  perform(self: TurnSelf): unknown {
    const { schedule, key } = this;
    const now = self.turn.startedAt;
    const skipped = ticksToSkip(schedule, now - this.dueAt);
    const elapsedMs = now - this.#tickedAt;
    this.object.services.vitals.countTick(now - this.dueAt, skipped);
    this.dueAt += skipped * schedule.everyMs;
    this.#index += skipped + 1;
    this.#tickedAt = now;
    this.#ticking = true;
    if (schedule.everyMs === 0) clearTimer(this.object, this.name, key);
    const payload = decodePayload(this.object.blueprint.codec, this.payload);
    const tick: Tick<unknown> = {
      index: this.#index,
      skipped,
      scheduledMs: this.dueAt - this.#setAt,
      elapsedMs,
      key,
      payload,
    };
    return this.#handler(self, tick);
  }

  finish(turn: ObjectTurn): void {
    this.dueAt = this.upcoming(turn.endedAt);
    this.#ticking = false;
    if (turn.failed) logThrown(this.object, this.name, turn.error);
    if (this.isVoid) return;
    if (turn.failed && this.schedule.stopOnError) clearTimer(this.object, this.name, this.key);
    else this.arm();
  }
}

const quickPeriodMs = 200;

export function isQuick(timer: Timer | undefined): boolean {
  return timer !== undefined && timer.schedule.everyMs > 0 && timer.schedule.everyMs <= quickPeriodMs;
}

function timerId(name: string, key: string): string {
  return key === "" ? name : `${name}\0${key}`;
}

function handlerOf(blueprint: Blueprint, name: string): Callback {
  const handler = timerHandlers.of(blueprint).get(name);
  if (handler !== undefined) return handler;
  throw new HandoverError(
    "UnknownHandler",
    `the type "${blueprint.type}" has no handler for the timer ${JSON.stringify(name)}`,
  );
}

export function setTimer(object: LiveObject, name: string, options: TimerOptions & { payload?: unknown }): void {
  const { blueprint, uplink } = object;
  const handler = handlerOf(blueprint, name);
  const schedule = scheduleOf(name, options);
  const payload = nestPayload(blueprint.codec, options.payload, "payload");
  const { key = "" } = options;
  const id = timerId(name, key);
  const timers = timersOf.get(object) ?? timersOf.set(object, new Map());
  const running = timers.get(id);
  if (running !== undefined && schedule.everyMs > 0 && running.schedule.everyMs === schedule.everyMs) {
    running.schedule = schedule;
    running.payload = payload;
    return;
  }
  if (running === undefined && timers.size >= limits.timersPerObject) {
    throw new HandoverError(
      "InvalidArgument",
      `an object can have ${limits.timersPerObject} timers, background work included`,
    );
  }
  uplink.agenda.clear(running);
  const now = uplink.clock.now();
  const times = { dueAt: now + (options.afterMs ?? schedule.everyMs), setAt: now, tickedAt: now };
  const timer = new Timer(object, handler, { name, key, schedule, payload, index: 0, ...times });
  timers.set(id, timer);
  if (isQuick(timer) || isQuick(running)) object.queue.durability = undefined;
  timer.arm();
}

export function clearTimer(object: LiveObject, name: string, key: string): boolean {
  const id = timerId(name, key);
  const timer = timersOf.get(object)?.get(id);
  object.uplink.agenda.clear(timer);
  if (isQuick(timer)) object.queue.durability = undefined;
  return timersOf.get(object)?.delete(id) ?? false;
}

export function clearAllTimers(object: LiveObject): void {
  for (const timer of timersOf.get(object)?.values() ?? []) object.uplink.agenda.clear(timer);
  timersOf.clear(object);
  object.queue.durability = undefined;
}

/** The timer is armed when the object is opened. */
export function restoreTimer(object: LiveObject, saved: SavedTimer): void {
  const timers = timersOf.get(object) ?? timersOf.set(object, new Map());
  timers.set(timerId(saved.name, saved.key), new Timer(object, handlerOf(object.blueprint, saved.name), saved));
}

/** Has a timer put back as it is now, if the running turn is undone. */
function noteTimer(object: LiveObject, name: string, key: string): void {
  const timer = timersOf.get(object)?.get(timerId(name, key));
  const settings = timer && { schedule: timer.schedule, payload: timer.payload };
  // A timer that is neither set nor ticking has a tick waiting in the queue.
  const needsAlarm = timer?.isSet === true || object.queue.turn?.work === timer;
  ifUndone(object, () => {
    clearTimer(object, name, key);
    if (timer === undefined) return;
    timersOf.get(object)?.set(timerId(name, key), Object.assign(timer, settings));
    if (needsAlarm) timer.arm();
  });
}

/** `self.timers`. */
export class ObjectTimers {
  readonly #self: TurnSelf;

  constructor(self: TurnSelf) {
    this.#self = self;
  }

  set(name: string, options: TimerOptions): void {
    noteTimer(this.#self.live, name, options?.key ?? "");
    setTimer(this.#self.live, name, options);
  }

  clear(name: string, key: string = ""): boolean {
    noteTimer(this.#self.live, name, key);
    return clearTimer(this.#self.live, name, key);
  }

  remainingMs(name: string, key: string = ""): number | undefined {
    const now = this.#self.uplink.clock.now();
    const timer = timersOf.get(this.#self.live)?.get(timerId(name, key));
    return timer && Math.max(0, timer.upcoming(now) - now);
  }
}
