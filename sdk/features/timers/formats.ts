import { bytes, flag, list, number, oneOf, record, type Schema, text, timeAgo, timeAhead } from "../../core/schema.ts";
import type { Schedule } from "./schedule.ts";

export interface SavedTimer {
  readonly name: string;
  readonly key: string;
  readonly schedule: Schedule;
  readonly payload: Buffer;
  readonly index: number;
  readonly dueAt: number;
  readonly setAt: number;
  readonly tickedAt: number;
}

const schedule = record<Schedule>({
  everyMs: ["everyMs", number],
  rule: ["rule", oneOf("skip", "catch-up", "delay", "fixed-delay")],
  catchUpMax: ["catchUpMax", number],
  stopOnError: ["stopOnError", flag],
});

export const timerSchema: Schema<SavedTimer> = record({
  name: ["name", text],
  key: ["key", text],
  schedule: ["schedule", schedule],
  payload: ["payload", bytes],
  index: ["index", number],
  dueAt: ["dueIn", timeAhead],
  setAt: ["setAgo", timeAgo],
  tickedAt: ["tickedAgo", timeAgo],
});

/** The part `timers`, with each timer still in its written form. */
export const writtenTimersSchema: Schema<unknown[]> = list({ write: (timer) => timer, read: (timer) => timer });
