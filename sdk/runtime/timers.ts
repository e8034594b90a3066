import { HandoverError } from "../../common/error.ts";
import { limits } from "../../common/limits.ts";
import type { Tick, TimerOptions } from "../api/timers.ts";
import { Alarm } from "./agenda.ts";
import { backgroundTimeout } from "./background.ts";
import type { Blueprint, Callback } from "./blueprint.ts";
import type { LiveObject } from "./live-object.ts";
import { decodePayload, nestPayload } from "./payload.ts";
import { nextDue, type Schedule, scheduleOf, ticksToSkip } from "./schedule.ts";
import type { TurnSelf } from "./self.ts";
import { logThrown, type Turn, type Work } from "./turn.ts";

/** A timer in an image. Its times count from the capture, so an overdue one has a negative `dueIn`. */
export interface SavedTimer {
  readonly name: string;
  readonly key: string;
  readonly schedule: Schedule;
  readonly payload: Buffer;
  readonly index: number;
  readonly dueIn: number;
  readonly setAgo: number;
  readonly tickedAgo: number;
}

/** A timer is also the work of its next tick. */
export class Timer extends Alarm implements Work {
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

  constructor(object: LiveObject, handler: Callback, saved: SavedTimer, now: number) {
    super();
    this.object = object;
    this.name = saved.name;
    this.key = saved.key;
    this.schedule = saved.schedule;
    this.payload = saved.payload;
    this.dueAt = now + saved.dueIn;
    this.#handler = handler;
    this.#setAt = now - saved.setAgo;
    this.#tickedAt = now - saved.tickedAgo;
    this.#index = saved.index;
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
      dueIn: this.upcoming(now) - now,
      setAgo: now - this.#setAt,
      tickedAgo: now - this.#tickedAt,
    };
  }

  arm(): void {
    if (!this.object.gone) this.object.runtime.agenda.set(this, this.dueAt);
  }

  ring(): void {
    this.object.unit.addTick(this);
    this.object.unit.pump();
  }

  /** Undefined if the timer was cleared or replaced while its tick waited. */
  takeTick(): Work | undefined {
    return this.#isCurrent() ? this : undefined;
  }

  perform(self: TurnSelf): unknown {
    const { schedule, key } = this;
    const now = self.turn.startedAt;
    const skipped = ticksToSkip(schedule, now - this.dueAt);
    const elapsedMs = now - this.#tickedAt;
    this.object.runtime.vitals.countTick(now - this.dueAt, skipped);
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

  finish(turn: Turn): void {
    this.dueAt = this.upcoming(turn.unit.lastTurnAt);
    this.#ticking = false;
    if (turn.failed) logThrown(this.object, this.name, turn.error);
    if (!this.#isCurrent()) return;
    if (turn.failed && this.schedule.stopOnError) clearTimer(this.object, this.name, this.key);
    else this.arm();
  }

  #isCurrent(): boolean {
    return this.object.timers?.get(timerId(this.name, this.key)) === this;
  }
}

function timerId(name: string, key: string): string {
  return key === "" ? name : `${name}\0${key}`;
}

function handlerOf(blueprint: Blueprint, name: string): Callback {
  const handler = blueprint.timers.get(name) ?? backgroundTimeout(blueprint, name);
  if (handler !== undefined) return handler;
  throw new HandoverError(
    "UnknownHandler",
    `the type "${blueprint.type}" has no handler for the timer ${JSON.stringify(name)}`,
  );
}

export function setTimer(object: LiveObject, name: string, options: TimerOptions & { payload?: unknown }): void {
  const { blueprint, runtime } = object;
  const handler = handlerOf(blueprint, name);
  const schedule = scheduleOf(name, options);
  const payload = nestPayload(blueprint.codec, options.payload, "payload");
  const { key = "" } = options;
  const id = timerId(name, key);
  const timers = (object.timers ??= new Map());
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
  runtime.agenda.clear(running);
  const saved = {
    name,
    key,
    schedule,
    payload,
    index: 0,
    dueIn: options.afterMs ?? schedule.everyMs,
    setAgo: 0,
    tickedAgo: 0,
  };
  const timer = new Timer(object, handler, saved, runtime.clock.now());
  timers.set(id, timer);
  timer.arm();
}

export function clearTimer(object: LiveObject, name: string, key: string): boolean {
  const id = timerId(name, key);
  object.runtime.agenda.clear(object.timers?.get(id));
  return object.timers?.delete(id) ?? false;
}

export function clearAllTimers(object: LiveObject): void {
  for (const timer of object.timers?.values() ?? []) object.runtime.agenda.clear(timer);
  object.timers = undefined;
}

const quickPeriodMs = 200;

export function ticksQuickly({ timers }: LiveObject): boolean {
  for (const { schedule } of timers?.values() ?? [])
    if (schedule.everyMs > 0 && schedule.everyMs <= quickPeriodMs) return true;
  return false;
}

export function saveTimers({ timers }: LiveObject, now: number): SavedTimer[] | undefined {
  return timers?.size ? [...timers.values()].map((timer) => timer.save(now)) : undefined;
}

/** They are armed when the object is opened. */
export function restoreTimers(object: LiveObject, saved: readonly SavedTimer[], now: number): void {
  object.timers = new Map(
    saved.map((each) => [
      timerId(each.name, each.key),
      new Timer(object, handlerOf(object.blueprint, each.name), each, now),
    ]),
  );
}

/** `self.timers`. */
export class ObjectTimers {
  readonly #self: TurnSelf;

  constructor(self: TurnSelf) {
    this.#self = self;
  }

  set(name: string, options: TimerOptions): void {
    setTimer(this.#self.live, name, options);
  }

  clear(name: string, key: string = ""): boolean {
    return clearTimer(this.#self.live, name, key);
  }

  remainingMs(name: string, key: string = ""): number | undefined {
    const now = this.#self.runtime.clock.now();
    const timer = this.#self.live.timers?.get(timerId(name, key));
    return timer && Math.max(0, timer.upcoming(now) - now);
  }
}
