import type { HandoverError } from "../../../common/error.ts";
import { idOfKey, typeOfKey } from "../../../common/key.ts";
import type { LiveObject } from "../../core/object.ts";
import { encodeAs } from "../../core/schema.ts";
import { post, systemCall } from "../../core/system-calls.ts";
import { hasCode } from "../../link/calls.ts";
import type { Query } from "../../link/rooms/query.ts";
import { type Match, suitsSchema, type Wish } from "./formats.ts";

// How a `joinOrCreate` finds the Spot that it is a wish for. Until it has one, its `spot` is a type with an empty id.

const avoidedMax = 8;

export function isSeeking(wish: Wish): wish is Wish & { readonly match: Match } {
  return wish.match !== undefined && idOfKey(wish.spot) === "";
}

/** What to try after a room has turned a matched join down, if anything. */
export function secondChoice(wish: Wish, error: HandoverError): Wish | undefined {
  if (wish.match === undefined || isSeeking(wish)) return undefined;
  if (hasCode(error, "SpotFull", "SpotLocked", "SpotClosing", "NotFound")) return elsewhere(wish);
  if (wish.creation === undefined)
    return hasCode(error, "UnknownHandler", "SetAside", "StateIncompatible") ? elsewhere(wish) : undefined;
  // In a roll, the Actor's new room can start on a host with no `$match`. It was made for this join, so it needs no check.
  return hasCode(error, "UnknownHandler") ? { ...wish, match: undefined } : undefined;
}

/** The same wish, for any room but the one that it has tried. */
export function elsewhere(wish: Wish): Wish {
  const match = { ...wish.match!, avoid: [...wish.match!.avoid, idOfKey(wish.spot)].slice(-avoidedMax) };
  return { ...wish, spot: `${typeOfKey(wish.spot)}/`, creation: undefined, match };
}

/** Resolves with the same wish for one room. A client's wish gets the Actor's own room if that suits it. */
export async function seek(
  actor: LiveObject,
  wish: Wish & { readonly match: Match },
  timeoutMs: number,
  stillMatters: () => boolean,
): Promise<Wish> {
  const { query, isChecked, args, avoid } = wish.match;
  const { key: member, spot: present, uplink } = actor;
  const type = typeOfKey(wish.spot);
  const isInSuch = present !== "" && typeOfKey(present) === type;
  if (isInSuch && wish.asker !== undefined) {
    const call = systemCall(actor, present, true, "$suits", encodeAs(suitsSchema, { member, query }));
    const suits = await post(actor, { ...call, wantsReply: true, timeoutMs }).catch((caught: unknown) => {
      if (!hasCode(caught, "NotFound", "UnknownHandler", "HandlerFailed")) throw caught;
    });
    if (suits === true && actor.spot === present) return { ...wish, spot: present };
  }
  const question = {
    kind: "match",
    query: JSON.parse(query) as Query,
    isChecked,
    member,
    mayCreate: args !== undefined,
    avoid: isInSuch ? [...avoid, idOfKey(present)] : avoid,
  } as const;
  const { id, isNew } = await uplink.finder.ask(type, question, timeoutMs, stillMatters);
  return { ...wish, spot: `${type}/${id}`, creation: isNew ? args : undefined };
}

/** Lets the index give the seat that it has promised to another, and wait no longer for a room that will not be made. */
export function stopSeeking({ uplink, key }: LiveObject, wish: Wish): void {
  if (wish.match !== undefined) uplink.finder.release(typeOfKey(wish.spot), key);
}
