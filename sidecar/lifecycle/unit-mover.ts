import type { Motive } from "../../proto/gen/handover/mesh/v1/mesh_pb.ts";
import { Outcome, type RelocateResponse } from "../../proto/gen/handover/admin/v1/admin_pb.ts";
import type { Profile } from "../fleet/profile.ts";
import type { Scheduler } from "../scheduler.ts";
import type { Unit } from "../units/unit.ts";
import type { Drain, DrainPlan } from "./drain.ts";
import { Progress } from "./progress.ts";
import { awaitDrain, isPassing } from "./relocation.ts";
import type { TargetRule } from "./targets.ts";

interface Terms {
  readonly withinMs: number;
  readonly motive?: Motive;
  /** As in `DrainPlan`. */
  readonly hurries?: boolean;
  /** Whether a target that is busy or missing is waited for. */
  readonly waits?: boolean;
  /** The units that have yet to move are to stay after all. */
  readonly isOver?: () => boolean;
}

/** Moves some units while the host goes on serving. */
export type MoveUnits = (units: readonly Unit[], rule: TargetRule, terms: Terms) => Promise<RelocateResponse>;

export function unitMover(scheduler: Scheduler, profile: Profile, newDrain: (plan: DrainPlan) => Drain): MoveUnits {
  return async (units, rule, { withinMs, motive, hurries, waits = false, isOver }) => {
    const progress = new Progress(scheduler.now());
    const endMs = scheduler.now() + withinMs;
    // A host that is closing needs every unit, also one that waits for its safe point.
    const deadlineMs = (): number => (profile.isClosing || isOver?.() === true ? -Infinity : endMs);
    const drain = newDrain({
      units,
      rule: () => rule,
      waitsFor: (obstacle) => waits && isPassing(obstacle),
      parksAtSafePoint: false,
      motive,
      hurries,
      deadlineMs,
      progress,
    });
    const obstacle = await awaitDrain(scheduler, drain, deadlineMs, () => undefined);
    const remaining = units.filter(({ isGone }) => !isGone).length;
    return progress.report(scheduler.now(), remaining, obstacle ? Outcome.BLOCKED : Outcome.RELOCATED, obstacle);
  };
}
