import { typeOfKey } from "../../../common/key.ts";
import type { LiveObject, TurnSelf } from "../../core/object.ts";
import { decodeAs } from "../../core/schema.ts";
import { decodeFor, requireLive, sdkFailure } from "../../core/sdk-failure.ts";
import { addressOf, nestPayload } from "../../link/payload.ts";
import {
  applicationSchema,
  approvalSchema,
  releaseSchema,
  reservationSchema,
  type Retry,
  type Seat,
} from "./formats.ts";
import { isLocked, seating, seatLimitOf } from "./options.ts";
import { type Roster, rosterOf, rosters } from "./roster.ts";

// The places that a Spot keeps for Actors that are not members yet.

/** A seat outlasts its join's deadline by this much, since a join that has begun to move is not called back. */
const seatMarginMs = 5_000;

/** Members and kept seats. */
export function takenSeats(spot: LiveObject): number {
  const { members, seats } = rosterOf(spot);
  const now = spot.uplink.clock.now();
  let taken = members.size;
  for (const [member, seat] of seats) {
    if (seat.expiresAt <= now) seats.delete(member);
    else if (!members.has(member)) taken++;
  }
  return taken;
}

export function freeSeats(spot: LiveObject): number {
  return Math.max(0, seatLimitOf(spot) - takenSeats(spot));
}

/** When a kept seat next comes free by itself, or Infinity. */
export function nextSeatExpiry(spot: LiveObject): number {
  const now = spot.uplink.clock.now();
  let next = Infinity;
  for (const { expiresAt } of rosters.get(spot)?.seats.values() ?? [])
    if (expiresAt > now) next = Math.min(next, expiresAt);
  return next;
}

/** Time stands still in the store, so a seat that was parked would be kept long past its end. */
export function keepsSeat(spot: LiveObject): boolean {
  return nextSeatExpiry(spot) < Infinity;
}

/** Set if the seat's join was made with `orCreate`. */
export function retryOf(spot: LiveObject, seat: Seat | undefined): Retry | undefined {
  if (seat?.approved?.creation === undefined) return undefined;
  const { request, creation } = seat.approved;
  return { request, creation, remainingMs: seat.expiresAt - seatMarginMs - spot.uplink.clock.now() };
}

/** Throws unless all of `party` may have a seat. */
function admit(spot: LiveObject, party: readonly string[]): Roster {
  const { blueprint, services, uplink } = spot;
  if (!blueprint.takesMembers) throw sdkFailure("WrongType", spot, "is an Instance Spot, and takes no members");
  requireLive(spot);
  const { memberTypes } = seating.of(blueprint);
  const roster = rosterOf(spot);
  if (roster.closing) throw sdkFailure("SpotClosing", spot, "is being destroyed");
  for (const type of party.map(typeOfKey)) {
    const isWelcome = services.catalogue.types.get(type)?.kind === "actor" && memberTypes()?.has(type) !== false;
    if (!isWelcome) throw sdkFailure("WrongType", spot, `takes no members of the type "${type}"`);
  }
  const now = uplink.clock.now();
  const hasSeat = (member: string): boolean =>
    roster.members.has(member) || (roster.seats.get(member)?.expiresAt ?? -Infinity) > now;
  if (!party.every(hasSeat) && isLocked(spot)) throw sdkFailure("SpotLocked", spot, "is locked");
  const maxMembers = seatLimitOf(spot);
  // Counting takes a look at every seat, so far from the limit only the oldest are cleared away.
  if (roster.members.size + roster.seats.size + party.length <= maxMembers) {
    for (const [member, seat] of roster.seats) {
      if (seat.expiresAt > now) break;
      roster.seats.delete(member);
    }
    return roster;
  }
  const free = freeSeats(spot);
  const needed = new Set(party.filter((member) => !roster.seats.has(member) && !roster.members.has(member))).size;
  if (needed > free) throw sdkFailure("SpotFull", spot, `has ${free} of its ${maxMembers} seats free`);
  return roster;
}

/** `$approve`. A repeat of the same join gets the same answer, and the app is not asked again. */
export async function approve(self: TurnSelf, payload: Uint8Array): Promise<unknown> {
  const { object: spot, uplink } = self;
  const { member, joinId, request, creation, remainingMs } = decodeAs(applicationSchema, payload);
  const { joinIds, spentJoins } = rosters.get(spot) ?? {};
  // An Actor that moves asks again, and its first request can come after it has landed. Nobody would take that seat.
  if (joinIds?.get(member) === joinId || spentJoins?.includes(joinId))
    throw sdkFailure("Aborted", spot, "has had this join");
  const { seats } = admit(spot, [member]);
  let approved = seats.get(member)?.approved;
  if (approved?.joinId !== joinId) {
    const reply = await spot.blueprint.hooks["onJoin"]?.(self, addressOf(member), decodeFor(spot, request));
    // `return password === secret` must not let everybody in.
    if (reply === false) throw sdkFailure("Refused", spot, "refused the join");
    approved = { joinId, request, creation, reply: nestPayload(spot.blueprint.codec, reply, "reply") };
  }
  seats.set(member, { expiresAt: uplink.clock.now() + remainingMs + seatMarginMs, approved });
  return approvalSchema.write({ generation: spot.generation, reply: approved.reply }, 0);
}

/** `$reserve`. */
export function reserve({ object: spot, uplink }: TurnSelf, payload: Uint8Array): void {
  const { members, holdMs } = decodeAs(reservationSchema, payload);
  const roster = admit(spot, members);
  for (const member of members.filter((each) => !roster.members.has(each))) {
    const seat = roster.seats.get(member);
    roster.seats.set(member, {
      ...seat,
      expiresAt: Math.max(seat?.expiresAt ?? -Infinity, uplink.clock.now() + holdMs),
    });
  }
}

/** `$release`. */
export function releaseSeat({ object: spot }: TurnSelf, payload: Uint8Array): void {
  const { member, joinId } = decodeAs(releaseSchema, payload);
  const seats = rosters.get(spot)?.seats;
  if (seats?.get(member)?.approved?.joinId === joinId) seats.delete(member);
}
