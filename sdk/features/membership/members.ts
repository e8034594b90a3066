import { MembershipFormat } from "../../../proto/gen/handover/app/v1/app_format.ts";
import type { LeaveReason } from "../../api/self.ts";
import { markChanged } from "../../core/checkpoints.ts";
import { addChore, runHook } from "../../core/hooks.ts";
import type { Arrival, LiveObject, TurnSelf } from "../../core/object.ts";
import { decodeAs } from "../../core/schema.ts";
import { retire } from "../../core/system-calls.ts";
import { andThen } from "../../core/turn.ts";
import { addressOf, decodePayload, noBytes } from "../../link/payload.ts";
import { absenceSchema, leaveReasonSchema } from "./formats.ts";
import { Neighbour } from "./neighbours.ts";
import { observers } from "./observers.ts";
import { beginClosing, doubt, isEmptyAndClosing, isPresent, kick, rosterOf, rosters } from "./roster.ts";
import { retryOf } from "./seats.ts";

// How a Spot gains and loses members. The Actor's side is in wishes.ts and entering.ts.

/** A closing Spot tells its members again once none has left for this long, in case a crash lost the first `$kick`. */
const kickAgainMs = 1_000;
const spentJoinsKept = 8;

/** `$joined`. */
export function memberJoined(self: TurnSelf, payload: Uint8Array): unknown {
  const { object: spot } = self;
  const { member, closing, generation } = MembershipFormat.decode(payload);
  if (spot.blank) return undefined;
  if (closing) beginClosing(spot);
  if (spot.blueprint.mode !== "PerActor") return addMember(self, member);
  const generations = (rosterOf(spot).generations ??= new Map<string, number>());
  // The listed member has been destroyed, and its `$left` is still on its way from another host.
  const isSuccessor = (generations.get(member) || generation) < generation;
  return andThen(isSuccessor && removeMember(self, member, "destroyed"), () => {
    generations.set(member, generation);
    return addMember(self, member);
  });
}

/** `$left`. In a parked mailbox of release 0.1.0, a PerActor Spot's notice has its reason as the payload. */
export function memberLeft(self: TurnSelf, bytes: Uint8Array): unknown {
  const { member, destroyed, generation, payload } = MembershipFormat.decode(bytes);
  if (generation !== 0 && generation < (rosters.get(self.object)?.generations?.get(member) ?? 0)) return undefined;
  const reason = payload.length > 0 ? decodeAs(leaveReasonSchema, payload) : "left";
  return removeMember(self, member, destroyed ? "destroyed" : reason);
}

/** `$members`. It adds nobody: a member that the store has and the roster lacks has its `$joined` on the way. */
export function membersListed({ object: spot }: TurnSelf, payload: Uint8Array): void {
  const stored = new Set(MembershipFormat.decode(payload).members);
  for (const member of rosters.get(spot)?.members.keys() ?? []) if (!stored.has(member)) doubt(spot, member);
  kickAgain(spot, stored);
}

/** `$out`. A member that has joined again since it was asked is no longer doubted. */
export function memberOut(self: TurnSelf, payload: Uint8Array): unknown {
  const { member, reason } = decodeAs(absenceSchema, payload);
  return rosters.get(self.object)?.doubted.has(member) && removeMember(self, member, reason);
}

function addMember(self: TurnSelf, member: string): unknown {
  const { object: spot } = self;
  const roster = rosterOf(spot);
  roster.doubted.delete(member);
  const seat = roster.seats.get(member);
  if (seat?.approved === undefined) roster.joinIds?.delete(member);
  else (roster.joinIds ??= new Map()).set(member, seat.approved.joinId);
  if (spot.blank || roster.members.has(member)) return undefined;
  roster.seats.delete(member);
  roster.members.set(member, false);
  if (roster.closing) {
    roster.unwelcome.add(member);
    kick(spot, member, { reason: "closed", detail: "", retry: retryOf(spot, seat) });
  } else for (const observer of observers) observer.memberAdded?.(spot, member);
  if (spot.blueprint.mode === "SpotWide" && !spot.queue.holds(member)) noticeDeparture(spot, member);
  if (roster.closing) return undefined;
  const request = decodePayload(spot.blueprint.codec, seat?.approved?.request ?? noBytes);
  return runHook(self, "onJoined", new Neighbour(self, member, false), request);
}

export function removeMember(self: TurnSelf, member: string, reason: LeaveReason): unknown {
  const { object: spot, uplink } = self;
  const roster = rosters.get(spot);
  const wasKicked = roster?.members.get(member);
  if (roster === undefined || wasKicked === undefined) return undefined;
  roster.members.delete(member);
  roster.departed.delete(member);
  roster.generations?.delete(member);
  const joinId = roster.joinIds?.get(member);
  if (joinId !== undefined) roster.spentJoins = [...roster.spentJoins, joinId].slice(-spentJoinsKept);
  roster.joinIds?.delete(member);
  roster.doubted.delete(member);
  if (roster.emptyingAt !== undefined) roster.emptyingAt = uplink.clock.now();
  markChanged(spot);
  if (isEmptyAndClosing(spot)) self.turn.afterwards(() => retire(spot));
  if (roster.unwelcome.delete(member)) return undefined;
  for (const observer of observers) observer.memberOut?.(spot, member);
  return runHook(self, "onLeave", addressOf(member), reason === "left" && wasKicked ? "kicked" : reason);
}

function markDeparted(spot: LiveObject, member: string): void {
  if (!isPresent(spot, member)) return;
  rosterOf(spot).departed.add(member);
  for (const observer of observers) observer.memberOut?.(spot, member);
}

/**
 * A SpotWide Spot reads its members directly, so it hears of one that has left its queue before any other turn. The
 * `$left` that is further back in its mailbox then changes nothing.
 */
export function noticeDeparture(spot: LiveObject, member: string): void {
  if (!rosters.get(spot)?.members.has(member)) return;
  markDeparted(spot, member);
  addChore(spot, "onLeave", (self) => removeMember(self, member, "left"));
}

/** Brings the roster that came in a Spot's image up to date. */
export function reconcile(spot: LiveObject, { cause, members }: Arrival): void {
  const roster = rosters.get(spot);
  const listed = [...(roster?.members.keys() ?? [])];
  if (roster?.closing) beginClosing(spot);
  // A `$doubt` that came along in the outbox has nobody to tell if its member turns out to be missing.
  for (const member of roster?.doubted ?? []) doubt(spot, member);
  if (cause === "moved") {
    if (spot.blueprint.mode === "SpotWide")
      for (const member of listed) if (!spot.queue.holds(member)) noticeDeparture(spot, member);
    return;
  }
  // A member may have begun another stay since the checkpoint.
  if (cause === "crashed") roster?.joinIds?.clear();
  const stored = new Set(members);
  const out = listed.filter((member) => !stored.has(member));
  // A PerActor Spot that was only parked has lost nothing, so the notices of these leaves are still to come.
  const awaitsNotices = cause === "parked" && spot.blueprint.mode === "PerActor";
  if (!awaitsNotices) for (const member of out) markDeparted(spot, member);
  if (out.length > 0 || stored.size !== listed.length) {
    addChore(spot, "$members", async (self) => {
      for (const member of out)
        await (awaitsNotices ? doubt(spot, member) : removeMember(self, member, cause === "crashed" ? "lost" : "left"));
      for (const member of members) await addMember(self, member);
    });
  }
  // What the Spot had sent may have been lost with its host.
  if (cause === "crashed") kickAgain(spot, stored);
  if (roster?.closing) retire(spot);
}

/** Repeats each `$kick` to a member that the store still lists, since a crash may have lost the first. */
function kickAgain(spot: LiveObject, stored: ReadonlySet<string>): void {
  const roster = rosters.get(spot);
  for (const [member, wasKicked] of roster?.members ?? [])
    if (wasKicked && stored.has(member))
      kick(spot, member, { reason: roster?.closing ? "closed" : "kicked", detail: "" });
}

export function sendMembersAway(spot: LiveObject): void {
  const roster = rosterOf(spot);
  const now = spot.uplink.clock.now();
  if (now < (roster.emptyingAt ?? -Infinity) + kickAgainMs) return;
  roster.emptyingAt = now;
  beginClosing(spot);
  for (const member of roster.members.keys()) kick(spot, member, { reason: "closed", detail: "" });
}
