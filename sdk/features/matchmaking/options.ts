import { messageOf } from "../../../common/error.ts";
import { limits } from "../../../common/limits.ts";
import type { ClientDoors, ListingValue, MatchmakingOptions } from "../../api/matchmaking.ts";
import type { Gate } from "../../api/sessions.ts";
import { type Blueprint, type Check, checker, TypeOptions } from "../../core/blueprint.ts";
import { factNames, isListingValue, isRecord, listingValueRule, quoted } from "../../link/rooms/query.ts";
import { isGate } from "../sessions/access.ts";

/** What a type of room says about matchmaking, checked and with its defaults filled in. */
export interface RoomOptions {
  /** Undefined for a type that is not listed. */
  readonly listing: ((state: unknown) => unknown) | undefined;
  readonly hidden: ((state: unknown) => unknown) | undefined;
  /** Undefined for a room that stays when it is empty. */
  readonly closesAfterMs: number | undefined;
  readonly doors: ClientDoors<Gate, Gate>;
}

type Given = MatchmakingOptions<unknown, unknown> & { readonly client?: ClientDoors<Gate, Gate> };

const fieldName = /^[A-Za-z]\w{0,31}$/;
const knownFields = new WeakMap<Blueprint, readonly string[]>();

export const roomOptions: TypeOptions<RoomOptions> = new TypeOptions(
  (mode) => (mode === "SpotWide" || mode === "PerActor" ? ["listing", "hidden", "closeWhenEmpty"] : []),
  ({ listing, hidden, closeWhenEmpty = false, client }: Given, check: Check, blueprint): RoomOptions => {
    for (const [name, option] of Object.entries({ listing, hidden }))
      check(option === undefined || typeof option === "function", `\`${name}\` must be a function of the state`);
    const afterMs = typeof closeWhenEmpty === "boolean" ? 0 : closeWhenEmpty?.afterMs;
    check(Number.isFinite(afterMs) && afterMs >= 0, "`closeWhenEmpty` must be true, or { afterMs } from 0 up");

    const { list = false, join, create, keepsSeats = false } = (blueprint.takesMembers && client) || {};
    for (const [name, option] of Object.entries({ list, keepsSeats }))
      check(typeof option === "boolean", `\`client.${name}\` must be true or false`);
    for (const [name, gate] of Object.entries({ join, create }))
      check(gate === undefined || isGate(gate), `\`client.${name}\` must be a Standard Schema validator, or true`);
    check(!create || !!join, "`client.create` needs `client.join`, since a client joins the room that it makes");
    check(
      !create || !!closeWhenEmpty,
      "`client.create` needs `closeWhenEmpty`, or clients could leave rooms without end",
    );
    return {
      listing: listing ?? (list || create ? () => ({}) : undefined),
      hidden,
      closesAfterMs: closeWhenEmpty ? afterMs : undefined,
      doors: { list, join, create, keepsSeats },
    };
  },
);

/** The fields of a type's listing, which are those for its first state. Throws InvalidDefinition. */
export function fieldsOf(blueprint: Blueprint): readonly string[] {
  const known = knownFields.get(blueprint);
  if (known !== undefined) return known;
  const check: Check = checker(`the type "${blueprint.type}"`);
  let fields: string[];
  try {
    fields = Object.keys(readListing(blueprint, blueprint.firstState(), undefined));
  } catch (caught) {
    check(false, `\`listing\` has to work on the first state, which tells its fields: ${messageOf(caught)}`);
  }
  check(fields.length <= limits.listingFields, `a listing has at most ${limits.listingFields} fields`);
  for (const field of fields) {
    check(!(factNames as string[]).includes(field), `every listed room has "${field}", so \`listing\` must not`);
    check(
      fieldName.test(field) && !(field in Object.prototype),
      `${quoted(field)} cannot name a field of a listing; use a letter and up to 31 letters, digits or underscores`,
    );
  }
  knownFields.set(blueprint, fields);
  return fields;
}

/** Throws for a listing that has other fields than `fields`, or a value that cannot be listed. */
export function readListing(
  blueprint: Blueprint,
  state: unknown,
  fields: readonly string[] | undefined,
): Record<string, ListingValue> {
  const { listing = () => ({}) } = roomOptions.of(blueprint);
  const given = listing(state);
  if (!isRecord(given)) throw new Error("`listing` must return a plain object");
  const stray = fields && Object.keys(given).find((field) => !fields.includes(field));
  if (stray !== undefined)
    throw new Error(
      `\`listing\` has the field ${quoted(stray)}, which it lacks for the first state; give it null there`,
    );
  return Object.fromEntries(
    (fields ?? Object.keys(given)).map((field) => {
      const value = given[field] ?? null;
      if (isListingValue(value)) return [field, value];
      throw new Error(`the field ${quoted(field)} of \`listing\` must be ${listingValueRule}`);
    }),
  );
}
