import { HandoverError } from "../../../common/error.ts";
import { typeOfKey } from "../../../common/key.ts";
import { MembershipFormat } from "../../../proto/gen/handover/app/v1/app_format.ts";
import { runHook } from "../../core/hooks.ts";
import { TurnSelf } from "../../core/object.ts";
import { decodeAs, encodeAs, text } from "../../core/schema.ts";
import { notify, systemCall } from "../../core/system-calls.ts";
import { addressOf, decodePayload } from "../../link/payload.ts";
import { runEntryHook } from "./entry-spot.ts";
import { absenceSchema } from "./formats.ts";
import { removeMember } from "./members.ts";
import { observers } from "./observers.ts";
import { cameTooLate } from "./roster.ts";
import { elsewhere } from "./seeking.ts";
import { beginStay } from "./stays.ts";
import { endWish, ensureWishes, giveSeatBack, tellFailure, wishesOf } from "./wishes.ts";

// What an Actor does when its Spot has changed.

/** `$entered`. For the Actor's hooks, a Spot in which it is unwelcome counts as the Entry Spot. */
export async function entered(self: TurnSelf, bytes: Uint8Array): Promise<unknown> {
  const { object: actor, catalogue } = self;
  const { spot, previousSpot, payload, closing } = MembershipFormat.decode(bytes);
  const wishes = ensureWishes(actor);
  const { current, kick, unwelcomeIn } = wishes;
  if (spot !== "" && current?.spot === spot) beginStay(actor, current.id);
  const isUnwelcome = spot !== "" && (closing || cameTooLate(actor));
  const from = previousSpot === unwelcomeIn ? "" : previousSpot;
  const to = isUnwelcome ? "" : spot;
  wishes.unwelcomeIn = isUnwelcome ? spot : undefined;
  const missed = to === "" && current !== undefined && current.spot !== "" ? current : undefined;
  const triesAgain = missed !== undefined && (missed.creation ?? missed.match) !== undefined;
  if (triesAgain)
    wishes.paused = { ...(missed.match === undefined ? missed : elsewhere(missed)), id: self.uplink.newId() };
  if (missed !== undefined || current === undefined || current.spot === spot) endWish(self);

  if (from !== to) {
    for (const observer of observers) observer.spotChanged?.(actor);
    const { reason, detail } = kick?.spot === from ? kick : { reason: "left", detail: "" };
    await (from === ""
      ? runEntryHook(self, "onLeave")
      : runHook(self, "onLeft", { spot: addressOf(from), reason, detail }));
    if (to === "") await runEntryHook(self, "onJoined");
  }
  if (missed !== undefined && !triesAgain) {
    const error = new HandoverError(
      isUnwelcome ? "SpotClosing" : "NotFound",
      "the Spot was destroyed as the Actor joined it",
    );
    return tellFailure(self, missed, error);
  }
  if (to === "" || from === to) return undefined;
  const type = typeOfKey(to);
  const reply = decodePayload(catalogue.codecOf(type), payload);
  return runHook(self, "onJoined", {
    spot: addressOf(to),
    reply,
    is: (other: { type: string }) => other.type === type,
  });
}

/** `$doubt`. The answer follows any `$left` of this Actor, so the Spot acts on it only if that `$left` was lost. */
export function answerDoubt({ object: actor }: TurnSelf, payload: Uint8Array): void {
  const spot = decodeAs(text, payload);
  if (actor.spot === spot) return;
  notify(actor, systemCall(actor, spot, true, "$out", encodeAs(absenceSchema, { member: actor.key, reason: "lost" })));
}

/** The last turn of an Actor. A PerActor Spot hears of it from the sidecar. */
export function leaveForGood(self: TurnSelf): unknown {
  const { object: actor, turn } = self;
  const { current, paused, unwelcomeIn } = wishesOf.get(actor) ?? {};
  giveSeatBack(actor, current);
  giveSeatBack(actor, paused);
  const { root } = actor.queue;
  // A Spot in which the Actor is unwelcome hears of it without running a hook.
  const told = root !== actor && removeMember(new TurnSelf(turn, root), actor.key, "destroyed");
  return actor.spot === "" || actor.spot === unwelcomeIn ? runEntryHook(self, "onLeave") : told;
}
