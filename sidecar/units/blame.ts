import type { Trace } from "../../proto/gen/handover/app/v1/app_pb.ts";
import type { Scheduler } from "../scheduler.ts";
import type { Blame } from "../store/store.ts";
import type { Residents } from "./residents.ts";

/** A crash counts against a unit that has crashed before for this long after it has started again. */
export const suspectMs = 60_000;
/** What killed a host is tried again right after the recovery, since its turn was never confirmed. */
const repeatMs = 3_000;
/** A sender that has failed several times waits up to this long before it repeats a send. */
const backoffMs = 5_000;
/** Code that has run this long without a break is stuck, or filling the heap. */
const stuckMs = 3_000;

/** Tracing costs two writes for each turn, so after a first crash it lasts only as long as a repeat of that would take. */
export function tracedMsAfter(crashes: number): number {
  return crashes === 0 ? 0 : crashes === 1 ? repeatMs : suspectMs;
}

/** Keeps what the app has said about whose code is running, and weighs it when the app has died or hung. */
export class Evidence {
  private running: { readonly trace: Trace; readonly sinceMs: number } | undefined;
  private readonly scheduler: Scheduler;
  private readonly residents: Residents;

  constructor(scheduler: Scheduler, residents: Residents) {
    this.scheduler = scheduler;
    this.residents = residents;
  }

  onTrace(trace: Trace): void {
    if (this.running?.trace.exits !== true)
      this.running = trace.running ? { trace, sinceMs: this.scheduler.now() } : undefined;
  }

  /** Any unit's code may happen to be running when its app is killed from outside, so that alone proves nothing. */
  blame(): Omit<Blame, "appVersion"> | undefined {
    const unit = this.running && this.residents.inSlot(this.running.trace.slot)?.unit;
    if (this.running === undefined || unit === undefined) return undefined;
    const { trace, sinceMs } = this.running;
    const isCertain = this.scheduler.now() - sinceMs >= stuckMs;
    const isRepeat = sinceMs < unit.stableAtMs - suspectMs + repeatMs + (trace.send === "" ? 0 : backoffMs);
    return isCertain || isRepeat || trace.exits ? { key: unit.root.key, isCertain, send: trace.send } : undefined;
  }
}
