import { AttachFormat, DetachFormat, LastCallFormat } from "../../../proto/gen/handover/session/v1/session_format.ts";
import { Parting } from "../../../proto/gen/handover/session/v1/session_pb.ts";
import type { CloseCode } from "../../../proto/handover/client/v1/client.ts";
import type { TurnSelf } from "../../core/object.ts";
import { andThen } from "../../core/turn.ts";
import { decodeFor } from "../../core/sdk-failure.ts";
import { accessOf } from "./access.ts";
import { admitClient } from "./admission.ts";
import { acknowledge } from "./backlog.ts";
import { callNumberOf, runClientCall } from "./client-calls.ts";
import { tellRoom } from "./following.ts";
import { isTaken, redeemTicket } from "./login.ts";
import { linesOf, newKept, type Outlet, ownOutlet, sessionsOf } from "./outlet.ts";
import { rejoin } from "./recovery.ts";
import { abandon, addOutlet, close, disconnect, endSession } from "./streams.ts";

// The calls that a gateway makes about one stream.

/** `$attach`. Its gateway takes any reply as a refusal. */
export function attach(self: TurnSelf, payload: Uint8Array): unknown {
  const { object } = self;
  const { secret, gateway, route, attempt, acknowledged, forwarded, handled, lastOrdinary, viewForm, lastView } =
    AttachFormat.decode(payload);
  const plugIn = (outlet: Outlet): void => {
    outlet.unplug();
    Object.assign(outlet.kept, { gateway, route, attempt, viewForm: viewForm || undefined });
    outlet.needsSnapshot ||= lastView !== outlet.lastView;
    outlet.lastView = Math.max(outlet.lastView, lastView);
    if (outlet.kept.phase === "open") outlet.kept.expiresAt = Infinity;
    acknowledge(outlet.kept.backlog, acknowledged);
    outlet.plugIn({ forwarded, handled });
    linesOf(object.services).to(gateway).flush();
  };

  const outlet = sessionsOf.get(object)?.outlets.get(secret);
  if (outlet === undefined) return forwarded === 0 ? beginSession(self, secret, plugIn) : refusal("SessionLost");
  const { kept } = outlet;
  const isRepeat = kept.gateway === gateway && kept.route === route;
  if (!isRepeat && attempt <= kept.attempt) return refusal("Superseded");
  rejoin(kept, { forwarded, handled, lastOrdinary });
  // A repeat may have waited in the mailbox while acknowledgements passed it.
  const hasGap = forwarded > kept.backlog.sent || (!isRepeat && forwarded < kept.backlog.acknowledged);
  if (kept.phase === "lost" || hasGap) return refusal("SessionLost");
  const isBack = kept.gateway === "" && outlet.isSession;
  if (!isRepeat) outlet.inbox.clear();
  plugIn(outlet);
  return isBack ? admitClient(self, outlet, "onReconnect") : undefined;
}

function refusal(code: CloseCode): CloseCode {
  return code;
}

function beginSession(self: TurnSelf, secret: string, plugIn: (outlet: Outlet) => void): unknown {
  const { object: actor } = self;
  const access = accessOf(actor.blueprint);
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
    const outlet = addOutlet(actor, newKept(secret, access, ""));
    plugIn(outlet);
    tellRoom(actor);
    // A join outlives a crash at once. So must the session's start, or no `onSessionEnd` would give up the seat.
    actor.services.gate.checkpoint(actor.queue);
    return admitClient(self, outlet, "onConnect", data);
  });
}

/** `$detach`. */
export function detach(self: TurnSelf, payload: Uint8Array): unknown {
  const { secret, gateway, route, parting } = DetachFormat.decode(payload);
  const outlet = sessionsOf.get(self.object)?.outlets.get(secret);
  if (outlet?.kept.gateway !== gateway || outlet.kept.route !== route) return undefined;
  if (parting === Parting.UNSPECIFIED) return disconnect(self, outlet);
  return abandon(self, outlet, parting === Parting.LEFT ? "left" : "lost");
}

/** `$client`: a call that was still waiting when its client logged out. */
export function runLastCall(self: TurnSelf, payload: Uint8Array): unknown {
  const { secret, frame } = LastCallFormat.decode(payload);
  const outlet = sessionsOf.get(self.object)?.outlets.get(secret);
  if (outlet === undefined) return undefined;
  // The calls before it may have been provisional, and no gateway will attach to say so.
  if (outlet.kept.omitted !== undefined) outlet.kept.handled = Math.max(outlet.kept.handled, callNumberOf(frame) - 1);
  return runClientCall(self, outlet, frame);
}
