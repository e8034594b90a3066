import { type Failure, failure } from "../../common/error.ts";
import { limits } from "../../common/limits.ts";
import type { Log } from "../../common/log.ts";
import { Capture, DropReason, type Frozen } from "../../proto/gen/handover/app/v1/app_pb.ts";
import type { AppChannel } from "../app-channel.ts";
import type { Router } from "../routing/router.ts";
import type { Scheduler } from "../scheduler.ts";
import { type Life, type LifeEffect, type LifeEvent, type Purpose, stepLife, type StopRequest } from "./life.ts";
import type { Mailroom } from "./mailroom.ts";
import type { Residents } from "./residents.ts";
import type { Resident, Token, TokenListener, Unit } from "./unit.ts";

/** A frozen unit waits this long for answers to what it sent. Then it runs again, so that a dead peer cannot hold it. */
const answersMs = 500;

const ignore = (): void => {};

interface LivesNeeds {
  readonly incarnationId: string;
  readonly scheduler: Scheduler;
  readonly log: Log;
  readonly app: AppChannel;
  readonly residents: Residents;
  readonly mailroom: Mailroom;
  readonly router: Router;
  hasOlderApps(): boolean;
}

/** The one writer of every unit's life. `stepLife` decides, and this class tells the app and the tokens' listeners. */
export class Lives {
  private attempts = 0;
  private readonly needs: LivesNeeds;

  constructor(needs: LivesNeeds) {
    this.needs = needs;
  }

  /** Starts a unit that has been loaded. */
  open(unit: Unit): void {
    this.handle(unit, { kind: "open" });
  }

  /** Takes a unit as a whole. Undefined unless it is free. */
  take(unit: Unit, purpose: Exclude<Purpose, "leave">, listener: TokenListener = ignore): Token | undefined {
    return this.takeWith({ unit, purpose, member: undefined, listener });
  }

  /** Takes the unit of an Actor that changes Spots. Undefined unless the unit is running and has no holder. */
  takeForLeave(member: Resident): Token | undefined {
    return this.takeWith({ unit: member.unit, purpose: "leave", member, listener: ignore });
  }

  /** Asks a wait for a safe point to make way for a leave. False if there is no such wait, and then nobody is told. */
  interrupt(member: Resident, listener: TokenListener): boolean {
    const token: Token = { unit: member.unit, purpose: "leave", member, listener };
    this.handle(token.unit, { kind: "interrupt", token });
    return token.unit.life.successor === token;
  }

  /** Trades the holder's token for one with another listener, which is told at once if the unit has stopped. */
  pass(token: Token, listener: TokenListener): Token | undefined {
    if (token.unit.life.holder !== token) return undefined;
    const to = { ...token, listener };
    this.handle(token.unit, { kind: "pass", token, to });
    return to;
  }

  /** Asks a running unit to stop after its turn. The token's listener gets the answer. */
  stop(token: Token, request: StopRequest): void {
    this.handle(token.unit, { kind: "stop", token, request, nowMs: this.needs.scheduler.now() });
  }

  /** Notes that the holder of a stopped unit is about to have its record changed. False if the token is stale. */
  commit(token: Token): boolean {
    this.handle(token.unit, { kind: "commit", token });
    return token.unit.life.holder === token && token.unit.life.phase === "committing";
  }

  /** Gives a unit back, which lets it run on. The token's listener is not told. */
  release(token: Token): void {
    const { unit } = token;
    this.handle(unit, { kind: "release", token, isPinned: unit.life.suspended !== undefined && unit.isPinned });
  }

  /** A join into the unit, or a destruction within it, has begun. */
  beginChange(unit: Unit): void {
    this.handle(unit, { kind: "change-began" });
  }

  endChange(unit: Unit): void {
    this.handle(unit, { kind: "change-ended" });
    this.needs.mailroom.handOut(unit);
    this.reconsider(unit);
  }

  /** From now on the unit can stop although it has calls in flight. */
  hurry(unit: Unit): void {
    this.handle(unit, { kind: "hurry" });
    this.reconsider(unit);
  }

  /** Something that a settling unit waits for may have happened. */
  reconsider(unit: Unit): void {
    if (unit.life.phase === "settling" && unit.isQuiet) this.handle(unit, { kind: "quiet" });
  }

  onFrozen({ unit: slot, images, failure: failed }: Frozen): void {
    const { residents, scheduler } = this.needs;
    const unit = residents.inSlot(slot)?.unit;
    if (unit?.life.phase !== "stopping" && unit?.life.phase !== "withdrawing") return;
    if (failed !== undefined) return this.handle(unit, { kind: "freeze-failed", failure: failed });
    unit.handed = unit.handedBytes = 0;
    let bytes = 0;
    for (const image of images) {
      bytes += image.bytes.length;
      const object = residents.inSlot(image.slot);
      if (object !== undefined) residents.learnFrom(object, image);
    }
    this.handle(unit, {
      kind: "frozen",
      images: new Map(images.map((image) => [image.slot, image])),
      isQuiet: unit.isQuiet,
      pausedAtMs: unit.root.type.selfTimed ? scheduler.now() : undefined,
      failure: bytes > limits.stateBytes ? tooLarge(bytes) : undefined,
    });
  }

  /** Tells the app that these objects take their turns in `unit`, and gives it their epochs and Spots. */
  assign(unit: Unit, objects: readonly Resident[]): void {
    const value = { unit: unit.root.slot, objects: objects.map(({ slot, epoch, spot }) => ({ slot, epoch, spot })) };
    this.needs.app.send({ case: "open", value });
  }

  /** Takes an object off this host, with its unit if it is a root. With `reason`, the app is told. */
  remove(object: Resident, reason?: DropReason): void {
    const { app, residents, mailroom } = this.needs;
    const { unit } = object;
    const removed = unit.root === object ? unit.objects() : [object];
    if (reason !== undefined) app.send({ case: "drop", value: { slot: object.slot, reason } });
    for (const each of removed) residents.removeObject(each);
    if (unit.root === object) this.end(unit);
    else unit.members?.delete(object);
    for (const { key } of removed) mailroom.answerWaiters(key);
  }

  /** Ends a unit whose objects have been removed, or whose root has become a member of another unit. */
  end(unit: Unit): void {
    this.needs.residents.units.delete(unit);
    this.handle(unit, { kind: "gone" });
  }

  /** Gives up a copy that can no longer be trusted. To its callers this is a crash. */
  abandon(unit: Unit, reason: string): void {
    if (unit.isGone) return;
    const { log, router, incarnationId } = this.needs;
    log.error({ key: unit.root.key, reason }, "a unit is given up");
    this.discard(unit, reason);
    router.locator.wake(unit.root.key, incarnationId);
  }

  /** Drops a unit unsaved, and fails the calls that it has accepted or made. */
  discard(unit: Unit, reason: string): void {
    const { mailroom, router } = this.needs;
    const unknown = failure("OutcomeUnknown", `the host gave up its copy of the object: ${reason}`);
    for (const mail of unit.mailbox) mailroom.reply(mail, { failure: unknown });
    for (const { outbound } of unit.objects()) for (const pending of outbound ?? []) router.settle(pending, unknown);
    this.remove(unit.root, DropReason.LOST);
  }

  private takeWith(token: Token): Token | undefined {
    this.handle(token.unit, { kind: "take", token });
    return token.unit.life.holder === token ? token : undefined;
  }

  private handle(unit: Unit, event: LifeEvent<Token>): void {
    const { life, effects } = stepLife(unit.life, event);
    // The field is read-only so that this stays the only place that writes it.
    (unit as { life: Life<Token> }).life = life;
    for (const effect of effects) this.perform(unit, effect);
  }

  private perform(unit: Unit, effect: LifeEffect<Token>): void {
    const { app, scheduler } = this.needs;
    const { slot } = unit.root;
    switch (effect.kind) {
      case "open":
        return this.start(unit, effect.token?.member);
      case "freeze": {
        const { capture, readers, remainingMs } = effect.request;
        const member = effect.token.member?.slot;
        const value = { unit: slot, attempt: ++this.attempts, capture, member, readers, remainingMs: remainingMs?.() };
        return app.send({ case: "freeze", value: { ...value, awaitsReceipts: this.needs.hasOlderApps() } });
      }
      case "make-way":
        return app.send({ case: "freeze", value: { unit: slot, capture: Capture.LATER } });
      case "unfreeze":
        return app.send({ case: "unfreeze", value: { unit: slot } });
      case "await-answers": {
        const { stop } = unit.life;
        return void scheduler.after(answersMs, () => {
          if (unit.life.stop === stop) this.handle(unit, { kind: "timed-out" });
        });
      }
      case "tell":
        return effect.token.listener(effect.failure, effect.token);
    }
  }

  /** After a leave only the root and the `leaver` can have changed, and a room may have thousands of members. */
  private start(unit: Unit, leaver: Resident | undefined): void {
    const { mailroom } = this.needs;
    unit.handed = unit.handedBytes = 0;
    if (leaver === undefined) this.assign(unit, unit.objects());
    else this.assign(unit, unit.members?.has(leaver) ? [unit.root, leaver] : [unit.root]);
    mailroom.handOut(unit);
    mailroom.answerWaitersOf(unit);
  }
}

function tooLarge(bytes: number): Failure {
  return failure("StateTooLarge", `its state has ${bytes} bytes, and the limit is ${limits.stateBytes}`);
}
