import { isTypeName, typeNameRule } from "../../../common/key.ts";
import type { Self } from "../../api/self.ts";
import { type Blueprint, isDefinition } from "../../core/blueprint.ts";
import type { CallSource } from "../../core/call-source.ts";
import { blueprintOf } from "../../core/definitions.ts";
import type { TurnSelf } from "../../core/object.ts";
import { decodeAs } from "../../core/schema.ts";
import { requireLive, sdkFailure } from "../../core/sdk-failure.ts";
import { checkedMs, checkOptions, nestPayload } from "../../link/payload.ts";
import { notListed } from "../../link/rooms/finder.ts";
import { type ListOptions, listRooms } from "../../link/rooms/list.ts";
import { checkFields, invalid, type Query, readQuery, type Row, unmetClause, valueIn } from "../../link/rooms/query.ts";
import { applicationSchema, type Match, suitsSchema, type Wish } from "../membership/formats.ts";
import { isPresent, rosterOf } from "../membership/roster.ts";
import { approve, takenSeats } from "../membership/seats.ts";
import { addWish } from "../membership/wishes.ts";
import { isHidden, isOfListedType, noteAnswer, rowOf } from "./listing.ts";
import { fieldsOf, roomOptions } from "./options.ts";

// `joinOrCreate` and `listRooms`, and a room's answer to an Actor that was matched with it.

export interface Wanted {
  readonly where?: unknown;
  readonly orderBy?: unknown;
  readonly args?: unknown;
  readonly request?: unknown;
  readonly timeoutMs?: number;
}

/** A type's name, and the fields of its listing if its definition is at hand. */
function listedType({ catalogue }: CallSource, given: Blueprint | string): [type: string, fields?: readonly string[]] {
  const type = isDefinition(given) ? given.type : given;
  if (!isTypeName(type)) throw invalid(`a type's name is ${typeNameRule}`);
  const blueprint = blueprintOf(given) ?? catalogue.types.get(type);
  if (blueprint === undefined) return [type];
  if (roomOptions.of(blueprint).listing === undefined) throw notListed(type);
  return [type, fieldsOf(blueprint)];
}

export async function listRoomsFor(
  caller: CallSource,
  of: Blueprint | string,
  options?: ListOptions,
): Promise<readonly Row[]> {
  caller.originFor("", false);
  const [type, fields] = listedType(caller, of);
  return listRooms(caller.uplink, type, options, fields);
}

/** `asked` is for a join that a client has asked for. */
export function wishToMatch(
  self: TurnSelf,
  of: Blueprint | string,
  wanted: Wanted = {},
  asked?: { readonly asker: string; readonly mayCreate: boolean },
): void {
  checkOptions("joinOrCreate", wanted, ["where", "orderBy", "args", "request", "timeoutMs"]);
  const [type, fields] = listedType(self, of);
  const query = readQuery(wanted);
  if (fields !== undefined) checkFields(query, type, fields);
  const { codec } = self.spot(of, "");
  const args = asked?.mayCreate === false ? undefined : nestPayload(codec, wanted.args, "args");
  const match: Match = { query: JSON.stringify(query), isChecked: fields !== undefined, args, avoid: [] };
  const wish: Wish = {
    id: self.uplink.newId(),
    spot: `${type}/`,
    generation: 0,
    request: nestPayload(codec, wanted.request, "request"),
    deadline: self.uplink.clock.now() + checkedMs("timeoutMs", wanted.timeoutMs),
    failures: 0,
    match,
    asker: asked?.asker,
  };
  addWish(self, wish);
}

/** `$match`: an `$approve` that holds only if the room is still what the index took it for. */
export async function approveMatch(self: TurnSelf, payload: Uint8Array): Promise<unknown> {
  const { object: spot } = self;
  const { member, joinId, query, creation } = decodeAs(applicationSchema, payload);
  requireLive(spot);
  try {
    const { seats, closing } = rosterOf(spot);
    if (!closing && seats.get(member)?.approved?.joinId !== joinId) vet(self, query!, creation !== undefined);
    return await approve(self, payload);
  } finally {
    noteAnswer(spot, member);
  }
}

function vet(self: TurnSelf, query: string, isFounder: boolean): void {
  const { object: spot } = self;
  // In a roll, a new room can start in a release that does not list it, and so has no fields to check.
  if (isFounder && !isOfListedType(spot)) return;
  const taken = takenSeats(spot);
  const row = { ...rowOf(spot), members: taken };
  const [field] = unmetClause(row, (JSON.parse(query) as Query).where) ?? (row.locked ? ["locked"] : []);
  if (field === undefined && (isFounder || !isHidden(spot))) return;
  if (field === undefined || !isFounder || taken > 0) throw sdkFailure("SpotLocked", spot, "no longer suits the join");
  // The next room would be no different, so the join ends here, and leaves no room behind.
  (self as unknown as Self).destroy();
  const why = `was made for a join that it does not suit, since its ${field} is ${JSON.stringify(valueIn(row, field))}`;
  throw sdkFailure("InvalidArgument", spot, `${why}; give \`args\` from which \`onCreate\` makes a room that does`);
}

/** `$suits`: whether a member's own room meets its filter. A room that has begun its game may be locked or hidden. */
export function suits({ object: spot }: TurnSelf, payload: Uint8Array): boolean {
  requireLive(spot);
  const { member, query } = decodeAs(suitsSchema, payload);
  const where = (JSON.parse(query) as Query).where.filter(([field]) => field !== "members" && field !== "locked");
  return isPresent(spot, member) && !rosterOf(spot).closing && unmetClause(rowOf(spot), where) === undefined;
}
