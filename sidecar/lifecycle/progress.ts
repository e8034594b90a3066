import { createRelocateResponse } from "../../proto/gen/handover/admin/v1/admin_format.ts";
import { Outcome, type RelocateResponse } from "../../proto/gen/handover/admin/v1/admin_pb.ts";
import type { Problem } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { Unit } from "../units/unit.ts";

export interface Obstacle {
  readonly reason: string;
  readonly detail: string;
}

/** The figures of one relocation. */
export class Progress {
  parked = 0;
  /** By the type of their root, the objects that the relocation has parked at a safe point. */
  readonly parkedKeys = new Map<string, Set<string>>();
  /** What the relocation waits for at the moment. */
  waitingFor: Obstacle | undefined;
  unwakeable: Problem | undefined;
  private moved = 0;
  /** How many units paused for each time. The times are rounded, so that a report stays cheap in a large drain. */
  private readonly pauses = new Map<number, number>();
  private readonly targets = new Map<string, number>();
  private readonly startedAtMs: number;

  constructor(startedAtMs: number) {
    this.startedAtMs = startedAtMs;
  }

  noteParking(unit: Unit): void {
    const { name } = unit.root.type;
    const keys = this.parkedKeys.get(name) ?? new Set();
    for (const { key } of unit.objects()) keys.add(key);
    this.parkedKeys.set(name, keys);
  }

  countMove(target: string, pauseMs: number): void {
    const roundedMs = Math.ceil(10 * pauseMs) / 10;
    this.moved++;
    this.pauses.set(roundedMs, (this.pauses.get(roundedMs) ?? 0) + 1);
    this.targets.set(target, (this.targets.get(target) ?? 0) + 1);
  }

  report(nowMs: number, remaining: number, outcome: Outcome, obstacle: Obstacle | undefined): RelocateResponse {
    const pauses = [...this.pauses].sort(([a], [b]) => a - b);
    const percentile = (fraction: number): number => {
      let left = Math.ceil(fraction * this.moved);
      return pauses.find(([, count]) => (left -= count) <= 0)?.[0] ?? 0;
    };
    return createRelocateResponse({
      outcome,
      reason: obstacle?.reason,
      detail: obstacle?.detail,
      moved: this.moved,
      parked: this.parked,
      remaining,
      elapsedMs: nowMs - this.startedAtMs,
      pauseP50Ms: percentile(0.5),
      pauseP99Ms: percentile(0.99),
      pauseMaxMs: percentile(1),
      unwakeable: this.unwakeable,
      targets: Object.fromEntries(this.targets),
    });
  }
}

export function blocked({ reason, detail }: Obstacle, remaining: number): RelocateResponse {
  return createRelocateResponse({ outcome: Outcome.BLOCKED, reason, detail, remaining });
}

const unitsNamed = 3;

/** Names a few of the units for an obstacle's detail, so that a person knows where to look. */
export function namesOf(units: readonly Unit[]): string {
  const names = units.slice(0, unitsNamed).map(({ root }) => root.key);
  const more = units.length > unitsNamed ? ` and ${units.length - unitsNamed} more` : "";
  return names.join(", ") + more || "objects that were starting or ending";
}
