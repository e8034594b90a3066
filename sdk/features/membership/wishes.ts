import { type Failure, fromFailure, HandoverError, toFailure } from "../../../common/error.ts";
import { Start } from "../../../proto/gen/handover/model/v1/model_pb.ts";
import type { JoinOptions } from "../../api/self.ts";
import { ifUndone } from "../../core/checkpoints.ts";
import { Attachment } from "../../core/feature.ts";
import { addChore, runHook } from "../../core/hooks.ts";
import type { LiveObject, TurnSelf } from "../../core/object.ts";
import { ObjectRef } from "../../core/ref.ts";
import { decodeAs, encodeAs } from "../../core/schema.ts";
import { notify, post, systemCall } from "../../core/system-calls.ts";
import { ActionAlarm } from "../../link/agenda.ts";
import { hasCode } from "../../link/calls.ts";
import { addressOf, checkedMs, checkOptions, nestPayload, noBytes } from "../../link/payload.ts";
import { applicationSchema, approvalSchema, kickSchema, releaseSchema, type Wish, type Wishes } from "./formats.ts";
import { observers } from "./observers.ts";
import { isSeeking, secondChoice, seek, stopSeeking } from "./seeking.ts";
import { isEarlierStay } from "./stays.ts";

// How an Actor sets out for another Spot. entering.ts has what happens when it gets there.

const retryMs = { first: 4, longest: 500 };
/** How long an Actor that has landed in a closing Spot waits for that Spot's `$kick`. */
const kickWaitMs = 1_000;

/** Undefined on an Actor with no join, leave or kick pending. */
export const wishesOf: Attachment<Wishes> = new Attachment();
/** Wishes that the sidecar is carrying out. They can no longer be paused for a leave. */
const moving = new WeakSet<Wish>();
/** Wishes that the running turn has made. They take effect when that turn ends. */
const fresh = new WeakSet<Wish>();

/**
 * The Spot that the Actor's own turns are told it is in. Once it is sure to leave, that is none, or a turn that checks
 * and then acts would act on a membership that is about to end.
 */
export function visibleSpot(self: TurnSelf): string {
  const { live: actor, turn } = self;
  const wishes = wishesOf.get(actor);
  if (wishes === undefined) return actor.spot;
  if (wishes.unwelcomeIn === actor.spot) return "";
  // A Spot that calls a member still has it, and `onJoined` is about the Spot that it has just entered.
  if (turn.work.object !== actor || turn.work.name === "$entered") return actor.spot;
  const isLeaving = wishes.current?.spot === "" && wishes.current.from?.spot === actor.spot;
  return isLeaving || mustLeave(actor, wishes) ? "" : actor.spot;
}

function mustLeave({ spot }: LiveObject, { kick, next }: Wishes): boolean {
  return spot !== "" && (kick?.spot === spot || (next?.spot === "" && !fresh.has(next)));
}

export function wishToJoin(
  self: TurnSelf,
  spot: ObjectRef,
  request: unknown,
  options: JoinOptions = {},
  asker?: string,
): void {
  if (!(spot instanceof ObjectRef))
    throw new HandoverError("InvalidArgument", "join takes a reference, as in self.join(self.spot(type, id))");
  checkOptions("join", options, ["timeoutMs", "orCreate", "args"]);
  if (options.orCreate && spot.generation !== undefined)
    throw new HandoverError("InvalidArgument", "a pinned reference starts nothing, so it cannot go with `orCreate`");
  const key = spot.checkedKey();
  addWish(self, {
    spot: key,
    generation: spot.generation ?? 0,
    request: nestPayload(spot.codec, request, "request"),
    creation: options.orCreate ? nestPayload(spot.codec, options.args, "args") : undefined,
    deadline: self.uplink.clock.now() + checkedMs("timeoutMs", options.timeoutMs),
    mayBeThere: visibleSpot(self) !== key,
    id: self.uplink.newId(),
    failures: 0,
    asker,
  });
}

export function wishToLeave(self: TurnSelf, asker?: string): void {
  addWish(self, { ...newLeave(), asker });
}

function newLeave(): Wish {
  return { id: "", spot: "", generation: 0, request: noBytes, deadline: Infinity, failures: 0 };
}

export function ensureWishes(actor: LiveObject): Wishes {
  return wishesOf.get(actor) ?? wishesOf.set(actor, {});
}

export function addWish(self: TurnSelf, wish: Wish): void {
  const actor = self.live;
  if (actor.blueprint.kind !== "actor") throw new HandoverError("WrongType", "only an Actor can join or leave a Spot");
  const wishes = ensureWishes(actor);
  const replaced = wishes.next;
  fresh.add((wishes.next = wish));
  ifUndone(actor, () => (wishes.next = replaced));
  self.turn.startsMore = true;
  self.turn.afterwards(() => {
    fresh.delete(wish);
    advance(actor);
  });
}

/** `$kick`. */
export function kicked({ object: actor, turn, uplink }: TurnSelf, payload: Uint8Array): void {
  const { retry, joinId, ...kick } = decodeAs(kickSchema, payload);
  if (actor.spot !== kick.spot || isEarlierStay(actor, joinId)) return;
  const wishes = ensureWishes(actor);
  // An Actor that knows that it is unwelcome has kept its wish itself.
  if (retry !== undefined && wishes.current === undefined && wishes.unwelcomeIn !== kick.spot) {
    const { request, creation, remainingMs } = retry;
    const deadline = uplink.clock.now() + remainingMs;
    wishes.next ??= { id: uplink.newId(), spot: kick.spot, generation: 0, request, creation, deadline, failures: 0 };
  }
  wishes.kick ??= kick;
  turn.afterwards(() => advance(actor));
}

/** Sets out on the next wish, unless one is under way. A kick or a leave pauses a join that still waits for approval. */
export function advance(actor: LiveObject): void {
  const wishes = wishesOf.get(actor);
  if (wishes === undefined || actor.gone) return;
  const { current } = wishes;
  const hasToLeave = mustLeave(actor, wishes);
  if (current !== undefined) {
    // Approval can take as long as another room likes, and that room may be waiting for this Actor to leave.
    const canPause = current.spot !== "" && current.from?.spot === actor.spot && !moving.has(current);
    if (!hasToLeave || !canPause) return;
    // A copy, so that the answers to the attempts so far no longer count.
    wishes.paused = { ...current };
    wishes.current = undefined;
  }
  if (wishes.kick?.spot !== actor.spot) wishes.kick = undefined;
  if (wishes.unwelcomeIn !== actor.spot) wishes.unwelcomeIn = undefined;
  if (hasToLeave && (wishes.kick ?? wishes.paused) !== undefined) return setOut(actor, wishes, newLeave());
  const wish = wishes.paused ?? wishes.next;
  if (wish !== undefined && fresh.has(wish)) return;
  if (wishes.unwelcomeIn !== undefined && (wish === undefined || wish.spot === actor.spot))
    return awaitKick(actor, wishes);
  if (wish === undefined) return wishesOf.clear(actor);
  wishes[wish === wishes.paused ? "paused" : "next"] = undefined;
  if (wish.spot === actor.spot && (wish.spot === "" || wish.mayBeThere === true)) return advance(actor);
  setOut(actor, wishes, wish);
}

/**
 * An unwelcome Actor lets the closing Spot's `$kick` come first, since a late one would throw it out of a new Spot with
 * the same id. But the closing Spot may be stuck in a turn, or a crash may have taken the `$kick`.
 */
function awaitKick(actor: LiveObject, wishes: Wishes): void {
  const { spot, uplink } = actor;
  const leaveUnasked = (): void => {
    if (wishes.unwelcomeIn !== spot) return;
    wishes.kick ??= { spot, reason: "closed", detail: "" };
    advance(actor);
  };
  uplink.agenda.set(new ActionAlarm(leaveUnasked), uplink.clock.now() + kickWaitMs);
}

function setOut(actor: LiveObject, wishes: Wishes, wish: Wish): void {
  wishes.current = wish;
  wish.from = { spot: actor.spot };
  if (wish.spot !== actor.spot) return attempt(actor, wish);
  giveUp(actor, wish, new HandoverError("AlreadyExists", `the Actor is in ${JSON.stringify(wish.spot)} already`));
}

function isUnderWay(actor: LiveObject, wish: Wish): boolean {
  return !actor.gone && wishesOf.get(actor)?.current === wish;
}

/** The Actor has just changed Spots, and `$entered` has yet to run. */
export function awaitsNews(actor: LiveObject): boolean {
  return (wishesOf.get(actor)?.current?.from?.spot ?? actor.spot) !== actor.spot;
}

/** Every attempt asks anew, which renews the seat and notices a Spot that has begun to close. */
function attempt(actor: LiveObject, wish: Wish): void {
  if (!isUnderWay(actor, wish)) return;
  const { link, clock } = actor.uplink;
  if (wish.spot === "") return link.send({ case: "join", value: { slot: actor.slot } });
  const remainingMs = Math.ceil(wish.deadline - clock.now());
  if (remainingMs <= 0) return giveUp(actor, wish, new HandoverError("DeadlineExceeded", "the join ran out of time"));

  if (isSeeking(wish)) {
    return void seek(actor, wish, remainingMs, () => isUnderWay(actor, wish)).then(
      (found) => replaceWish(actor, wish, found),
      (caught: unknown) => attemptFailed(actor, wish, fromFailure(toFailure(caught))),
    );
  }

  const { id: joinId, spot, request, creation, match } = wish;
  const application = { member: actor.key, joinId, request, creation, remainingMs, query: match?.query };
  const call = systemCall(actor, spot, true, match ? "$match" : "$approve", encodeAs(applicationSchema, application));
  post(actor, { ...call, wantsReply: true, generation: wish.generation, timeoutMs: remainingMs }).then(
    (answer) => {
      if (!isUnderWay(actor, wish)) return;
      const { generation, reply: payload } = approvalSchema.read(answer, 0);
      const timeoutMs = Math.max(1, wish.deadline - clock.now());
      moving.add(wish);
      link.send({ case: "join", value: { slot: actor.slot, spot, generation, payload, timeoutMs } }, payload.length);
    },
    (caught: unknown) => {
      if (creation !== undefined && hasCode(caught, "NotFound")) createSpot(actor, wish, creation);
      else attemptFailed(actor, wish, fromFailure(toFailure(caught)));
    },
  );
}

/** It takes a turn, so that the store knows which Spot the Actor asks before that Spot does. */
function replaceWish(actor: LiveObject, wish: Wish, next: Wish): void {
  if (!isUnderWay(actor, wish)) return;
  addChore(actor, "$match", ({ turn }) => {
    if (!isUnderWay(actor, wish)) return;
    const wishes = ensureWishes(actor);
    wishes.current = next;
    if (next.asker !== undefined) for (const observer of observers) observer.spotChosen?.(actor, next.asker, next.spot);
    turn.afterwards(() => {
      if (next.creation !== undefined) createSpot(actor, next, next.creation);
      else if (isUnderWay(actor, next)) setOut(actor, wishes, next);
    });
  });
  actor.queue.pump();
}

/** Outside any turn, so that two rooms whose members swap places never wait for each other. */
function createSpot(actor: LiveObject, wish: Wish, args: Buffer): void {
  if (!isUnderWay(actor, wish)) return;
  const call = systemCall(actor, wish.spot, true, "$getOrCreate", args);
  const timeoutMs = Math.max(1, Math.ceil(wish.deadline - actor.uplink.clock.now()));
  post(actor, { ...call, start: Start.ALWAYS, wantsReply: true, mayRetire: true, timeoutMs }).then(
    () => attempt(actor, wish),
    (caught: unknown) => attemptFailed(actor, wish, fromFailure(toFailure(caught))),
  );
}

export function joinFailed(actor: LiveObject, why: Failure): void {
  const wish = wishesOf.get(actor)?.current;
  if (wish !== undefined) attemptFailed(actor, wish, fromFailure(why));
}

function attemptFailed(actor: LiveObject, wish: Wish, error: HandoverError): void {
  if (!isUnderWay(actor, wish)) return;
  moving.delete(wish);
  const other = secondChoice(wish, error);
  if (other !== undefined) {
    replaceWish(actor, wish, other);
    return advance(actor);
  }
  const { agenda, clock, random } = actor.uplink;
  const waitMs = Math.min(retryMs.first * 2 ** wish.failures++, retryMs.longest) * (0.5 + random());
  const mayPass =
    wish.spot === "" ||
    (wish.creation !== undefined && hasCode(error, "NotFound", "SpotClosing", "StaleGeneration")) ||
    hasCode(error, "Busy", "TargetUnavailable", "RelocationFailed", "Overloaded", "OutcomeUnknown", "StoreUnavailable");
  if (!mayPass || clock.now() + waitMs >= wish.deadline) return giveUp(actor, wish, error);
  agenda.set(new ActionAlarm(() => attempt(actor, wish)), clock.now() + waitMs);
  advance(actor);
}

/** The wish stays in the image until its hook runs, so a move that comes between does not lose the news. */
function giveUp(actor: LiveObject, wish: Wish, error: HandoverError): void {
  addChore(actor, "onJoinFailed", (self) => {
    if (!isUnderWay(actor, wish)) return undefined;
    if (!hasCode(error, "NotFound", "WrongType", "StaleGeneration", "SpotFull", "Refused", "AlreadyExists"))
      giveSeatBack(actor, wish);
    stopSeeking(actor, wish);
    endWish(self);
    return tellFailure(self, wish, error);
  });
  actor.queue.pump();
}

export function tellFailure(self: TurnSelf, { spot, asker }: Wish, error: HandoverError): unknown {
  const { key, blueprint, uplink } = self.object;
  if (asker !== undefined) {
    for (const observer of observers) observer.joinFailed?.(self.object, asker, error);
    // A client that asks for the room that it is in has what it wants.
    if (error.code === "AlreadyExists") return undefined;
  } else if (!blueprint.hooks["onJoinFailed"]) uplink.log.warn({ key, spot, err: error }, "a join failed");
  return runHook(self, "onJoinFailed", { spot: addressOf(spot), error });
}

export function giveSeatBack(actor: LiveObject, wish: Wish | undefined): void {
  if (wish === undefined || wish.spot === "" || isSeeking(wish)) return;
  const release = encodeAs(releaseSchema, { member: actor.key, joinId: wish.id });
  notify(actor, systemCall(actor, wish.spot, true, "$release", release));
}

/** The current wish has come true or failed, and the next sets out when this turn ends. */
export function endWish({ object: actor, turn }: TurnSelf): void {
  ensureWishes(actor).current = undefined;
  turn.afterwards(() => advance(actor));
}

/** Goes on with what the Actor was doing on its last host. */
export function resumeWishes(actor: LiveObject, crashed: boolean): void {
  const wishes = wishesOf.get(actor);
  if (wishes === undefined) return;
  const { current } = wishes;
  if (awaitsNews(actor) && !crashed) return;
  if (current !== undefined && current.from?.spot === actor.spot && current.spot !== actor.spot)
    attempt(actor, current);
  else wishes.current = undefined;
  advance(actor);
}
