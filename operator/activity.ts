import { Counter, exponentialBuckets, Histogram, type Registry } from "@prometheus-io/client";
import { moveCauses } from "../common/activity.ts";
import type { CollectResponse } from "../proto/gen/handover/admin/v1/admin_pb.ts";

/** How long a fleet's series stay after its last pod has gone. */
const keptMs = 3_600_000;

/** What each fleet's sidecars have done. A drained pod is gone before Prometheus comes by, so the operator does the counting. */
export class Activity {
  readonly #moved: Counter<"fleet" | "cause">;
  readonly #others: Readonly<Record<"failed" | "parked" | "recovered", Counter<"fleet">>>;
  readonly #pauses: Histogram<"fleet">;
  readonly #drains: Histogram<"fleet">;
  readonly #seenAtMs = new Map<string, number>();

  constructor(registry: Registry) {
    const named = (
      name: string,
      help: string,
    ): { name: string; help: string; labelNames: "fleet"[]; registers: Registry[] } => ({
      name: `handover_operator_${name}`,
      help,
      labelNames: ["fleet"],
      registers: [registry],
    });
    this.#moved = new Counter({
      ...named("moved_units_total", "Units that have moved."),
      labelNames: ["fleet", "cause"],
    });
    this.#others = {
      failed: new Counter(named("failed_moves_total", "Units that stopped for a move, and then stayed.")),
      parked: new Counter(named("parked_units_total", "Units that have been put into the store.")),
      recovered: new Counter(named("recovered_units_total", "Units that have come back after a crash.")),
    };
    const buckets = (least: number): number[] => exponentialBuckets(least, 2, 15);
    this.#pauses = new Histogram({
      ...named("move_pause_seconds", "The longest pause of each wave."),
      buckets: buckets(0.001),
    });
    this.#drains = new Histogram({
      ...named("drain_seconds", "How long each drain of a host took."),
      buckets: buckets(0.02),
    });
  }

  /** Starts these fleets' series at zero, since a series that first appears at 100 shows no increase. */
  expect(fleets: Iterable<string>, nowMs: number): void {
    for (const fleet of fleets) {
      if (!this.#seenAtMs.has(fleet)) this.#begin(fleet);
      this.#seenAtMs.set(fleet, nowMs);
    }
    for (const [fleet, atMs] of this.#seenAtMs) if (nowMs - atMs > keptMs) this.#forget(fleet);
  }

  add(fleet: string, activity: CollectResponse): void {
    this.expect([fleet], Date.now());
    for (const cause of moveCauses) this.#moved.inc({ fleet, cause }, activity.moved[cause] ?? 0);
    for (const name of ["failed", "parked", "recovered"] as const) this.#others[name].inc({ fleet }, activity[name]);
    for (const pauseMs of activity.pausesMs) this.#pauses.observe({ fleet }, pauseMs / 1_000);
    for (const drainMs of activity.drainsMs) this.#drains.observe({ fleet }, drainMs / 1_000);
  }

  #begin(fleet: string): void {
    for (const cause of moveCauses) this.#moved.inc({ fleet, cause }, 0);
    for (const counter of Object.values(this.#others)) counter.inc({ fleet }, 0);
    for (const histogram of [this.#pauses, this.#drains]) histogram.zero({ fleet });
  }

  #forget(fleet: string): void {
    this.#seenAtMs.delete(fleet);
    for (const cause of moveCauses) this.#moved.remove({ fleet, cause });
    for (const metric of [...Object.values(this.#others), this.#pauses, this.#drains]) metric.remove({ fleet });
  }
}
