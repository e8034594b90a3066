import { HandoverError } from "../../../common/error.ts";
import type { TimerOptions } from "../../api/timers.ts";

/** When a timer ticks. */
export interface Schedule {
  /** 0 for a timer that ticks once. */
  readonly everyMs: number;
  readonly rule: "skip" | "catch-up" | "delay" | "fixed-delay";
  readonly catchUpMax: number;
  readonly stopOnError: boolean;
}

const optionNames = new Set(["afterMs", "everyMs", "mode", "overrun", "catchUpMax", "onError", "key", "payload"]);

/** Throws InvalidArgument, which names the timer and the option. */
export function scheduleOf(name: string, options: TimerOptions): Schedule {
  const check = (holds: boolean, rule: string): void => {
    if (!holds) throw new HandoverError("InvalidArgument", `the timer ${JSON.stringify(name)}: ${rule}`);
  };
  check(typeof options === "object" && options !== null, "its options must be an object, such as { afterMs: 1000 }");
  for (const option in options) if (!optionNames.has(option)) check(false, `\`${option}\` is not an option`);
  const { afterMs, onError = "continue", key = "" } = options;
  check(typeof key === "string", "`key` must be a string");
  check(afterMs === undefined || (Number.isFinite(afterMs) && afterMs >= 0), "`afterMs` must be a number from 0 up");
  check(onError === "continue" || onError === "stop", "`onError` must be continue or stop");
  const stopOnError = onError === "stop";
  if (options.everyMs === undefined) {
    check(afterMs !== undefined, "it needs `afterMs` or `everyMs`");
    return { everyMs: 0, rule: "delay", catchUpMax: 0, stopOnError };
  }
  const { everyMs, mode = "fixed-rate", overrun = "skip", catchUpMax = 5 } = options;
  check(Number.isFinite(everyMs) && everyMs >= 1, "`everyMs` must be a number from 1 up");
  check(mode === "fixed-rate" || mode === "fixed-delay", "`mode` must be fixed-rate or fixed-delay");
  check(
    overrun === "skip" || overrun === "catch-up" || overrun === "delay",
    "`overrun` must be skip, catch-up or delay",
  );
  check(mode === "fixed-rate" || options.overrun === undefined, "a fixed-delay timer has no `overrun`");
  check(Number.isInteger(catchUpMax) && catchUpMax >= 0, "`catchUpMax` must be a whole number");
  return { everyMs, rule: mode === "fixed-delay" ? mode : overrun, catchUpMax, stopOnError };
}

/** How many ticks to drop before one that starts `lateMs` after it was due. */
export function ticksToSkip({ everyMs, rule, catchUpMax }: Schedule, lateMs: number): number {
  if (rule === "delay" || rule === "fixed-delay") return 0;
  return Math.max(0, Math.floor(lateMs / everyMs) - (rule === "catch-up" ? catchUpMax : 0));
}

/** When the next tick is due, given when this one was due, began and ended. */
export function nextDue({ everyMs, rule }: Schedule, dueAt: number, startedAt: number, endedAt: number): number {
  if (rule === "fixed-delay") return endedAt + everyMs;
  return rule === "delay" && startedAt - dueAt >= everyMs ? startedAt + everyMs : dueAt + everyMs;
}
