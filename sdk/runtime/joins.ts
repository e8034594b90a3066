import { type Failure, fromFailure, HandoverError, toFailure } from "../../common/error.ts";
import { typeOfKey } from "../../common/key.ts";
import { encode } from "../../proto/format/index.ts";
import { createMembership, MembershipFormat } from "../../proto/gen/handover/app/v1/app_format.ts";
import { Start } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { JoinOptions, LeaveReason, Left } from "../api/self.ts";
import { plainCodec } from "../codec/index.ts";
import { tellRoom } from "../sessions/rooms.ts";
import { ActionAlarm } from "./agenda.ts";
import { hasCode, ignore } from "./calls.ts";
import { runEntryHook } from "./lifecycle.ts";
import type { LiveObject } from "./live-object.ts";
import { addressOf, checkedMs, checkOptions, decodePayload, encodePayload, nestPayload, noBytes } from "./payload.ts";
import { ObjectRef } from "./ref.ts";
import { type Application, type Approval, removeMember } from "./roster.ts";
import { TurnSelf } from "./self.ts";
import { runHook } from "./turn.ts";

// The Actor's side of membership. The Spot's is in roster.ts.

const retryMs = { first: 4, longest: 500 };

/** A wish to be in another Spot. A leave is a wish for the Entry Spot, has no deadline, and needs no approval. */
interface Intent {
  readonly id: string;
  readonly spot: string;
  readonly generation: number;
  readonly request: Buffer;
  /** The arguments that the Spot is created with, if it is missing and may be. */
  readonly creation?: Buffer;
  readonly deadline: number;
  /** The Spot that the Actor was in when it set out, and whether it shared that Spot's queue. */
  from?: { readonly spot: string; readonly shared: boolean };
  failures: number;
}

/** A Spot's word that the Actor has to go. */
export interface Kick {
  readonly spot: string;
  readonly reason: Left["reason"];
  readonly detail: string;
}

/** Undefined on an Actor that has none of these. */
export interface Joins {
  current?: Intent;
  next?: Intent;
  kick?: Kick;
}

export function wishToJoin(self: TurnSelf, spot: ObjectRef, request: unknown, options: JoinOptions = {}): void {
  if (!(spot instanceof ObjectRef))
    throw new HandoverError("InvalidArgument", "join takes a reference, as in self.join(self.spot(type, id))");
  checkOptions("join", options, ["timeoutMs", "orCreate", "args"]);
  if (options.orCreate && spot.generation !== undefined)
    throw new HandoverError("InvalidArgument", "a pinned reference starts nothing, so it cannot go with `orCreate`");
  const deadline = self.runtime.clock.now() + checkedMs("timeoutMs", options.timeoutMs);
  const wished = {
    spot: spot.checkedKey(),
    generation: spot.generation ?? 0,
    request: nestPayload(spot.codec, request, "request"),
    creation: options.orCreate ? nestPayload(spot.codec, options.args, "args") : undefined,
    deadline,
  };
  wish(self, { ...wished, id: self.runtime.newId(), failures: 0 });
}

export function wishToLeave(self: TurnSelf): void {
  wish(self, newLeave());
}

function newLeave(): Intent {
  return { id: "", spot: "", generation: 0, request: noBytes, deadline: Infinity, failures: 0 };
}

function wish(self: TurnSelf, intent: Intent): void {
  const actor = self.live;
  if (actor.blueprint.kind !== "actor") throw new HandoverError("WrongType", "only an Actor can join or leave a Spot");
  (actor.joins ??= {}).next = intent;
  self.turn.afterwards(() => advance(actor));
}

/** `$kick`. */
export function kicked({ object: actor, turn }: TurnSelf, payload: Uint8Array): boolean {
  const kick = plainCodec.decode(payload) as Kick;
  if (actor.spot !== kick.spot) return false;
  (actor.joins ??= {}).kick ??= kick;
  turn.afterwards(() => advance(actor));
  return true;
}

/** Sets out on the next wish, unless one is under way. */
function advance(actor: LiveObject): void {
  const { joins } = actor;
  if (joins === undefined || joins.current !== undefined || actor.gone) return;
  if (joins.kick?.spot !== actor.spot) joins.kick = undefined;
  const intent = joins.kick ? newLeave() : joins.next;
  if (intent === joins.next) joins.next = undefined;
  if (intent === undefined || (intent.spot === "" && actor.spot === "")) {
    actor.joins = undefined;
    return;
  }
  joins.current = intent;
  intent.from = { spot: actor.spot, shared: actor.unit.root !== actor };
  if (intent.spot !== actor.spot) return attempt(actor, intent);
  giveUp(actor, intent, new HandoverError("AlreadyExists", `the Actor is in ${JSON.stringify(intent.spot)} already`));
}

function isUnderWay(actor: LiveObject, intent: Intent): boolean {
  return !actor.gone && actor.joins?.current === intent;
}

/** Every attempt asks anew, which renews the seat and notices a Spot that has begun to close. */
function attempt(actor: LiveObject, intent: Intent): void {
  if (!isUnderWay(actor, intent)) return;
  const { link, clock } = actor.runtime;
  if (intent.spot === "") return link.send({ case: "join", value: { slot: actor.slot } });
  const remainingMs = Math.ceil(intent.deadline - clock.now());
  if (remainingMs <= 0) return giveUp(actor, intent, new HandoverError("DeadlineExceeded", "the join ran out of time"));

  const application: Application = { member: actor.key, joinId: intent.id, request: intent.request, remainingMs };
  const call = actor.systemCall(intent.spot, true, "$approve", plainCodec.encode(application, "request"));
  call.wantsReply = true;
  call.generation = intent.generation;
  call.timeoutMs = remainingMs;
  actor.post(call).then(
    (answer) => {
      if (!isUnderWay(actor, intent)) return;
      const { generation, reply } = answer as Approval;
      const timeoutMs = Math.max(1, intent.deadline - clock.now());
      link.send(
        { case: "join", value: { slot: actor.slot, spot: intent.spot, generation, payload: reply, timeoutMs } },
        reply.length,
      );
    },
    (caught: unknown) => {
      if (intent.creation !== undefined && hasCode(caught, "NotFound")) createSpot(actor, intent, intent.creation);
      else attemptFailed(actor, intent, fromFailure(toFailure(caught)));
    },
  );
}

/** Outside any turn, so that two rooms whose members swap places never wait for each other. */
function createSpot(actor: LiveObject, intent: Intent, args: Buffer): void {
  if (!isUnderWay(actor, intent)) return;
  const call = actor.systemCall(intent.spot, true, "$getOrCreate", args);
  call.start = Start.ALWAYS;
  call.wantsReply = call.mayRetire = true;
  call.timeoutMs = Math.max(1, Math.ceil(intent.deadline - actor.runtime.clock.now()));
  actor.post(call).then(
    () => attempt(actor, intent),
    (caught: unknown) => attemptFailed(actor, intent, fromFailure(toFailure(caught))),
  );
}

export function joinFailed(actor: LiveObject | undefined, why: Failure | undefined): void {
  const intent = actor?.joins?.current;
  if (actor && intent && why) attemptFailed(actor, intent, fromFailure(why));
}

function attemptFailed(actor: LiveObject, intent: Intent, error: HandoverError): void {
  if (!isUnderWay(actor, intent)) return;
  const { agenda, clock, random } = actor.runtime;
  const waitMs = Math.min(retryMs.first * 2 ** intent.failures++, retryMs.longest) * (0.5 + random());
  const mayPass =
    intent.spot === "" ||
    (intent.creation !== undefined && hasCode(error, "NotFound", "SpotClosing", "StaleGeneration")) ||
    hasCode(error, "Busy", "TargetUnavailable", "RelocationFailed", "Overloaded", "OutcomeUnknown", "StoreUnavailable");
  if (!mayPass || clock.now() + waitMs >= intent.deadline) return giveUp(actor, intent, error);
  agenda.set(new ActionAlarm(() => attempt(actor, intent)), clock.now() + waitMs);
}

/** The wish stays in the image until its hook runs, so a move that comes between does not lose the news. */
function giveUp(actor: LiveObject, intent: Intent, error: HandoverError): void {
  const perform = (self: TurnSelf): unknown => {
    if (!isUnderWay(actor, intent)) return undefined;
    if (!hasCode(error, "NotFound", "WrongType", "StaleGeneration", "SpotFull", "Refused", "AlreadyExists"))
      giveSeatBack(actor);
    finish(self);
    if (!actor.blueprint.hooks.onJoinFailed)
      self.runtime.log.warn({ key: actor.key, spot: intent.spot, err: error }, "a join failed");
    return runHook(self, "onJoinFailed", { spot: addressOf(intent.spot), error });
  };
  actor.unit.addChore({ object: actor, name: "onJoinFailed", perform });
  actor.unit.pump();
}

/** Frees the seat of the join that is under way, if there is one. */
export function giveSeatBack(actor: LiveObject): void {
  const intent = actor.joins?.current;
  if (intent === undefined || intent.spot === "") return;
  const seat = encodePayload(plainCodec, { member: actor.key, joinId: intent.id }, "seat");
  // The seat also expires by itself.
  actor.post(actor.systemCall(intent.spot, true, "$release", seat)).catch(ignore);
}

function finish({ object: actor, turn }: TurnSelf): void {
  if (actor.joins !== undefined) actor.joins.current = undefined;
  turn.afterwards(() => advance(actor));
}

/** `$entered`. */
export async function entered(self: TurnSelf, bytes: Uint8Array): Promise<unknown> {
  const { object: actor, runtime } = self;
  const { spot, previousSpot, payload } = MembershipFormat.decode(bytes);
  const { current, kick } = actor.joins ?? {};
  const missed = spot === "" && current !== undefined && current.spot !== "";
  if (missed) giveUp(actor, current, new HandoverError("NotFound", "the Spot was destroyed as the Actor joined it"));
  else if (current?.spot === spot) finish(self);
  if (spot === previousSpot) return undefined;
  tellRoom(actor);
  if (previousSpot === "") {
    await runEntryHook(self, "onLeave");
  } else {
    const { reason, detail } = kick?.spot === previousSpot ? kick : { reason: "left", detail: "" };
    if (!current?.from?.shared) tellSpot(actor, previousSpot, "left");
    await runHook(self, "onLeft", { spot: addressOf(previousSpot), reason, detail });
  }
  if (spot === "") return runEntryHook(self, "onJoined");
  const type = typeOfKey(spot);
  const reply = decodePayload(runtime.catalogue.codecOf(type), payload);
  return runHook(self, "onJoined", {
    spot: addressOf(spot),
    reply,
    is: (other: { type: string }) => other.type === type,
  });
}

/** Tells the Spot of a member that is being destroyed. */
export function announceDestruction({ object: actor, turn }: TurnSelf): unknown {
  const { root } = actor.unit;
  if (root === actor) return tellSpot(actor, actor.spot, "destroyed");
  return removeMember(new TurnSelf(turn, root), actor.key, "destroyed");
}

function tellSpot(actor: LiveObject, spot: string, reason: LeaveReason): void {
  const membership = createMembership({
    member: actor.key,
    spot,
    payload: plainCodec.encode(reason, "reason"),
  });
  actor.post(actor.systemCall(spot, true, "$left", encode(MembershipFormat, membership))).catch(ignore);
}

/** Goes on with what the Actor was doing on its last host. */
export function resumeJoins(actor: LiveObject, crashed: boolean): void {
  const { joins, spot } = actor;
  const intent = joins?.current;
  if (joins === undefined || intent === undefined) return advance(actor);
  if (intent.from?.spot === spot && intent.spot !== spot) return attempt(actor, intent);
  // It has changed Spots, and `$entered` is in its mailbox, unless a crash took that.
  if (!crashed && intent.from?.spot !== spot) return;
  joins.current = undefined;
  advance(actor);
}

export function saveJoins({ joins }: LiveObject, now: number): Joins | undefined {
  return joins && shifted(joins, -now);
}

export function restoreJoins(actor: LiveObject, saved: Joins, now: number): void {
  actor.joins = shifted(saved, now);
}

function shifted({ current, next, kick }: Joins, byMs: number): Joins {
  const shift = (intent?: Intent): Intent | undefined => intent && { ...intent, deadline: intent.deadline + byMs };
  return { current: shift(current), next: shift(next), kick };
}
