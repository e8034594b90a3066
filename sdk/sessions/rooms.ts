import { typeOfKey } from "../../common/key.ts";
import { plainCodec } from "../codec/index.ts";
import { ignore } from "../runtime/calls.ts";
import type { LiveObject } from "../runtime/live-object.ts";
import type { TurnSelf } from "../runtime/self.ts";
import { newKept, type Outlet } from "./outlet.ts";
import { addOutlet, ownOutlet } from "./sessions.ts";
import { close, remove } from "./streams.ts";
import { formatToken, newSecret } from "./token.ts";

// The members of a PerActor Spot may be on any host, so the Spot has a stream of its own to each member's client. It
// opens one as the member joins, so as to miss nothing. The member says whether it has a session (`$listen`), and
// passes the stream's token on to its client (`$follow`).

interface Listen {
  readonly member: string;
  /** The secret of the member's own stream, or empty if it has no session. */
  readonly session: string;
}

interface Follow {
  readonly session: string;
  readonly token: string;
}

/** Nothing repeats a word that is dropped, and its client would never hear the room, so it outlasts any outage. */
const wordMs = 24 * 3_600_000;

function tell(from: LiveObject, key: string, handler: "$listen" | "$follow", word: Listen | Follow): void {
  const call = from.systemCall(key, handler === "$listen", handler, plainCodec.encode(word, "session"));
  call.timeoutMs = wordMs;
  from.post(call).catch(ignore);
}

export function openRoomStream(spot: LiveObject, member: string): Outlet | undefined {
  const { runtime, blueprint } = spot;
  const access = runtime.catalogue.types.get(typeOfKey(member))?.access;
  if (blueprint.mode !== "PerActor" || access === undefined) return undefined;
  const outlet = addOutlet(spot, newKept(newSecret(), access, member));
  outlet.expireAt(runtime.clock.now() + Math.max(access.graceMs, 30_000));
  return outlet;
}

export function closeRoomStream({ sessions }: LiveObject, member: string): void {
  const outlet = sessions?.open.get(member);
  if (outlet !== undefined) close(outlet, "Left", "");
}

/** Call it when an Actor's session or Spot has changed. */
export function tellRoom(actor: LiveObject): void {
  if (actor.spot === "" || actor.unit.root !== actor || actor.blueprint.access === undefined) return;
  const word: Listen = { member: actor.key, session: ownOutlet(actor)?.kept.secret ?? "" };
  tell(actor, actor.spot, "$listen", word);
}

/** `$listen`. */
export function listen({ object: spot }: TurnSelf, payload: Uint8Array): void {
  const { member, session } = plainCodec.decode(payload) as Listen;
  const isMember = spot.roster?.members.has(member) === true;
  // A Spot that has been parked learns from the store who has left, which can be before this word arrives.
  let outlet = isMember
    ? spot.sessions?.open.get(member)
    : [...(spot.sessions?.outlets.values() ?? [])].find(({ kept }) => kept.member === member && kept.session === "");
  if (session === "" && outlet?.kept.session === "") return remove(outlet);
  if (outlet?.kept.session === session) return;
  if (outlet?.kept.session !== "") {
    closeRoomStream(spot, member);
    outlet = isMember && session !== "" ? openRoomStream(spot, member) : undefined;
  }
  if (outlet === undefined) return;
  outlet.kept.session = session;
  const word: Follow = { session, token: formatToken({ key: spot.key, toSpot: true, secret: outlet.kept.secret }) };
  tell(spot, member, "$follow", word);
}

/** `$follow`. */
export function follow({ object: actor }: TurnSelf, payload: Uint8Array): void {
  const { session, token } = plainCodec.decode(payload) as Follow;
  const outlet = ownOutlet(actor);
  if (outlet?.kept.secret === session) outlet.say("room", token);
}
