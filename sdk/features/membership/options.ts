import { HandoverError } from "../../../common/error.ts";
import {
  type Blueprint,
  type Check,
  isCount,
  isDefinition,
  type ObjectMode,
  TypeOptions,
} from "../../core/blueprint.ts";
import type { Catalogue } from "../../core/catalogue.ts";
import type { LiveObject } from "../../core/object.ts";

/** Who may join a type of Spot. */
export interface Seating {
  readonly maxMembers: number | ((state: unknown) => number);
  readonly locked: ((state: unknown) => unknown) | undefined;
  /** Undefined if any type of Actor may. */
  readonly memberTypes: () => ReadonlySet<string> | undefined;
}

interface SeatingOptions {
  readonly members?: readonly unknown[] | (() => readonly unknown[]);
  readonly maxMembers?: Seating["maxMembers"];
  readonly locked?: Seating["locked"];
}

const spotOptions = ["members", "maxMembers", "locked", "onJoin", "onJoined", "onLeave"];
const optionsByMode: Record<ObjectMode, readonly string[]> = {
  Actor: ["onJoined", "onJoinFailed", "onLeft"],
  Instance: [],
  PerActor: spotOptions,
  SpotWide: spotOptions,
};

export const seating: TypeOptions<Seating> = new TypeOptions(
  (mode) => optionsByMode[mode],
  ({ members, maxMembers, locked }: SeatingOptions, check: Check) => {
    check(
      typeof maxMembers === "function" || isCount(maxMembers ?? 1),
      "`maxMembers` must be a whole number above 0, or a function of the state",
    );
    check(locked === undefined || typeof locked === "function", "`locked` must be a function of the state");
    // A function is not called before the app starts, since its modules may import each other.
    const isLazy = typeof members === "function";
    let types = isLazy ? undefined : actorTypes(check, members);
    return {
      maxMembers: maxMembers ?? Infinity,
      locked,
      memberTypes: () => (isLazy ? (types ??= actorTypes(check, members())) : types),
    };
  },
);

/** Infinity for a Spot with no limit. */
export function seatLimitOf({ blueprint, state }: LiveObject): number {
  const { maxMembers } = seating.of(blueprint);
  if (typeof maxMembers === "number") return maxMembers;
  const limit = maxMembers(state);
  if (limit === Infinity || limit === 0 || isCount(limit)) return limit;
  throw new Error(`\`maxMembers\` has returned ${String(limit)}, and must return a whole number from 0 up`);
}

export function isLocked({ blueprint, state }: LiveObject): boolean {
  return !!seating.of(blueprint).locked?.(state);
}

export function actorTypes(check: Check, members: unknown): Set<string> | undefined {
  if (members === undefined) return undefined;
  const isActor = (member: unknown): member is Blueprint => isDefinition(member) && member.kind === "actor";
  check(
    Array.isArray(members) && members.length > 0 && members.every(isActor),
    "`members` must be a list of what defineActor returned; where two modules import each other, write `() => [...]`",
  );
  return new Set(members.map((member) => member.type));
}

export function checkMembersAreServed({ types }: Catalogue): void {
  for (const spot of types.values()) {
    for (const member of seating.of(spot).memberTypes() ?? []) {
      if (types.get(member)?.kind === "actor") continue;
      const why = `members come to their Spot's host, so a host of "${spot.type}" must have "${member}" in \`actors\``;
      throw new HandoverError("InvalidDefinition", why);
    }
  }
}
