import type { HandoverError } from "../../../common/error.ts";
import { typeOfKey } from "../../../common/key.ts";
import type { CallCode } from "../../../proto/handover/client/v1/client.ts";
import type { Gate } from "../../api/sessions.ts";
import type { Blueprint } from "../../core/blueprint.ts";
import { ifUndone } from "../../core/checkpoints.ts";
import { addChore } from "../../core/hooks.ts";
import type { LiveObject, TurnSelf } from "../../core/object.ts";
import { addressOf } from "../../link/payload.ts";
import { isRecord } from "../../link/rooms/query.ts";
import type { Wish } from "../membership/formats.ts";
import { wishesOf, wishToJoin, wishToLeave } from "../membership/wishes.ts";
import { answersLater, CallFailure, validated } from "../sessions/client-calls.ts";
import { failText, frameText } from "../sessions/events.ts";
import { ownOutlet } from "../sessions/outlet.ts";
import { asCallFailure, doorsOf, openType, pace } from "./doors.ts";
import { type AwaitedJoin, ensureVisit, visits } from "./formats.ts";
import { wishToMatch } from "./matches.ts";

// A client's joins and leaves. Each is a wish of its Actor's, and is answered once that wish is over. Both are in the
// Actor's image, so whichever host the Actor is on by then gives the answer, and only one does.

/** With `pace`, this bounds the rooms that one client can have made. */
const joinCostMs = 1_000;
const toldCodes: Partial<Record<string, CallCode>> = {
  Refused: "Refused",
  SpotFull: "SpotFull",
  SpotLocked: "SpotLocked",
  NotFound: "NotFound",
  SpotClosing: "NotFound",
  InvalidArgument: "InvalidArgument",
};

/** `$join`. The input is `[how, type, options]`. */
export function joinForClient(self: TurnSelf, input: unknown, call: number): unknown {
  const [how, type, options = {}] = Array.isArray(input) ? (input as unknown[]) : [];
  if ((how !== "match" && how !== "join" && how !== "create") || !isRecord(options))
    throw new CallFailure("InvalidArgument", "a join is [how, type, options], where how is match, join or create");
  const blueprint = openType(self.object, type, how === "create" ? "create" : "join");
  checkMayLeave(self.object);
  const { join, create } = doorsOf(blueprint);
  const { request, args, ...rest } = options;
  const mayCreate = how !== "join" && create !== undefined;
  const known = { match: ["where", "orderBy"], join: ["id"], create: [] as string[] }[how];
  if (Object.keys(rest).some((name) => !known.includes(name)))
    throw new CallFailure(
      "InvalidArgument",
      `the options of this join are ${[...known, "request", "args"].join(", ")}`,
    );
  return passed(self, join, request, "request", (checkedRequest) =>
    passed(self, mayCreate ? create : undefined, args, "args", (checkedArgs) => {
      pace(self.object, joinCostMs);
      const wanted = { ...rest, request: checkedRequest, args: checkedArgs };
      return awaitWish(self, call, (asker) => {
        if (how === "match") wishToMatch(self, blueprint, wanted, { asker, mayCreate });
        else wishFor(self, blueprint, how === "join" ? rest["id"] : self.uplink.newId(), wanted, mayCreate, asker);
      });
    }),
  );
}

function wishFor(
  self: TurnSelf,
  blueprint: Blueprint,
  id: unknown,
  { request, args }: { request: unknown; args: unknown },
  isNew: boolean,
  asker: string,
): void {
  wishToJoin(self, self.spot(blueprint, id as string), request, isNew ? { orCreate: true, args } : {}, asker);
}

function passed(
  self: TurnSelf,
  gate: Gate = true,
  input: unknown,
  name: string,
  next: (value: unknown) => unknown,
): unknown {
  if (gate !== true || input === undefined) return validated(self, gate, input, name, next);
  throw new CallFailure("InvalidArgument", `this type of room takes no \`${name}\` from clients`);
}

/** `$within`. A client asks it while it waits for the view of a room that it has joined. */
export function checkWithin({ object: actor }: TurnSelf, spot: unknown): void {
  if (actor.spot !== spot) throw new CallFailure("Left", "the Actor has left the room");
}

/** `$leave`. */
export function leaveForClient(self: TurnSelf, _input: unknown, call: number): unknown {
  checkMayLeave(self.object);
  return awaitWish(self, call, (asker) => wishToLeave(self, asker));
}

/** A client cannot take its Actor out of a room that is closed to clients, or off its way to one. */
function checkMayLeave(actor: LiveObject): void {
  for (const spot of spotsOf(actor)) openType(actor, typeOfKey(spot), "join");
}

/** Without this, a player who has gone would keep a seat, and a room that closes when empty would stay. */
export function leaveWithSession(self: TurnSelf): void {
  const { object: actor, catalogue } = self;
  const blueprint = catalogue.types.get(typeOfKey(spotsOf(actor).at(-1) ?? ""));
  const { join, keepsSeats } = blueprint === undefined ? {} : doorsOf(blueprint);
  if (join !== undefined && keepsSeats !== true && ownOutlet(actor) === undefined) wishToLeave(self);
}

function pendingWishes(actor: LiveObject): Wish[] {
  const { current, paused, next } = wishesOf.get(actor) ?? {};
  return [current, paused, next].filter((wish) => wish !== undefined);
}

/** The User Spot that the Actor is in, and those that it is on its way to. */
function spotsOf(actor: LiveObject): string[] {
  return [actor.spot, ...pendingWishes(actor).map(({ spot }) => spot)].filter((spot) => spot !== "");
}

function awaitWish(self: TurnSelf, call: number, makeWish: (asker: string) => void): unknown {
  const { object: actor, uplink } = self;
  const session = ownOutlet(actor)?.kept.secret ?? "";
  const asker = uplink.newId();
  asCallFailure(() => makeWish(asker));
  const { awaited } = ensureVisit(actor);
  awaited.set(asker, { session, call, spot: wishesOf.get(actor)!.next!.spot });
  ifUndone(actor, () => awaited.delete(asker));
  return answersLater;
}

export function noteChoice(actor: LiveObject, asker: string, spot: string): void {
  const awaited = visits.get(actor)?.awaited.get(asker);
  if (awaited !== undefined) awaited.spot = spot;
}

export function noteFailure(actor: LiveObject, asker: string, { code, message }: HandoverError): void {
  const awaited = visits.get(actor)?.awaited.get(asker);
  if (awaited === undefined || code === "AlreadyExists") return;
  const told = toldCodes[code];
  // The other messages are about the fleet, or quote the app's own errors.
  awaited.failure =
    told === undefined ? ["JoinFailed", `the server could not complete the join: ${code}`] : [told, message];
}

/** Call it after an Actor's turns. A wish ends in many ways, so this looks at what is left, and not at what has happened. */
export function reviewAwaited(actor: LiveObject): void {
  for (const [asker, awaited] of visits.get(actor)?.awaited ?? []) {
    if (pendingWishes(actor).some((wish) => wish.asker === asker)) continue;
    addChore(actor, "$join", () => visits.get(actor)?.awaited.delete(asker) && answer(actor, awaited));
  }
}

function answer(actor: LiveObject, { session, call, spot, failure }: AwaitedJoin): void {
  const outlet = ownOutlet(actor);
  if (outlet?.kept.secret !== session) return;
  if (failure !== undefined) return outlet.answer(call, failText(call, failure[0] as CallCode, failure[1]));
  if (actor.spot !== spot)
    return outlet.answer(call, failText(call, "JoinFailed", "a later join or leave has taken its place"));
  outlet.answer(call, frameText(`"reply",${call}`, spot === "" ? undefined : addressOf(spot), "the reply"));
}
