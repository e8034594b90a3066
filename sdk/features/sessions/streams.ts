import type { EndCode } from "../../../proto/handover/client/v1/client.ts";
import type { Session, SessionEnd } from "../../api/sessions.ts";
import { addChore, runHook } from "../../core/hooks.ts";
import type { LiveObject, TurnSelf } from "../../core/object.ts";
import { retire } from "../../core/system-calls.ts";
import { isEmptyAndClosing } from "../membership/roster.ts";
import { lastPushesMs, tellRoom, unfollow } from "./following.ts";
import type { Kept } from "./formats.ts";
import { ensureSessions, forgetAudience, Outlet, ownOutlet, sessionsOf } from "./outlet.ts";

// The life of a stream: it is attached and detached any number of times, and then closed or abandoned.

/** An Actor keeps this many streams that have ended and whose clients have not yet been told. */
const closingStreams = 3;
/** The longest that it takes by default to notice a silent network or a dead gateway. */
const unnoticedMs = 30_000;

/** Each is told of the end of a session, ahead of the app's hook. */
export const sessionObservers: ((self: TurnSelf, reason: SessionEnd) => void)[] = [];

export function addOutlet(object: LiveObject, kept: Kept): Outlet {
  const { outlets, open } = ensureSessions(object);
  const outlet = new Outlet(object, kept, giveUp);
  outlets.set(kept.secret, outlet);
  if (kept.phase === "open" && !open.has(kept.member)) open.set(kept.member, outlet);
  forgetAudience(object);
  return outlet;
}

/** A recovered stream that no gateway came for gets its grace period first. */
function giveUp(self: TurnSelf, outlet: Outlet, reason: SessionEnd): unknown {
  const { kept } = outlet;
  const isUnclaimed =
    reason === "expired" && kept.recoveredAt !== undefined && kept.gateway !== "" && kept.phase === "open";
  if (!isUnclaimed) return abandon(self, outlet, reason);
  kept.expiresAt = Infinity;
  return disconnect(self, outlet);
}

/** Starts the grace period. */
export function disconnect(self: TurnSelf, outlet: Outlet): unknown {
  const { kept } = outlet;
  outlet.unplug();
  // No call is to run after `onDisconnect`. A client that resumes sends these again.
  outlet.inbox.clear();
  kept.gateway = "";
  outlet.expireAt(Math.min(kept.expiresAt, self.uplink.clock.now() + kept.graceMs));
  return outlet.isSession ? runHook(self, "onDisconnect") : undefined;
}

/** Keeps a stream for a client that may be gone already, and whose grace period begins only once that is noticed. */
export function awaitClient(outlet: Outlet): void {
  const { object, kept } = outlet;
  outlet.expireAt(Math.min(kept.expiresAt, object.uplink.clock.now() + unnoticedMs + kept.graceMs));
}

/** Gives a stream its last frame. It stays until the client has taken that, or can no longer resume. */
export function close(outlet: Outlet, code: EndCode, message: string): void {
  const { object, kept } = outlet;
  outlet.say("end", code, message);
  stopPushing(outlet);
  if (kept.phase !== "open") return;
  kept.phase = "closing";
  awaitClient(outlet);
  if (kept.member !== "") return;
  const closing = [...ensureSessions(object).outlets.values()].filter((each) => each.kept.phase === "closing");
  if (closing.length > closingStreams) remove(closing.find((each) => each !== outlet)!);
}

function stopPushing(outlet: Outlet): void {
  const { object, kept } = outlet;
  const { open } = ensureSessions(object);
  if (open.get(kept.member) === outlet) open.delete(kept.member);
  forgetAudience(object);
}

/** Forgets a stream without telling its client. A client that asks for it hears SessionLost. */
export function abandon(self: TurnSelf, outlet: Outlet, reason: SessionEnd): unknown {
  const wasSession = outlet.isSession;
  remove(outlet);
  return wasSession ? endSession(self, reason) : undefined;
}

export function remove(outlet: Outlet): void {
  const { object, kept } = outlet;
  const { outlets } = ensureSessions(object);
  outlet.unplug();
  outlets.delete(kept.secret);
  stopPushing(outlet);
  unfollow(object, kept.followed, kept.phase === "closing" ? lastPushesMs : 0);
  // A Spot that is being destroyed waits for its last pushes to arrive.
  if (outlets.size === 0 && isEmptyAndClosing(object)) retire(object);
}

export function endSession(self: TurnSelf, reason: SessionEnd): unknown {
  tellRoom(self.object);
  for (const observer of sessionObservers) observer(self, reason);
  return runHook(self, "onSessionEnd", reason);
}

/** The Actor will be gone before it could send anything again, so a client that misses this hears SessionLost. */
export function announceEnd(actor: LiveObject): void {
  ownOutlet(actor)?.say("end", "Destroyed", "the Actor has been destroyed");
  for (const { kept } of sessionsOf.get(actor)?.outlets.values() ?? [])
    unfollow(actor, kept.followed, kept.gateway === "" ? 0 : lastPushesMs);
}

/** `self.session`. */
export function sessionOf(self: TurnSelf): Session | undefined {
  const outlet = ownOutlet(self.live);
  if (outlet?.kept.phase !== "open") return undefined;
  return {
    connected: outlet.kept.gateway !== "",
    kick(reason = "") {
      const { live: actor } = self;
      if (ownOutlet(actor) !== outlet) return;
      close(outlet, "Kicked", String(reason));
      addChore(actor, "onSessionEnd", (next) => endSession(next, "kicked"));
    },
  };
}
