import type { Runtime } from "./runtime.ts";

/** Counts what only the app can see, for its sidecar's metrics. */
export class Vitals {
  turns: number = 0;
  #ticks = 0;
  #skippedTicks = 0;
  #tickLagMs = 0;

  countTick(lagMs: number, skipped: number): void {
    this.#ticks++;
    this.#skippedTicks += skipped;
    if (lagMs > this.#tickLagMs) this.#tickLagMs = lagMs;
  }

  /** Goes along with the answer to each Lease, so it needs no timer and no write of its own. */
  report({ link, clock, residents, catalogue }: Runtime): void {
    if (catalogue.types.size === 0) return;
    const now = clock.now();
    let oldest = now;
    for (const { changed, changedAt } of residents.all()) if (changed && changedAt < oldest) oldest = changedAt;
    const value = {
      turns: asUint32(this.turns),
      ticks: asUint32(this.#ticks),
      skippedTicks: asUint32(this.#skippedTicks),
      tickLagMs: asUint32(this.#tickLagMs),
      uncapturedMs: asUint32(now - oldest),
    };
    link.send({ case: "vitals", value });
    this.turns = this.#ticks = this.#skippedTicks = this.#tickLagMs = 0;
  }
}

function asUint32(value: number): number {
  return Math.min(Math.round(value), 2 ** 32 - 1);
}
