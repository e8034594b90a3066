import type { Durability, Policy } from "../../sdk/api/definition.ts";
import type { ObjectOptions } from "../../sdk/api/options.ts";
import { preserveStateWith } from "../../sdk/index.ts";
import type { Dice } from "../dice.ts";
import type { Oracle } from "../oracle.ts";

/** How the state of one type travels in one run. */
export interface Carriage {
  readonly policy: "preserve" | "adapter" | "pinned";
  /** The app version v2 has another shape of state than v1, and converts in both directions. */
  readonly migrates: boolean;
  readonly durability?: Durability;
}

export const plainCarriage: Carriage = { policy: "preserve", migrates: false };

export function drawCarriage(dice: Dice, mayBePeriodic: boolean): Carriage {
  const policy = dice.chance(0.015) ? "pinned" : dice.chance(0.2) ? "adapter" : "preserve";
  const confirming = dice.pick([undefined, undefined, "confirmed", "real-time"] as const);
  const durability = mayBePeriodic && dice.chance(0.6) ? "periodic" : confirming;
  return { policy, migrates: dice.chance(0.25), durability };
}

/** A class that the codec is told of. */
class Badge {
  stateVersion: number;

  constructor(stateVersion: number) {
    this.stateVersion = stateVersion;
  }
}

/** A class that the codec refuses, so that only an adapter can carry it. */
class Seal extends Badge {}

/** The part of a state that shows how it has travelled. */
export interface Carried {
  badge: Badge;
}

type Saved<State> = readonly [stateVersion: number, rest: Omit<State, "badge">];

type CarriageOptions<State> = Pick<
  ObjectOptions<never, string, State, never, never, never, never, never, Policy<State>, typeof Badge>,
  "policy" | "durability" | "classes" | "stateVersion" | "migrate"
>;

export interface Carrier<State> {
  readonly options: CarriageOptions<State>;
  newBadge(): Badge;
  /** Whether the state is in the form that this host's code expects. */
  isInForm(state: Carried): boolean;
}

/** Any game's type can be carried in any way, so that adapters and migrations meet joins, parking and crashes. */
export function carrier<State extends Carried>(
  { policy, migrates, durability }: Carriage,
  appVersion: string,
  oracle: Oracle,
): Carrier<State> {
  const stateVersion = migrates && appVersion === "v2" ? 2 : 1;
  const Kind = policy === "adapter" ? Seal : Badge;
  const capture = ({ badge, ...rest }: State): Saved<State> => [badge.stateVersion, rest];
  const restore = ([version, rest]: Saved<State>): State => {
    oracle.count("restored by an adapter");
    return { ...rest, badge: new Seal(version) } as State;
  };
  // It changes its argument, which is right for `to` only if that is given a copy.
  const convert = (state: State, from: number, to: number): State => {
    if (state.badge.stateVersion !== from) oracle.fail(10, `a migration from version ${from} got another version`);
    oracle.count(`migrated to version ${to}`);
    state.badge.stateVersion = to;
    return state;
  };
  const options: CarriageOptions<State> = {
    policy: policy === "adapter" ? preserveStateWith({ capture, restore }) : policy,
    durability,
    classes: [Badge],
    stateVersion,
    migrate:
      stateVersion === 1
        ? undefined
        : {
            from: { 1: (saved: never) => convert(policy === "adapter" ? restore(saved) : saved, 1, 2) },
            to: { 1: (state) => (policy === "adapter" ? capture(convert(state, 2, 1)) : convert(state, 2, 1)) },
          },
  };
  return {
    options,
    newBadge: () => new Kind(stateVersion),
    isInForm: ({ badge }) => badge.constructor === Kind && badge.stateVersion === stateVersion,
  };
}
