import { typeOfKey } from "../../common/key.ts";
import { plainCodec } from "../codec/index.ts";
import { ignore } from "../runtime/calls.ts";
import type { LiveObject } from "../runtime/live-object.ts";
import type { TurnSelf } from "../runtime/self.ts";
import { newKept, type Outlet } from "./outlet.ts";
import { addOutlet, ownOutlet } from "./sessions.ts";
import { awaitClient, close, remove } from "./streams.ts";
import { formatToken, newSecret } from "./token.ts";

// The members of a PerActor Spot may be on any host, so the Spot has a stream of its own to each member's client. It
// opens one as the member joins, so as to miss nothing. The member says whether it has a session (`$listen`), and
// passes the stream's token on to its client (`$follow`). A crash of a host can take either word, so at its gateway's
// next check the member asks once more (`$confirm`), and goes on doing so until it has an answer.

interface Listen {
  readonly member: string;
  /** The secret of the member's own stream, or empty if it has no session. */
  readonly session: string;
}

interface Follow {
  readonly session: string;
  readonly token: string;
}

/** A word that is dropped can cost its client the session, so it outlasts any outage. */
const wordMs = 24 * 3_600_000;
/** Far more rooms than a member can enter while a word is on its way. */
const followedTokens = 8;

function tell(
  from: LiveObject,
  key: string,
  handler: "$listen" | "$follow" | "$confirm",
  word: Listen | Follow,
): Promise<unknown> {
  const call = from.systemCall(key, handler !== "$follow", handler, plainCodec.encode(word, "session"));
  call.timeoutMs = wordMs;
  call.wantsReply = handler === "$confirm";
  return from.post(call).catch(ignore);
}

function tokenOf(spot: LiveObject, secret: string): string {
  return formatToken({ key: spot.key, toSpot: true, secret });
}

function isInPerActorRoom(actor: LiveObject): boolean {
  return actor.spot !== "" && actor.unit.root === actor;
}

export function openRoomStream(spot: LiveObject, member: string): Outlet | undefined {
  const { runtime, blueprint } = spot;
  const access = runtime.catalogue.types.get(typeOfKey(member))?.access;
  if (blueprint.mode !== "PerActor" || access === undefined) return undefined;
  const outlet = addOutlet(spot, newKept(newSecret(), access, member));
  awaitClient(outlet);
  return outlet;
}

export function closeRoomStream({ sessions }: LiveObject, member: string): void {
  const outlet = sessions?.open.get(member);
  if (outlet !== undefined) close(outlet, "Left", "");
}

/** Call it when an Actor's session or Spot has changed. */
export function tellRoom(actor: LiveObject): void {
  if (!isInPerActorRoom(actor) || actor.blueprint.access === undefined) return;
  const kept = ownOutlet(actor)?.kept;
  if (kept !== undefined) kept.unconfirmed++;
  void tell(actor, actor.spot, "$listen", { member: actor.key, session: kept?.secret ?? "" });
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
  void tell(spot, member, "$follow", { session, token: tokenOf(spot, outlet.kept.secret) });
}

/** `$follow`. */
export function follow({ object: actor }: TurnSelf, payload: Uint8Array): void {
  const { session, token } = plainCodec.decode(payload) as Follow;
  const outlet = ownOutlet(actor);
  if (outlet?.kept.secret === session) passOn(outlet, token);
}

function passOn(outlet: Outlet, token: string): void {
  const { kept } = outlet;
  if (kept.followed.includes(token)) return;
  kept.followed = [...kept.followed, token].slice(-followedTokens);
  outlet.say("room", token);
}

/** Call it now and then for an Actor's stream whose client is connected. */
export function confirmRoom(outlet: Outlet): void {
  const { object: actor, kept } = outlet;
  const { unconfirmed } = kept;
  if (unconfirmed === 0 || outlet.isConfirming || outlet !== ownOutlet(actor)) return;
  if (!isInPerActorRoom(actor) || actor.unit.phase !== "running" || actor.joins !== undefined) return;
  outlet.isConfirming = true;
  void tell(actor, actor.spot, "$confirm", { member: actor.key, session: kept.secret }).then((token) => {
    outlet.isConfirming = false;
    if (typeof token !== "string") return;
    outlet.later("$confirm", () => {
      if (kept.unconfirmed !== unconfirmed) return;
      kept.unconfirmed = 0;
      passOn(outlet, token);
    });
  });
}

/** `$confirm`. A member that has no stream has missed pushes, so it gets a token that ends its session as lost. */
export function confirmStream({ object: spot }: TurnSelf, payload: Uint8Array): string | undefined {
  const { member, session } = plainCodec.decode(payload) as Listen;
  if (!spot.roster?.members.has(member)) return undefined;
  const kept = spot.sessions?.open.get(member)?.kept;
  return tokenOf(spot, kept?.session === session ? kept.secret : newSecret());
}
