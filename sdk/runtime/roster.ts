import { typeOfKey } from "../../common/key.ts";
import { encode } from "../../proto/format/index.ts";
import { createMembership, MembershipFormat } from "../../proto/gen/handover/app/v1/app_format.ts";
import type { LeaveReason } from "../api/self.ts";
import { plainCodec } from "../codec/index.ts";
import { closeRoomStream, openRoomStream } from "../sessions/rooms.ts";
import { forgetAudience } from "../sessions/sessions.ts";
import { hasCode, ignore } from "./calls.ts";
import type { Kick } from "./joins.ts";
import { type Arrival, requireLive } from "./lifecycle.ts";
import type { LiveObject } from "./live-object.ts";
import { decodeFor, verdict } from "./message.ts";
import { neighbourOf } from "./neighbours.ts";
import { addressOf, decodePayload, nestPayload, noBytes } from "./payload.ts";
import type { TurnSelf } from "./self.ts";
import { runHook } from "./turn.ts";

// The Spot's side of membership. The Actor's is in joins.ts.

/** A seat outlasts its join's deadline by this much, since a join that has begun to move is not called back. */
const seatMarginMs = 5_000;

/** A closing Spot tells its members again once none has left for this long, in case its word was lost. */
const kickAgainMs = 1_000;
/** When a closing Spot last told its members to go, or lost one. It does not travel, so a new host tells them again. */
const emptyingAt = new WeakMap<Roster, number>();

/** Those on a roster that are known to be out, until `onLeave` has run for each. */
const departed = new WeakMap<Roster, Set<string>>();

/** A place kept for an Actor: reserved, or approved and on its way. */
interface Seat {
  readonly expiresAt: number;
  readonly approved?: { readonly joinId: string; readonly request: Buffer; readonly reply: Buffer };
}

export interface Roster {
  /** By key, in the order of joining, each with whether it has been told to go. */
  readonly members: Map<string, boolean>;
  readonly seats: Map<string, Seat>;
  closing: boolean;
}

export interface Application {
  readonly member: string;
  readonly joinId: string;
  readonly request: Buffer;
  readonly remainingMs: number;
}

export interface Approval {
  readonly generation: number;
  readonly reply: Buffer;
}

export interface Reservation {
  readonly members: readonly string[];
  readonly holdMs: number;
}

function rosterOf(spot: LiveObject): Roster {
  return (spot.roster ??= { members: new Map(), seats: new Map(), closing: false });
}

/** Those whose clients have yet to get the Spot's last pushes count too. */
export function hasMembers({ roster, unit, blueprint, sessions }: LiveObject): boolean {
  return blueprint.takesMembers && !!(roster?.members.size || unit.members?.size || sessions?.outlets.size);
}

function markDeparted(roster: Roster, member: string): void {
  departed.set(roster, (departed.get(roster) ?? new Set<string>()).add(member));
}

/** Whether `self.members` has it. Hooks that run before a member's `onLeave` could no longer reach that member. */
export function isPresent({ roster }: LiveObject, member: string): boolean {
  return roster !== undefined && roster.members.has(member) && !departed.get(roster)?.has(member);
}

export function countPresent({ roster }: LiveObject): number {
  return roster === undefined ? 0 : roster.members.size - (departed.get(roster)?.size ?? 0);
}

export function freeSeats(spot: LiveObject): number {
  const { members, seats } = rosterOf(spot);
  const now = spot.runtime.clock.now();
  let taken = members.size;
  for (const [member, seat] of seats) {
    if (seat.expiresAt <= now) seats.delete(member);
    else if (!members.has(member)) taken++;
  }
  return Math.max(0, spot.blueprint.maxMembers - taken);
}

/** Throws unless all of `party` may have a seat. */
function admit(spot: LiveObject, party: readonly string[]): Roster {
  const { takesMembers, memberTypes, maxMembers } = spot.blueprint;
  if (!takesMembers) throw verdict("WrongType", spot, "is an Instance Spot, and takes no members");
  requireLive(spot);
  const roster = rosterOf(spot);
  if (roster.closing) throw verdict("SpotClosing", spot, "is being destroyed");
  for (const type of party.map(typeOfKey)) {
    const isWelcome = spot.runtime.catalogue.types.get(type)?.kind === "actor" && memberTypes?.has(type) !== false;
    if (!isWelcome) throw verdict("WrongType", spot, `takes no members of the type "${type}"`);
  }
  // Counting takes a look at every seat, so far from the limit only the oldest are cleared away.
  if (roster.members.size + roster.seats.size + party.length <= maxMembers) {
    const now = spot.runtime.clock.now();
    for (const [member, seat] of roster.seats) {
      if (seat.expiresAt > now) break;
      roster.seats.delete(member);
    }
    return roster;
  }
  const free = freeSeats(spot);
  const needed = new Set(party.filter((member) => !roster.seats.has(member) && !roster.members.has(member))).size;
  if (needed > free) throw verdict("SpotFull", spot, `has ${free} of its ${maxMembers} seats free`);
  return roster;
}

/** `$approve`. A repeat of the same join gets the same answer, and the app is not asked again. */
export async function approve(self: TurnSelf, payload: Uint8Array): Promise<Approval> {
  const { object: spot, runtime } = self;
  const { member, joinId, request, remainingMs } = plainCodec.decode(payload) as Application;
  const { seats } = admit(spot, [member]);
  let approved = seats.get(member)?.approved;
  if (approved?.joinId !== joinId) {
    const reply = await spot.blueprint.hooks.onJoin?.(self, addressOf(member), decodeFor(spot, request));
    // `return password === secret` must not let everybody in.
    if (reply === false) throw verdict("Refused", spot, "refused the join");
    approved = { joinId, request, reply: nestPayload(spot.blueprint.codec, reply, "reply") };
  }
  seats.set(member, { expiresAt: runtime.clock.now() + remainingMs + seatMarginMs, approved });
  return { generation: spot.generation, reply: approved.reply };
}

/** `$reserve`. */
export function reserve({ object: spot, runtime }: TurnSelf, payload: Uint8Array): void {
  const { members, holdMs } = plainCodec.decode(payload) as Reservation;
  const roster = admit(spot, members);
  for (const member of members.filter((each) => !roster.members.has(each))) {
    const seat = roster.seats.get(member);
    roster.seats.set(member, {
      ...seat,
      expiresAt: Math.max(seat?.expiresAt ?? -Infinity, runtime.clock.now() + holdMs),
    });
  }
}

/** `$release`. */
export function releaseSeat({ object: { roster } }: TurnSelf, payload: Uint8Array): void {
  const { member, joinId } = plainCodec.decode(payload) as Pick<Application, "member" | "joinId">;
  if (roster?.seats.get(member)?.approved?.joinId === joinId) roster.seats.delete(member);
}

/** `$joined`. */
export function memberJoined(self: TurnSelf, payload: Uint8Array): unknown {
  return addMember(self, MembershipFormat.decode(payload).member);
}

/** `$left`. Only a member's own SDK gives a reason. */
export function memberLeft(self: TurnSelf, bytes: Uint8Array): unknown {
  const { member, payload } = MembershipFormat.decode(bytes);
  const fromMember = self.object.blueprint.mode === "PerActor" && payload.length > 0;
  return removeMember(self, member, fromMember ? (plainCodec.decode(payload) as LeaveReason) : "left");
}

/** `$members`. It only removes: a member that the store has and this list lacks has its `$joined` on the way. */
export function membersListed(self: TurnSelf, payload: Uint8Array): Promise<void> {
  return keepOnly(self, MembershipFormat.decode(payload).members, "lost");
}

function addMember(self: TurnSelf, member: string): unknown {
  const { object: spot } = self;
  const roster = rosterOf(spot);
  if (spot.blank || roster.members.has(member)) return undefined;
  const request = roster.seats.get(member)?.approved?.request ?? noBytes;
  roster.seats.delete(member);
  roster.members.set(member, false);
  forgetAudience(spot);
  openRoomStream(spot, member);
  if (roster.closing) kick(spot, member, "closed", "");
  if (spot.blueprint.mode === "SpotWide" && !spot.unit.holds(member)) noticeDeparture(spot, member);
  return runHook(self, "onJoined", neighbourOf(self, member, false), decodePayload(spot.blueprint.codec, request));
}

export function removeMember(self: TurnSelf, member: string, reason: LeaveReason): unknown {
  const { object: spot, runtime } = self;
  const { roster } = spot;
  const wasKicked = roster?.members.get(member);
  if (roster === undefined || wasKicked === undefined) return undefined;
  roster.members.delete(member);
  departed.get(roster)?.delete(member);
  if (emptyingAt.has(roster)) emptyingAt.set(roster, runtime.clock.now());
  forgetAudience(spot);
  closeRoomStream(spot, member);
  runtime.checkpoints.markChanged(spot);
  if (roster.closing && roster.members.size === 0) self.turn.afterwards(() => spot.retireBy("$destroy"));
  return runHook(self, "onLeave", addressOf(member), reason === "left" && wasKicked ? "kicked" : reason);
}

async function keepOnly(self: TurnSelf, members: readonly string[], reason: LeaveReason): Promise<void> {
  const kept = new Set(members);
  const gone = [...rosterOf(self.object).members.keys()].filter((member) => !kept.has(member));
  for (const member of gone) await removeMember(self, member, reason);
}

async function adopt(self: TurnSelf, members: readonly string[], reason: LeaveReason): Promise<void> {
  await keepOnly(self, members, reason);
  for (const member of members) await addMember(self, member);
}

/**
 * A SpotWide Spot reads its members directly, so it hears of one that has left its unit before any other turn. The
 * `$left` that is further back in its mailbox then changes nothing.
 */
export function noticeDeparture(spot: LiveObject, member: string): void {
  if (!spot.roster?.members.has(member)) return;
  markDeparted(spot.roster, member);
  forgetAudience(spot);
  spot.unit.addChore({ object: spot, name: "onLeave", perform: (self) => removeMember(self, member, "left") });
}

/** Brings the list that came in a Spot's image up to date. */
export function reconcile(spot: LiveObject, cause: Arrival["cause"], stored: readonly string[]): void {
  const listed = [...(spot.roster?.members.keys() ?? [])];
  if (cause === "moved") {
    if (spot.blueprint.mode === "SpotWide")
      for (const member of listed) if (!spot.unit.holds(member)) noticeDeparture(spot, member);
  } else if (stored.length !== listed.length || !stored.every((member) => spot.roster?.members.has(member))) {
    const kept = new Set(stored);
    for (const member of listed) if (!kept.has(member)) markDeparted(rosterOf(spot), member);
    spot.unit.addChore({
      object: spot,
      name: "$members",
      perform: (self) => adopt(self, stored, cause === "crashed" ? "lost" : "left"),
    });
  }
  // What it had sent may have been lost with its host.
  if (spot.roster?.closing && cause !== "moved") spot.retireBy("$destroy");
}

export function closeDoors(spot: LiveObject): void {
  const roster = rosterOf(spot);
  const now = spot.runtime.clock.now();
  if (now < (emptyingAt.get(roster) ?? -Infinity) + kickAgainMs) return;
  emptyingAt.set(roster, now);
  roster.closing = true;
  for (const member of roster.members.keys()) kick(spot, member, "closed", "");
}

export function kick(spot: LiveObject, member: string, reason: Kick["reason"], detail: string): void {
  if (!spot.roster?.members.has(member)) return;
  spot.roster.members.set(member, true);
  const word: Kick = { spot: spot.key, reason, detail };
  spot.post(spot.systemCall(member, false, "$kick", plainCodec.encode(word, "reason"))).catch((caught: unknown) => {
    if (!hasCode(caught, "NotFound")) return;
    // It was destroyed while it had no host, and so could not say so.
    const left = createMembership({ member, payload: plainCodec.encode("destroyed", "reason") });
    spot.post(spot.systemCall(spot.key, true, "$left", encode(MembershipFormat, left))).catch(ignore);
  });
}

export function saveRoster({ roster }: LiveObject, now: number): Roster | undefined {
  return roster && shifted(roster, -now);
}

export function restoreRoster(spot: LiveObject, saved: Roster, now: number): void {
  spot.roster = shifted(saved, now);
}

function shifted(roster: Roster, byMs: number): Roster {
  const seats = [...roster.seats].map(
    ([member, seat]) => [member, { ...seat, expiresAt: seat.expiresAt + byMs }] as const,
  );
  return { ...roster, seats: new Map(seats) };
}
