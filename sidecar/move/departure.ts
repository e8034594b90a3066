import type { MessageInitShape } from "@bufbuild/protobuf";
import type { MoveCause } from "../../common/activity.ts";
import type { Cancel } from "../../common/clock.ts";
import { type Failure, failure } from "../../common/error.ts";
import type { Log } from "../../common/log.ts";
import { encodePieces } from "../../proto/format/index.ts";
import { Capture, DropReason } from "../../proto/gen/handover/app/v1/app_pb.ts";
import { CargoFormat, createCargo } from "../../proto/gen/handover/mesh/v1/mesh_format.ts";
import { JoiningSchema, type OfferAnswer } from "../../proto/gen/handover/mesh/v1/mesh_pb.ts";
import { Motive } from "../../proto/gen/handover/mesh/v1/mesh_pb.ts";
import type { TypeInfo } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { Observer } from "../environment.ts";
import { assertionOf } from "../fleet/assertion.ts";
import type { HostDirectory } from "../fleet/directory.ts";
import type { StoreSession } from "../fleet/store-session.ts";
import type { Memberships } from "../membership/memberships.ts";
import type { MeshLink } from "../mesh/link.ts";
import { Outbox } from "../routing/outbox.ts";
import type { Router } from "../routing/router.ts";
import type { Flushable, Scheduler } from "../scheduler.ts";
import type { Timings } from "../settings.ts";
import type { AssertedUnit } from "../store/store.ts";
import { packBacklog } from "../units/backlog.ts";
import { isFrozen } from "../units/life.ts";
import type { Lives } from "../units/lives.ts";
import type { Mailroom } from "../units/mailroom.ts";
import { demandOf, type Residents } from "../units/residents.ts";
import type { Mail, Resident, Token, Unit } from "../units/unit.ts";
import { stepWave, type Wave, type WaveEffect, type WaveEvent } from "./wave.ts";

export interface DeparturePlan {
  readonly link: MeshLink;
  /** One for each unit, which is running or has already stopped. The wave takes them over from the planner. */
  readonly tokens: readonly Token[];
  readonly readers: TypeInfo[];
  readonly loadCeiling?: number;
  readonly motive?: Motive;
  /** Set when the one token is for a leave, whose member joins this Spot on the target. */
  readonly joining?: MessageInitShape<typeof JoiningSchema>;
  /** Called once for each unit. */
  onOutcome(unit: Unit, outcome: MoveOutcome): void;
  onEnded?(): void;
}

export type MoveOutcome =
  | { readonly kind: "moved"; readonly pauseMs: number }
  /** The unit is still asked to stop, and the planner holds it again with this token. */
  | { readonly kind: "lagged"; readonly token: Token }
  /** `ofTarget`: the cause lies with the target as a whole, and not with this unit. */
  | { readonly kind: "failed"; readonly failure: Failure; readonly ofTarget: boolean };

/** How long stopped units wait for the others of their wave. */
const lingerMs = 5;
/** How long a wave waits for its first unit, before it gives its place to another wave. */
const firstStopMs = 100;
/** A unit above this size goes alone, so that small units do not pause while it is transferred. */
export const waveBytes = 512 * 2 ** 10;
/** A target whose sidecar answers may take this many move timeouts to restore a wave. */
const restoreTimeouts = 10;
const causes: Readonly<Record<number, MoveCause>> = { [Motive.TRIAL]: "trial", [Motive.PLACEMENT]: "placement" };
const targetCodes = new Set(["TargetUnavailable", "FleetFull"]);

interface DepartureListener {
  /** The store has given these units to the target, which has not said so itself. */
  onUnconfirmed(departure: Departure, units: readonly AssertedUnit[]): void;
  onDone(departure: Departure): void;
}

export interface DepartureNeeds {
  readonly incarnationId: string;
  readonly timings: Timings;
  readonly scheduler: Scheduler;
  readonly log: Log;
  readonly observer: Observer | undefined;
  readonly session: StoreSession;
  readonly directory: HostDirectory;
  readonly residents: Residents;
  readonly mailroom: Mailroom;
  readonly router: Router;
  readonly lives: Lives;
  readonly memberships: Memberships;
}

/** Does the I/O of one wave on the source. `stepWave` decides. */
export class Departure implements Flushable {
  flushIsDue = false;
  readonly id: string;
  readonly link: MeshLink;
  private wave: Wave;
  private readonly tokens: Token[];
  /** The units in the order of the cargo, which is how the target names them. */
  private shipped: readonly number[] = [];
  private readonly outboxes = new Map<number, Outbox>();
  private stopped: number[] = [];
  private failures = new Map<number, Failure>();
  private isLingering = false;
  private cutoverEra = "";
  private cancelTimer: Cancel | undefined;
  private readonly needs: DepartureNeeds;
  private readonly plan: DeparturePlan;
  private readonly listener: DepartureListener;

  constructor(needs: DepartureNeeds, plan: DeparturePlan, listener: DepartureListener) {
    this.needs = needs;
    this.plan = plan;
    this.listener = listener;
    this.link = plan.link;
    this.tokens = [...plan.tokens];
    this.id = needs.session.newOperation();
    this.wave = { phase: "offering", units: plan.tokens.map((_, index) => index) };
    const objects = demandOf(plan.tokens.flatMap(({ unit }) => this.leaversOf(unit)));
    const value = { move: this.id, objects, loadCeiling: plan.loadCeiling, motive: plan.motive, joining: plan.joining };
    this.link.send({ case: "offer", value });
    this.expect("silence", needs.timings.moveTimeoutMs);
  }

  onOfferAnswer({ refusal, load }: OfferAnswer): void {
    const view = this.needs.directory.hosts.get(this.link.peer);
    if (view !== undefined) view.load = refusal === undefined ? Math.max(view.load, load) : load;
    this.handle(refusal === undefined ? { kind: "accepted" } : { kind: "declined", failure: refusal });
  }

  onRestored(failures: Readonly<Record<number, Failure>>): void {
    const entries = this.shipped.flatMap((unit, index) => (failures[index] ? [[unit, failures[index]] as const] : []));
    this.handle({ kind: "restored", failures: new Map(entries) });
  }

  onSwapped(lost: readonly number[]): void {
    this.handle({ kind: "swapped", lost: lost.flatMap((index) => this.shipped[index] ?? []) });
  }

  handle(event: WaveEvent): void {
    if (this.wave.phase === "done") return;
    const { wave, effects } = stepWave(this.wave, event);
    if (wave.phase !== this.wave.phase) this.cancelTimer?.();
    this.wave = wave;
    for (const effect of effects) this.perform(effect);
    if (wave.phase !== "done") return;
    this.listener.onDone(this);
    this.plan.onEnded?.();
  }

  /** Reports the units that stopped during this turn of the event loop as one event. */
  flush(): void {
    if (this.wave.phase !== "freezing") return;
    const { stopped: units, failures } = this;
    this.stopped = [];
    this.failures = new Map();
    if (units.length > 0 && !this.isLingering) {
      this.isLingering = true;
      this.expect("lingered", lingerMs);
    }
    this.handle({ kind: "stopped", units, failures });
  }

  private perform(effect: WaveEffect): void {
    const { link, id: move, needs } = this;
    switch (effect.kind) {
      case "freeze":
        return this.freeze(effect.units);
      case "send-cargo":
        return this.sendCargo(effect.units);
      case "send-cutover":
        this.cutoverEra = needs.session.era;
        if ("units" in this.wave) for (const index of this.wave.units) needs.lives.commit(this.token(index));
        link.send({ case: "cutover", value: { move } });
        return this.expect("silence", needs.timings.moveTimeoutMs);
      case "send-abort":
        link.cancelTransfer(move);
        return void link.send({ case: "abort", value: { move } });
      case "fence":
        return void this.fence(effect.units);
      case "stay":
        return effect.units.forEach((index) => this.stay(index, effect.failure));
      case "lag":
        return effect.units.forEach((index) =>
          this.plan.onOutcome(this.unit(index), { kind: "lagged", token: this.token(index) }),
        );
      case "hand-over":
        return this.handOver(effect.units);
      case "abandon":
        return effect.units.forEach((index) => this.abandon(index));
    }
  }

  private freeze(indexes: readonly number[]): void {
    const { lives, scheduler, timings } = this.needs;
    const { joining, readers } = this.plan;
    this.expect("lingered", joining === undefined ? firstStopMs : restoreTimeouts * timings.moveTimeoutMs);
    const request = { capture: joining === undefined ? Capture.UNSPECIFIED : Capture.MEMBER, readers };
    for (const index of indexes) {
      const unit = this.unit(index);
      const listener = (failed: Failure | undefined): void => {
        const bytes = this.leaversOf(unit).reduce((sum, { imageBytes }) => sum + imageBytes, 0);
        if (failed !== undefined) this.failures.set(index, failed);
        else if (bytes <= waveBytes || indexes.length === 1) this.stopped.push(index);
        scheduler.requestFlush(this);
      };
      const token = lives.pass(this.token(index), listener);
      if (token === undefined) listener(failure("NotFound", `${unit.root.key} is no longer here`));
      else lives.stop((this.tokens[index] = token), request);
    }
  }

  private sendCargo(indexes: readonly number[]): void {
    // Since a unit stopped, a held call of its own may have taken off, or it may have been given up.
    const canLeave = (index: number): boolean => {
      const unit = this.unit(index);
      const hasImages = this.leaversOf(unit).every(({ slot }) => unit.life.stop?.images?.has(slot));
      return unit.life.phase === "stopped" && hasImages && unit.isQuiet;
    };
    this.shipped = indexes.filter(canLeave);
    const units = this.shipped.map((index) => {
      const unit = this.unit(index);
      const leavers = this.leaversOf(unit);
      const outbox = new Outbox(this.needs.router, leavers);
      this.outboxes.set(index, outbox);
      const objects = leavers.map(({ key, generation, epoch, spot, slot, unsavedImage }) => {
        const image = unit.life.stop?.images?.get(slot);
        return {
          key,
          generation,
          epoch,
          spot,
          image: image?.bytes,
          unsaved: image?.unsaved === true || unsavedImage !== undefined,
        };
      });
      const { effort } = this.needs.residents.efforts.of(unit);
      const backlog = packBacklog(this.leavingMailOf(unit), outbox);
      return { objects, backlog, effort: this.plan.joining === undefined ? effort : 0 };
    });
    if (units.length > 0) this.link.transfer(this.id, encodePieces(CargoFormat, createCargo({ units })));
    this.watchRestore(0, 0);
    const left = indexes.filter((index) => !this.outboxes.has(index));
    if (left.length > 0) this.handle({ kind: "left-behind", units: left });
  }

  /** The target is alive for as long as it acknowledges frames. An empty chunk gives it a frame to acknowledge. */
  private watchRestore(silentChecks: number, restoringChecks: number): void {
    const { link, id: move, needs } = this;
    const { acknowledged } = link;
    this.cancelTimer = needs.scheduler.after(needs.timings.moveTimeoutMs / 2, () => {
      const silent = link.acknowledged > acknowledged ? 0 : silentChecks + 1;
      const restoring = link.isTransferring(move) ? 0 : restoringChecks + 1;
      if (silent === 2 || restoring === 2 * restoreTimeouts) return this.handle({ kind: "silence" });
      link.send({ case: "chunk", value: { move } });
      this.watchRestore(silent, restoring);
    });
  }

  private async fence(indexes: readonly number[]): Promise<void> {
    const { session, residents, incarnationId } = this.needs;
    const operation = session.newOperation();
    const leavers = indexes.map((index) => this.leaversOf(this.unit(index)));
    const swaps = leavers.map((objects) => ({ objects: objects.map(({ key, epoch }) => ({ key, epoch })) }));
    const epochs = await session.run((store, caller) => store.swap(caller, operation, incarnationId, swaps));
    epochs.forEach((epoch, index) => {
      if (epoch !== undefined) for (const object of leavers[index] ?? []) residents.setEpoch(object, epoch);
    });
    const won = indexes.filter((_, index) => epochs[index] !== undefined);
    if (this.wave.phase === "fencing" && this.wave.target === "silent") {
      const units = leavers.filter((_, index) => epochs[index] === undefined).map(assertionOf);
      if (units.length > 0) this.listener.onUnconfirmed(this, units);
    }
    this.handle({ kind: "fenced", won, sameEra: session.era === this.cutoverEra });
  }

  private stay(index: number, reason: Failure): void {
    const unit = this.unit(index);
    if (isFrozen(unit.life)) this.needs.observer?.notMoved("failed", 1);
    this.outboxes.get(index)?.unpack();
    this.needs.lives.release(this.token(index));
    this.plan.onOutcome(unit, { kind: "failed", failure: reason, ofTarget: targetCodes.has(reason.code) });
  }

  private handOver(indexes: readonly number[]): void {
    const { mailroom, lives, memberships, observer, log } = this.needs;
    const units = indexes.map((index) => this.unit(index));
    mailroom.announceCarried(
      units.flatMap((unit) => this.leavingMailOf(unit)),
      this.link.peer,
    );
    mailroom.announceMoved(
      units.flatMap((unit) => this.leaversOf(unit)),
      this.link.peer,
    );
    for (const index of indexes) this.outboxes.get(index)?.settle();
    const keys = units.map((unit) => (this.leavingMember(unit) ?? unit.root).key);
    let longestPauseMs = 0;
    for (const index of indexes) {
      const unit = this.unit(index);
      const pauseMs = this.pauseOf(unit);
      longestPauseMs = Math.max(longestPauseMs, pauseMs);
      const member = this.leavingMember(unit);
      if (!unit.isGone) {
        if (member === undefined) lives.remove(unit.root, DropReason.MOVED);
        else memberships.onMovedOut(member, this.token(index));
      }
      this.plan.onOutcome(unit, { kind: "moved", pauseMs });
    }
    const { joining, motive = Motive.UNSPECIFIED } = this.plan;
    observer?.moved(joining === undefined ? (causes[motive] ?? "drain") : "join", units.length, longestPauseMs);
    log.debug({ move: this.id, target: this.link.peer, keys, pauseMs: longestPauseMs }, "a wave has moved");
  }

  private abandon(index: number): void {
    const unit = this.unit(index);
    const reason = "the store lost track of a move";
    const unknown = failure("OutcomeUnknown", reason);
    this.outboxes.get(index)?.settle(unknown);
    const member = this.leavingMember(unit);
    this.needs.log.warn({ key: (member ?? unit.root).key, move: this.id }, reason);
    // Only the store knows where a leaving member belongs now, so the member's whole unit starts again from there.
    this.needs.lives.abandon(unit, member === undefined ? reason : "the store lost track of a join");
    this.plan.onOutcome(unit, { kind: "failed", failure: unknown, ofTarget: false });
  }

  private expect(kind: "silence" | "lingered", delayMs: number): void {
    this.cancelTimer?.();
    this.cancelTimer = this.needs.scheduler.after(delayMs, () => {
      if (kind === "lingered") this.flush();
      if (kind === "silence" || this.wave.phase === "freezing") this.handle({ kind });
    });
  }

  private unit(index: number): Unit {
    return this.token(index).unit;
  }

  private token(index: number): Token {
    return this.tokens[index] as Token;
  }

  /** The one object that leaves a unit which itself stays. */
  private leavingMember(unit: Unit): Resident | undefined {
    const member = this.token(0).member;
    return member === unit.root ? undefined : member;
  }

  private leaversOf(unit: Unit): Resident[] {
    const member = this.leavingMember(unit);
    return member === undefined ? unit.objects() : [member];
  }

  private leavingMailOf(unit: Unit): Mail[] {
    const member = this.leavingMember(unit);
    return member === undefined ? unit.mailbox : unit.mailbox.filter(({ to }) => to === member);
  }

  private pauseOf({ life: { stop } }: Unit): number {
    return stop === undefined ? 0 : this.needs.scheduler.now() - stop.pausedAtMs;
  }
}
