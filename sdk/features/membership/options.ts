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

/** Who may join a type of Spot. */
export interface Seating {
  readonly maxMembers: number;
  /** Undefined if any type of Actor may. */
  readonly memberTypes: () => ReadonlySet<string> | undefined;
}

interface SeatingOptions {
  readonly members?: readonly unknown[] | (() => readonly unknown[]);
  readonly maxMembers?: number;
}

const spotOptions = ["members", "maxMembers", "onJoin", "onJoined", "onLeave"];
const optionsByMode: Record<ObjectMode, readonly string[]> = {
  Actor: ["onJoined", "onJoinFailed", "onLeft"],
  Instance: [],
  PerActor: spotOptions,
  SpotWide: spotOptions,
};

export const seating: TypeOptions<Seating> = new TypeOptions(
  (mode) => optionsByMode[mode],
  ({ members, maxMembers }: SeatingOptions, check: Check) => {
    check(isCount(maxMembers ?? 1), "`maxMembers` must be a whole number above 0");
    // A function is not called before the app starts, since its modules may import each other.
    const isLazy = typeof members === "function";
    let types = isLazy ? undefined : actorTypes(check, members);
    return {
      maxMembers: maxMembers ?? Infinity,
      memberTypes: () => (isLazy ? (types ??= actorTypes(check, members())) : types),
    };
  },
);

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
