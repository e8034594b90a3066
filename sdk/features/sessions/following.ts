import type { LiveObject, TurnSelf } from "../../core/object.ts";
import { decodeAs, encodeAs } from "../../core/schema.ts";
import { notify, post, systemCall } from "../../core/system-calls.ts";
import { ignore } from "../../link/calls.ts";
import { parseToken } from "../../link/token.ts";
import { wishesOf } from "../membership/wishes.ts";
import { accessOf } from "./access.ts";
import { followSchema, listenSchema, unfollowSchema } from "./formats.ts";
import { type Outlet, ownOutlet } from "./outlet.ts";

// How an Actor's client comes to follow the Actor's PerActor room, and stops. rooms.ts has the room's side.

/** Far more rooms than a member can enter while a message is on its way. */
const followedTokens = 8;
/** A client whose session the server has ended waits 3 s for its room's last pushes. */
export const lastPushesMs = 5_000;

function isInPerActorRoom(actor: LiveObject): boolean {
  return actor.spot !== "" && actor.queue.root === actor;
}

function sessionSecret(actor: LiveObject): string {
  return ownOutlet(actor)?.kept.secret ?? "";
}

/** Call it when an Actor's session or Spot has changed. */
export function tellRoom(actor: LiveObject): void {
  if (!isInPerActorRoom(actor) || accessOf(actor.blueprint) === undefined) return;
  const { spot, key: member } = actor;
  const session = sessionSecret(actor);
  if (session !== "") ownOutlet(actor)!.kept.unconfirmed++;
  notify(actor, systemCall(actor, spot, true, "$listen", encodeAs(listenSchema, { member, session })), {
    stillMatters: () => actor.spot === spot && sessionSecret(actor) === session,
  });
}

/** `$follow`. */
export function follow({ object: actor }: TurnSelf, payload: Uint8Array): void {
  const { session, token } = decodeAs(followSchema, payload);
  const outlet = ownOutlet(actor);
  if (outlet?.kept.secret === session) passOn(outlet, token);
  else unfollow(actor, [token], 0);
}

function passOn(outlet: Outlet, token: string): void {
  const { kept } = outlet;
  if (kept.followed.includes(token)) return;
  kept.followed = [...kept.followed, token].slice(-followedTokens);
  outlet.say("room", token);
}

/** Tells rooms that the client will not come for these streams after `afterMs`, so that none waits for it to close. */
export function unfollow(actor: LiveObject, tokens: readonly string[], afterMs: number): void {
  for (const { key, secret } of tokens.flatMap((token) => parseToken(token) ?? []))
    notify(actor, systemCall(actor, key, true, "$unfollow", encodeAs(unfollowSchema, { secret, afterMs })));
}

/** Call it now and then for an Actor's stream whose client is connected. */
export function confirmRoom(outlet: Outlet): void {
  const { object: actor, kept } = outlet;
  const { unconfirmed } = kept;
  if (unconfirmed === 0 || outlet.isConfirming || outlet !== ownOutlet(actor)) return;
  if (!isInPerActorRoom(actor) || actor.queue.phase !== "running" || wishesOf.get(actor) !== undefined) return;
  outlet.isConfirming = true;
  const listen = encodeAs(listenSchema, { member: actor.key, session: kept.secret });
  void post(actor, { ...systemCall(actor, actor.spot, true, "$confirm", listen), wantsReply: true })
    .catch(ignore)
    .then((token) => {
      outlet.isConfirming = false;
      if (typeof token !== "string") return;
      outlet.later("$confirm", () => {
        if (kept.unconfirmed !== unconfirmed) return;
        kept.unconfirmed = 0;
        passOn(outlet, token);
      });
    });
}
