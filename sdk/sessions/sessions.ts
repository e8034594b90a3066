import type { LiveObject } from "../runtime/live-object.ts";
import { type Kept, Outlet } from "./outlet.ts";
import { endSession } from "./streams.ts";

/** A login that `authenticate` has passed and its client has yet to take up. */
export interface Ticket {
  readonly secret: string;
  readonly data: Buffer;
  readonly expiresAt: number;
  /** A later login has been taken up, so this one counts as replaced. */
  isOvertaken: boolean;
}

/** What an Actor, or a PerActor Spot, has to do with clients. */
export interface Sessions {
  /** By secret. */
  readonly outlets: Map<string, Outlet>;
  /** The streams that take pushes: a Spot's by the member's key, and an Actor's own under the empty string. */
  readonly open: Map<string, Outlet>;
  /** In a room: the streams that a broadcast goes to, once one has looked them up. */
  audience: readonly Outlet[] | undefined;
  tickets: Ticket[];
  /** It had a session when its checkpoint was taken. */
  wasInSession: boolean;
}

interface Saved {
  readonly outlets: readonly Kept[];
  readonly tickets: readonly Ticket[];
  readonly wasInSession: boolean;
}

export function sessionsOf(object: LiveObject): Sessions {
  return (object.sessions ??= {
    outlets: new Map(),
    open: new Map(),
    audience: undefined,
    tickets: [],
    wasInSession: false,
  });
}

/** An Actor's session. */
export function ownOutlet({ sessions }: LiveObject): Outlet | undefined {
  return sessions?.open.get("");
}

export function addOutlet(object: LiveObject, kept: Kept): Outlet {
  const { outlets, open } = sessionsOf(object);
  const outlet = new Outlet(object, kept);
  outlets.set(kept.secret, outlet);
  if (kept.phase === "open" && !open.has(kept.member)) open.set(kept.member, outlet);
  forgetAudience(object);
  return outlet;
}

/** Call it when an object's members or open streams have changed. */
export function forgetAudience({ unit: { root } }: LiveObject): void {
  if (root.sessions !== undefined) root.sessions.audience = undefined;
}

/** A crash ends every stream, so a checkpoint notes only that there was a session. Traffic then never changes it. */
export function saveSessions(object: LiveObject, now: number, forMove: boolean): Saved | undefined {
  const { sessions } = object;
  if (sessions === undefined) return undefined;
  if (!forMove) return ownOutlet(object) && { outlets: [], tickets: [], wasInSession: true };
  const outlets = [...sessions.outlets.values()].map(({ kept }) => shifted(kept, -now));
  const tickets = sessions.tickets.filter(({ expiresAt }) => expiresAt > now).map((each) => shifted(each, -now));
  return outlets.length + tickets.length === 0 ? undefined : { outlets, tickets, wasInSession: false };
}

export function restoreSessions(object: LiveObject, saved: Saved, now: number): void {
  const sessions = sessionsOf(object);
  sessions.tickets = saved.tickets.map((ticket) => shifted(ticket, now));
  sessions.wasInSession = saved.wasInSession;
  for (const kept of saved.outlets) addOutlet(object, shifted(kept, now));
}

function shifted<Expiring extends { readonly expiresAt: number }>(expiring: Expiring, byMs: number): Expiring {
  return { ...expiring, expiresAt: expiring.expiresAt + byMs };
}

/** Goes on with the streams that an object had on its last host, or after a crash ends them. */
export function resumeSessions(object: LiveObject, crashed: boolean): void {
  const { sessions } = object;
  if (sessions === undefined) return;
  if (!crashed && !sessions.wasInSession) {
    for (const outlet of sessions.outlets.values()) outlet.plugIn(outlet.kept.backlog.acknowledged);
    return;
  }
  const hadSession = sessions.wasInSession || sessions.open.has("");
  object.sessions = undefined;
  if (hadSession) object.unit.addChore({ object, name: "onSessionEnd", perform: (self) => endSession(self, "lost") });
}

/** The object has left this host. If it is parked, no new host is about to tell its gateways. */
export function unplugSessions({ sessions }: LiveObject, isParked: boolean): void {
  if (sessions === undefined) return;
  for (const outlet of sessions.outlets.values()) {
    if (isParked) outlet.reportAbsence();
    outlet.unplug();
  }
}
