import type { Efforts as ReportedEfforts } from "../../proto/gen/handover/app/v1/app_pb.ts";
import type { Unit } from "./unit.ts";

/** What a unit's turns have cost of late, and the part of that which ended in errors. An idle object's load is 1. */
interface Effort {
  effort: number;
  errors: number;
}

const idle: Readonly<Effort> = { effort: 0, errors: 0 };
/** With this, a room at 30 Hz outweighs a hundred idle Actors. */
const loadPerTurnASecond = 5;
/** A turn's weight falls to about a third in this many rounds. */
const memoryRounds = 3;
const negligible = 0.02;

/** The measured load of the units that have had turns. Most units have not, and cost nothing here. */
export class Efforts {
  private readonly active = new Map<Unit, Effort>();
  private readonly placedAtMs = new WeakMap<Unit, number>();

  of(unit: Unit): Readonly<Effort> {
    return this.active.get(unit) ?? idle;
  }

  total(): number {
    let total = 0;
    for (const [unit, { effort }] of this.active) {
      if (unit.isGone) this.active.delete(unit);
      else total += effort;
    }
    return total;
  }

  onReported(
    { periodMs, units, costs, errors }: ReportedEfforts,
    roundMs: number,
    inSlot: (slot: number) => Unit | undefined,
  ): void {
    if (!(periodMs > 0)) return;
    const kept = Math.exp(-periodMs / (memoryRounds * roundMs));
    for (const [unit, each] of this.active) {
      each.effort *= kept;
      each.errors *= kept;
      if (each.effort < negligible) this.active.delete(unit);
    }
    const weight = ((1 - kept) * loadPerTurnASecond * 1_000) / periodMs;
    units.forEach((slot, index) => {
      const unit = inSlot(slot);
      if (unit === undefined) return;
      const each = this.active.get(unit) ?? { ...idle };
      each.effort += weight * (costs[index] ?? 0);
      each.errors += weight * (errors[index] ?? 0);
      this.active.set(unit, each);
    });
  }

  /** `placedAtMs` is set if a person or the rebalancing has chosen this host for the unit. */
  onArrived(unit: Unit, effort: number, placedAtMs: number | undefined): void {
    if (effort >= negligible) this.active.set(unit, { effort, errors: 0 });
    if (placedAtMs !== undefined) this.placedAtMs.set(unit, placedAtMs);
  }

  wasPlacedSince(unit: Unit, sinceMs: number): boolean {
    return (this.placedAtMs.get(unit) ?? -Infinity) > sinceMs;
  }
}
