import { ifUndone, markChanged } from "../../core/checkpoints.ts";
import { Attachment } from "../../core/feature.ts";
import type { LiveObject, Services } from "../../core/object.ts";
import { encodeAs, text } from "../../core/schema.ts";
import { callToSelf, notify, post, systemCall } from "../../core/system-calls.ts";
import { hasCode } from "../../link/calls.ts";
import { absenceSchema, type Kick, kickSchema, type SavedRoster } from "./formats.ts";

// A Spot's list of its members and seats, and what the Spot says to its members.

export interface Roster extends SavedRoster {
  /** Members that are known to be out, until `onLeave` has run for each. */
  readonly departed: Set<string>;
  /** The joins of the members that have left most recently. */
  spentJoins: readonly string[];
  /** When the closing Spot last told its members to go, or lost one. A new host tells them again. */
  emptyingAt: number | undefined;
}

export const rosters: Attachment<Roster> = new Attachment();
/** Each app's closing Spots by key, so that an Actor that lands in one can tell at once. */
const closingSpots = new WeakMap<Services, Map<string, LiveObject>>();

export function restoreRoster(spot: LiveObject, saved: SavedRoster): Roster {
  return rosters.set(spot, { ...saved, departed: new Set(), spentJoins: [], emptyingAt: undefined });
}

export function rosterOf(spot: LiveObject): Roster {
  return (
    rosters.get(spot) ??
    restoreRoster(spot, {
      members: new Map(),
      seats: new Map(),
      closing: false,
      unwelcome: new Set(),
      doubted: new Set(),
    })
  );
}

/** Whether `self.members` has it. Hooks that run before a member's `onLeave` could no longer reach that member. */
export function isPresent(spot: LiveObject, member: string): boolean {
  const roster = rosters.get(spot);
  return roster?.members.has(member) === true && !roster.departed.has(member) && !roster.unwelcome.has(member);
}

export function* presentMembers(spot: LiveObject): Generator<string> {
  for (const member of rosters.get(spot)?.members.keys() ?? []) if (isPresent(spot, member)) yield member;
}

export function countPresent(spot: LiveObject): number {
  const roster = rosters.get(spot);
  return roster === undefined ? 0 : roster.members.size - roster.departed.size - roster.unwelcome.size;
}

/** From now on the Spot takes nobody in. */
export function beginClosing(spot: LiveObject): void {
  rosterOf(spot).closing = true;
  if (spot.gone) return;
  const closing = closingSpots.get(spot.services) ?? new Map<string, LiveObject>();
  closingSpots.set(spot.services, closing.set(spot.key, spot));
}

/** Takes back `beginClosing`, unless the members have been told to go. */
export function cancelClosing(spot: LiveObject): void {
  const roster = rosters.get(spot);
  if (roster === undefined || roster.emptyingAt !== undefined) return;
  roster.closing = false;
  forgetClosing(spot);
}

export function forgetClosing(spot: LiveObject): void {
  const closing = closingSpots.get(spot.services);
  if (closing?.get(spot.key) === spot) closing.delete(spot.key);
}

/** Whether the Actor's Spot is on this host, and had begun to close before it heard of the Actor. */
export function cameTooLate(actor: LiveObject): boolean {
  const spot = closingSpots.get(actor.services)?.get(actor.spot);
  return spot !== undefined && !isPresent(spot, actor.key);
}

export function isEmptyAndClosing(spot: LiveObject): boolean {
  const roster = rosters.get(spot);
  return roster?.closing === true && roster.members.size === 0;
}

/** The app's own kick, which is undone with its turn. */
export function kickInTurn(spot: LiveObject, member: string, detail: string): void {
  const members = rosters.get(spot)?.members;
  if (members?.get(member) === false) ifUndone(spot, () => members.has(member) && members.set(member, false));
  kick(spot, member, { reason: "kicked", detail });
}

export function kick(spot: LiveObject, member: string, what: Omit<Kick, "spot">): void {
  const members = rosters.get(spot)?.members;
  if (!members?.has(member)) return;
  members.set(member, true);
  const message = { spot: spot.key, joinId: rosters.get(spot)?.joinIds?.get(member), ...what };
  notify(spot, systemCall(spot, member, false, "$kick", encodeAs(kickSchema, message)), {
    stillMatters: () => members.get(member) === true,
    onMissing: () => doubt(spot, member),
  });
}

/**
 * Asks a member whether it is out. If it left in the usual way, the notice of that is on its way and comes before the
 * answer, so the Spot learns the true reason.
 */
export function doubt(spot: LiveObject, member: string): void {
  const roster = rosterOf(spot);
  if (!roster.members.has(member)) return;
  roster.doubted.add(member);
  markChanged(spot);
  post(spot, systemCall(spot, member, false, "$doubt", encodeAs(text, spot.key))).catch((caught: unknown) => {
    // The member cannot answer. A member that was destroyed while it had no host could not say so either.
    const reason = hasCode(caught, "NotFound") ? "destroyed" : "lost";
    notify(spot, callToSelf(spot, "$out", encodeAs(absenceSchema, { member, reason })));
  });
}
