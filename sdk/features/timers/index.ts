import { type Feature, imagePart } from "../../core/feature.ts";
import type { LiveObject } from "../../core/object.ts";
import { timersSchema } from "./formats.ts";
import { clearAllTimers, isQuick, ObjectTimers, restoreTimers, timerHandlers, timersOf } from "./timers.ts";

const hasTimers = (object: LiveObject): boolean => !!timersOf.get(object)?.size;

export const timers: Feature = {
  options: timerHandlers,
  self: {
    get timers(): ObjectTimers {
      return new ObjectTimers(this);
    },
  },
  parts: {
    timers: imagePart(
      timersSchema,
      (object, now) =>
        hasTimers(object) ? Array.from(timersOf.get(object)!.values(), (timer) => timer.save(now)) : undefined,
      restoreTimers,
    ),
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
