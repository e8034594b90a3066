import { AttachFormat, DetachFormat } from "../../proto/gen/handover/session/v1/session_format.ts";
import { Parting } from "../../proto/gen/handover/session/v1/session_pb.ts";
import type { CloseCode, EndCode } from "../../proto/handover/client/v1/client.ts";
import type { Session, SessionEnd } from "../api/sessions.ts";
import type { LiveObject } from "../runtime/live-object.ts";
import { decodeFor } from "../runtime/message.ts";
import type { TurnSelf } from "../runtime/self.ts";
import { andThen, runHook } from "../runtime/turn.ts";
import { acknowledge } from "./backlog.ts";
import { isTaken, redeemTicket } from "./login.ts";
import { newKept, type Outlet } from "./outlet.ts";
import { tellRoom } from "./rooms.ts";
import { addOutlet, forgetAudience, ownOutlet } from "./sessions.ts";

// The life of a stream: it is attached and detached any number of times, and then closed or abandoned.

/** An Actor keeps this many streams that have ended and whose clients have not yet been told. */
const closingStreams = 3;
/** The longest that it takes by default to notice a silent network or a dead gateway. */
const unnoticedMs = 30_000;

/** `$attach`. Its gateway takes any reply as a refusal. */
export function attach(self: TurnSelf, payload: Uint8Array): unknown {
  const { object } = self;
  const { secret, gateway, route, attempt, acknowledged, forwarded } = AttachFormat.decode(payload);
  const plugIn = (outlet: Outlet): void => {
    outlet.unplug();
    Object.assign(outlet.kept, { gateway, route, attempt });
    if (outlet.kept.phase === "open") outlet.kept.expiresAt = Infinity;
    acknowledge(outlet.kept.backlog, acknowledged);
    outlet.plugIn(forwarded);
    self.runtime.switchboard.lineTo(gateway).flush();
  };

  const outlet = object.sessions?.outlets.get(secret);
  if (outlet === undefined) return forwarded === 0 ? beginSession(self, secret, plugIn) : refusal("SessionLost");
  const { kept } = outlet;
  const isRepeat = kept.gateway === gateway && kept.route === route;
  if (!isRepeat && attempt <= kept.attempt) return refusal("Superseded");
  // A repeat may have waited in the mailbox while acknowledgements passed it.
  const hasGap = forwarded > kept.backlog.sent || (!isRepeat && forwarded < kept.backlog.acknowledged);
  if (kept.phase === "lost" || hasGap) return refusal("SessionLost");
  const isBack = kept.gateway === "" && outlet === ownOutlet(object);
  if (!isRepeat) outlet.inbox.clear();
  plugIn(outlet);
  return isBack ? runHook(self, "onReconnect") : undefined;
}

function refusal(code: CloseCode): CloseCode {
  return code;
}

function beginSession(self: TurnSelf, secret: string, plugIn: (outlet: Outlet) => void): unknown {
  const { object: actor } = self;
  const { access } = actor.blueprint;
  const ticket = redeemTicket(actor, secret);
  if (ticket === undefined || access === undefined) return refusal("SessionLost");
  if (isTaken(actor)) return refusal("AlreadyConnected");
  const replace = (outlet: Outlet): void => close(outlet, "Replaced", "another client has logged in");
  if (ticket.isOvertaken) {
    const outlet = addOutlet(actor, newKept(secret, access, ""));
    replace(outlet);
    return plugIn(outlet);
  }
  const data = decodeFor(actor, ticket.data);
  const previous = ownOutlet(actor);
  if (previous !== undefined) replace(previous);
  return andThen(previous && endSession(self, "replaced"), () => {
    plugIn(addOutlet(actor, newKept(secret, access, "")));
    tellRoom(actor);
    // A join outlives a crash at once. So must the session's start, or no `onSessionEnd` would give up the seat.
    actor.unit.checkpointDue = true;
    return runHook(self, "onConnect", data);
  });
}

/** `$detach`. */
export function detach(self: TurnSelf, payload: Uint8Array): unknown {
  const { secret, gateway, route, parting } = DetachFormat.decode(payload);
  const outlet = self.object.sessions?.outlets.get(secret);
  if (outlet?.kept.gateway !== gateway || outlet.kept.route !== route) return undefined;
  if (parting === Parting.UNSPECIFIED) return disconnect(self, outlet);
  return abandon(self, outlet, parting === Parting.LEFT ? "left" : "lost");
}

/** Starts the grace period. */
export function disconnect(self: TurnSelf, outlet: Outlet): unknown {
  const { kept } = outlet;
  outlet.unplug();
  // No call is to run after `onDisconnect`. A client that resumes sends these again.
  outlet.inbox.clear();
  kept.gateway = "";
  outlet.expireAt(Math.min(kept.expiresAt, self.runtime.clock.now() + kept.graceMs));
  return outlet === ownOutlet(self.object) ? runHook(self, "onDisconnect") : undefined;
}

/** Keeps a stream for a client that may be gone already, and whose grace period begins only once that is noticed. */
export function awaitClient(outlet: Outlet): void {
  const { object, kept } = outlet;
  outlet.expireAt(Math.min(kept.expiresAt, object.runtime.clock.now() + unnoticedMs + kept.graceMs));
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
  const closing = [...object.sessions!.outlets.values()].filter((each) => each.kept.phase === "closing");
  if (closing.length > closingStreams) remove(closing.find((each) => each !== outlet)!);
}

function stopPushing(outlet: Outlet): void {
  const { object, kept } = outlet;
  if (object.sessions?.open.get(kept.member) === outlet) object.sessions.open.delete(kept.member);
  forgetAudience(object);
}

/** Forgets a stream without a word. A client that asks for it hears SessionLost. */
export function abandon(self: TurnSelf, outlet: Outlet, reason: SessionEnd): unknown {
  const wasSession = outlet === ownOutlet(self.object);
  remove(outlet);
  return wasSession ? endSession(self, reason) : undefined;
}

export function remove(outlet: Outlet): void {
  const { object, kept } = outlet;
  const { outlets } = object.sessions!;
  outlet.unplug();
  outlets.delete(kept.secret);
  stopPushing(outlet);
  // A Spot that is being destroyed waits for its last words to arrive.
  if (outlets.size === 0 && object.roster?.closing && object.roster.members.size === 0) object.retireBy("$destroy");
}

export function endSession(self: TurnSelf, reason: SessionEnd): unknown {
  tellRoom(self.object);
  return runHook(self, "onSessionEnd", reason);
}

/** The Actor will be gone before it could send anything again, so a client that misses this hears SessionLost. */
export function announceEnd(actor: LiveObject): void {
  ownOutlet(actor)?.say("end", "Destroyed", "the Actor has been destroyed");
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
      actor.unit.addChore({ object: actor, name: "onSessionEnd", perform: (next) => endSession(next, "kicked") });
    },
  };
}
