import type { CloseReason } from "../../api/self.ts";
import { addChore } from "../../core/hooks.ts";
import type { Arrival, LiveObject } from "../../core/object.ts";
import type { SavedSessions } from "./formats.ts";
import { ensureSessions, ownOutlet, sessionsOf } from "./outlet.ts";
import { addOutlet, endSession } from "./streams.ts";

// How an object's streams leave one host with it, and go on at the next.

/** A crash ends every stream, so a checkpoint notes only that there was a session. Traffic then never changes it. */
export function saveSessions(object: LiveObject, now: number, forMove: boolean): SavedSessions | undefined {
  const sessions = sessionsOf.get(object);
  if (sessions === undefined) return undefined;
  if (!forMove) return ownOutlet(object) && { outlets: [], tickets: [], wasInSession: true };
  const outlets = Array.from(sessions.outlets.values(), ({ kept }) => kept);
  const tickets = sessions.tickets.filter(({ expiresAt }) => expiresAt > now);
  return outlets.length + tickets.length === 0 ? undefined : { outlets, tickets, wasInSession: false };
}

export function restoreSessions(object: LiveObject, { outlets, tickets, wasInSession }: SavedSessions): void {
  Object.assign(ensureSessions(object), { tickets, wasInSession });
  for (const kept of outlets) addOutlet(object, kept);
}

/** Goes on with the streams that an object had on its last host, or after a crash ends them. */
export function resumeSessions(object: LiveObject, { cause }: Arrival): void {
  const sessions = sessionsOf.get(object);
  if (sessions === undefined) return;
  if (cause !== "crashed" && !sessions.wasInSession) {
    for (const outlet of sessions.outlets.values()) outlet.plugIn(outlet.kept.backlog.acknowledged);
    return;
  }
  sessionsOf.clear(object);
  if (sessions.wasInSession || sessions.open.has(""))
    addChore(object, "onSessionEnd", (self) => endSession(self, "lost"));
}

/** The object has left this host. If it is parked, no new host is about to tell its gateways. */
export function unplugSessions(object: LiveObject, reason: CloseReason | undefined): void {
  for (const outlet of sessionsOf.get(object)?.outlets.values() ?? []) {
    if (reason === "parked") outlet.reportAbsence();
    outlet.unplug();
  }
}
