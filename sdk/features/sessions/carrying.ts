import type { CloseReason } from "../../api/self.ts";
import { durabilityOf } from "../../core/durability.ts";
import { addChore } from "../../core/hooks.ts";
import type { Arrival, LiveObject } from "../../core/object.ts";
import { turnAway } from "./admission.ts";
import type { SavedSessions } from "./formats.ts";
import { ensureSessions, type Outlet, ownOutlet, sessionsOf } from "./outlet.ts";
import { withoutPushes } from "./recovery.ts";
import { addOutlet, endSession } from "./streams.ts";

// How an object's streams leave one host with it, and go on at the next.

/** A gateway that has not attached a recovered stream after this long no longer has its client. */
const reattachMs = 15_000;

/** A crash ends every stream of a periodic object, so its checkpoint notes only that there was a session. */
export function saveSessions(object: LiveObject, now: number, forMove: boolean): SavedSessions | undefined {
  const sessions = sessionsOf.get(object);
  if (sessions === undefined) return undefined;
  const durability = forMove ? "confirmed" : durabilityOf(object.queue);
  if (durability === "periodic") return ownOutlet(object) && { outlets: [], tickets: [], wasInSession: true };
  const outlets = Array.from(sessions.outlets.values(), ({ kept }) =>
    durability === "confirmed" ? kept : withoutPushes(kept),
  );
  const tickets = sessions.tickets.filter(({ expiresAt }) => expiresAt > now);
  return outlets.length + tickets.length === 0 ? undefined : { outlets, tickets, wasInSession: false };
}

export function restoreSessions(object: LiveObject, { outlets, tickets, wasInSession }: SavedSessions): void {
  Object.assign(ensureSessions(object), { tickets, wasInSession });
  for (const kept of outlets) addOutlet(object, kept);
}

/** Goes on with the streams that an object had on its last host. */
export function resumeSessions(object: LiveObject, { cause }: Arrival): void {
  const sessions = sessionsOf.get(object);
  if (sessions === undefined) return;
  if (!sessions.wasInSession && (cause !== "crashed" || durabilityOf(object.queue) !== "periodic")) {
    for (const outlet of sessions.outlets.values()) {
      if (cause === "crashed" || (outlet.kept.omitted ?? outlet.kept.recoveredAt) !== undefined) recover(outlet);
      else {
        outlet.plugIn();
        // A unit leaves with answers still owed if the store is full.
        for (const [call, text] of outlet.kept.owed?.slice() ?? []) outlet.holdAnswer(call, text);
      }
    }
    return;
  }
  sessionsOf.clear(object);
  if (sessions.wasInSession || sessions.open.has(""))
    addChore(object, "onSessionEnd", (self) => endSession(self, "lost"));
}

/** Only the gateway knows what the client has seen, so nothing is sent until it has attached again. */
function recover(outlet: Outlet): void {
  const { kept, object } = outlet;
  const { owed = [], running } = kept;
  kept.recoveredAt ??= kept.backlog.sent;
  kept.owed = kept.running = undefined;
  for (const [, text] of owed) outlet.emit(text);
  if (running !== undefined)
    outlet.say("fail", running, "OutcomeUnknown", "the server crashed in the middle of the call");
  if (kept.isUnadmitted === true) turnAway(outlet);
  const attachedBy = kept.gateway === "" ? Infinity : object.uplink.clock.now() + reattachMs;
  outlet.expireAt(Math.min(kept.expiresAt, attachedBy));
}

/** The object has left this host. Unless it has moved, no new host is about to tell its gateways. */
export function unplugSessions(object: LiveObject, reason: CloseReason | undefined): void {
  for (const outlet of sessionsOf.get(object)?.outlets.values() ?? []) {
    if (reason === "parked" || reason === "lost") outlet.reportAbsence();
    outlet.unplug();
  }
}
