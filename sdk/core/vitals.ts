import type { MessageInitShape } from "@bufbuild/protobuf";
import type { VitalsSchema } from "../../proto/gen/handover/app/v1/app_pb.ts";

/** Counts what only the app can see, for its sidecar's metrics. */
export class Vitals {
  turns: number = 0;
  undelivered: number = 0;
  strayErrors: number = 0;
  timedOutTurns: number = 0;
  /** The turns and the background work that are under way. */
  working: number = 0;
  #ticks = 0;
  #skippedTicks = 0;
  #tickLagMs = 0;

  countTick(lagMs: number, skipped: number): void {
    this.#ticks++;
    this.#skippedTicks += skipped;
    if (lagMs > this.#tickLagMs) this.#tickLagMs = lagMs;
  }

  /** The figures since the last report. A report goes with the answer to each Lease, so it needs no timer of its own. */
  report(
    objects: Iterable<{ changed: boolean; changedAt: number }>,
    now: number,
  ): MessageInitShape<typeof VitalsSchema> {
    let oldest = now;
    for (const { changed, changedAt } of objects) if (changed && changedAt < oldest) oldest = changedAt;
    const value = {
      turns: asUint32(this.turns),
      undelivered: asUint32(this.undelivered),
      strayErrors: asUint32(this.strayErrors),
      timedOutTurns: asUint32(this.timedOutTurns),
      ticks: asUint32(this.#ticks),
      skippedTicks: asUint32(this.#skippedTicks),
      tickLagMs: asUint32(this.#tickLagMs),
      uncapturedMs: asUint32(now - oldest),
    };
    this.strayErrors = this.timedOutTurns = 0;
    this.turns = this.undelivered = this.#ticks = this.#skippedTicks = this.#tickLagMs = 0;
    return value;
  }
}

function asUint32(value: number): number {
  return Math.min(Math.round(value), 2 ** 32 - 1);
}
