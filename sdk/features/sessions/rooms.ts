import { typeOfKey } from "../../../common/key.ts";
import type { LiveObject, TurnSelf } from "../../core/object.ts";
import { decodeAs, encodeAs } from "../../core/schema.ts";
import { notify, systemCall } from "../../core/system-calls.ts";
import { formatToken, newSecret } from "../../link/token.ts";
import { isPresent } from "../membership/roster.ts";
import { accessOf } from "./access.ts";
import { followSchema, listenSchema, unfollowSchema } from "./formats.ts";
import { newKept, type Outlet, sessionsOf } from "./outlet.ts";
import { addOutlet, awaitClient, close, remove } from "./streams.ts";

// The members of a PerActor Spot may be on any host, so the Spot has a stream of its own to each member's client. It
// opens one as the member joins, so as to miss nothing. The member says whether it has a session (`$listen`), passes
// the stream's token on to its client (`$follow`), and says when that client is gone (`$unfollow`). A crash can lose
// any of these, so a side that recovers says its part again, and at its gateway's next check the member asks once more
// (`$confirm`), until it has an answer.

function tokenOf(spot: LiveObject, secret: string): string {
  return formatToken({ key: spot.key, toSpot: true, secret });
}

export function openRoomStream(spot: LiveObject, member: string): Outlet | undefined {
  const type = spot.services.catalogue.types.get(typeOfKey(member));
  const access = type && accessOf(type);
  if (spot.blueprint.mode !== "PerActor" || access === undefined) return undefined;
  const outlet = addOutlet(spot, newKept(newSecret(), access, member));
  awaitClient(outlet);
  return outlet;
}

/** No client knows of a stream for which the member has named no session. */
export function closeRoomStream(spot: LiveObject, member: string): void {
  const outlet = sessionsOf.get(spot)?.open.get(member);
  if (outlet?.kept.session === "") remove(outlet);
  else if (outlet !== undefined) close(outlet, "Left", "");
}

/** `$listen`. */
export function listen({ object: spot }: TurnSelf, payload: Uint8Array): void {
  const { member, session } = decodeAs(listenSchema, payload);
  let outlet = sessionsOf.get(spot)?.open.get(member);
  if (session === "" || !isPresent(spot, member)) return closeRoomStream(spot, member);
  if (outlet?.kept.session === session) return inviteAgain(outlet);
  if (outlet?.kept.session !== "") {
    closeRoomStream(spot, member);
    outlet = openRoomStream(spot, member);
  }
  if (outlet !== undefined) invite(outlet, session);
}

function invite(outlet: Outlet, session: string): void {
  const { object: spot, kept } = outlet;
  kept.session = session;
  const follow = encodeAs(followSchema, { session, token: tokenOf(spot, kept.secret) });
  notify(spot, systemCall(spot, kept.member, false, "$follow", follow), {
    onMissing: () => outlet.later("$follow", () => remove(outlet)),
  });
}

/** Repeats `$follow` for a room's stream that its client has yet to attach. */
export function inviteAgain(outlet: Outlet): void {
  const { member, session, attempt } = outlet.kept;
  if (member !== "" && session !== "" && attempt === 0) invite(outlet, session);
}

/** `$unfollow`. */
export function stopWaiting({ object: spot, uplink }: TurnSelf, payload: Uint8Array): void {
  const { secret, afterMs } = decodeAs(unfollowSchema, payload);
  const outlet = sessionsOf.get(spot)?.outlets.get(secret);
  if (outlet === undefined) return;
  if (afterMs === 0) return remove(outlet);
  close(outlet, "Left", "");
  outlet.expireAt(Math.min(outlet.kept.expiresAt, uplink.clock.now() + afterMs));
}

/** `$confirm`. A member that has no stream has missed pushes, so it gets a token that ends its session as lost. */
export function confirmStream({ object: spot }: TurnSelf, payload: Uint8Array): string | undefined {
  const { member, session } = decodeAs(listenSchema, payload);
  if (!isPresent(spot, member)) return undefined;
  const kept = sessionsOf.get(spot)?.open.get(member)?.kept;
  // A crash has taken the first `$listen`, and the stream has kept every push since the join.
  if (kept?.session === "") kept.session = session;
  return tokenOf(spot, kept?.session === session ? kept.secret : newSecret());
}
