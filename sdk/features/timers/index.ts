import { Attachment, type Feature } from "../../core/feature.ts";
import type { LiveObject } from "../../core/object.ts";
import { timerSchema, writtenTimersSchema } from "./formats.ts";
import { clearAllTimers, isQuick, ObjectTimers, restoreTimer, timerHandlers, timersOf } from "./timers.ts";

const hasTimers = (object: LiveObject): boolean => !!timersOf.get(object)?.size;

/** The timers for which this release has no handler. They stay as they were written, so their time stands still. */
const sleepersOf = new Attachment<unknown[]>();

function writeTimers(object: LiveObject, now: number): unknown[] | undefined {
  const sleepers = sleepersOf.get(object);
  if (!hasTimers(object)) return sleepers;
  const awake = Array.from(timersOf.get(object)!.values(), (timer) => timerSchema.write(timer.save(now), now));
  return sleepers === undefined ? awake : [...awake, ...sleepers];
}

function readTimers(object: LiveObject, written: unknown, now: number): void {
  const handlers = timerHandlers.of(object.blueprint);
  for (const each of writtenTimersSchema.read(written, now)) {
    const saved = timerSchema.read(each, now);
    if (handlers.has(saved.name)) restoreTimer(object, saved);
    else (sleepersOf.get(object) ?? sleepersOf.set(object, [])).push(each);
  }
}

export const timers: Feature = {
  options: timerHandlers,
  self: {
    get timers(): ObjectTimers {
      return new ObjectTimers(this);
    },
  },
  parts: {
    timers: { write: writeTimers, read: readTimers, isDispensable: undefined },
  },
  arrived: (object) => timersOf.get(object)?.forEach((timer) => timer.arm()),
  startUndone: clearAllTimers,
  forgotten: clearAllTimers,
  isWakeful: hasTimers,
  ticksQuickly(object) {
    for (const timer of timersOf.get(object)?.values() ?? []) if (isQuick(timer)) return true;
    return false;
  },
};
