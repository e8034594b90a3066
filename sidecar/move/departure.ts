import type { MessageInitShape } from "@bufbuild/protobuf";
import type { Cancel } from "../../common/clock.ts";
import { type Failure, failure } from "../../common/error.ts";
import { encodePieces } from "../../proto/format/index.ts";
import { Capture, DropReason } from "../../proto/gen/handover/app/v1/app_pb.ts";
import { CargoFormat, createCargo } from "../../proto/gen/handover/mesh/v1/mesh_format.ts";
import type { JoiningSchema, OfferAnswer } from "../../proto/gen/handover/mesh/v1/mesh_pb.ts";
import type { TypeInfo } from "../../proto/gen/handover/model/v1/model_pb.ts";
import { assertionOf } from "../fleet/assertion.ts";
import type { Host } from "../host.ts";
import type { Link } from "../mesh/link.ts";
import { Outbox } from "../routing/outbox.ts";
import type { Flushable } from "../scheduler.ts";
import { packBacklog } from "../units/backlog.ts";
import { isQuiet } from "../units/freezer.ts";
import { demandOf } from "../units/residents.ts";
import type { Mail, Resident, Unit } from "../units/unit.ts";
import { stepWave, type Wave, type WaveEffect, type WaveEvent } from "./wave.ts";

export interface DeparturePlan {
  readonly link: Link;
  /** The planner has taken them. Each is running, or has already stopped. */
  readonly units: readonly Unit[];
  readonly readers: TypeInfo[];
  readonly loadCeiling?: number;
  /** Set when only this member of the one unit leaves, to join a Spot on the target. */
  readonly join?: { readonly member: Resident; readonly joining: MessageInitShape<typeof JoiningSchema> };
  /** Called once for each unit. A unit that lags is still the planner's, and still asked to stop. */
  onOutcome(unit: Unit, outcome: Outcome): void;
  onEnded?(): void;
}

export type Outcome =
  | { readonly kind: "moved"; readonly pauseMs: number }
  | { readonly kind: "lagged" }
  /** `ofTarget`: the cause lies with the target as a whole, and not with this unit. */
  | { readonly kind: "failed"; readonly failure: Failure; readonly ofTarget: boolean };

/** How long stopped units wait for the others of their wave. */
const lingerMs = 5;
/** How long a wave waits for its first unit, before it gives its place to another. */
const firstStopMs = 100;
/** A unit above this goes alone, so that small ones do not pause for as long as it takes. */
export const waveBytes = 512 * 2 ** 10;
/** A target whose sidecar answers may take this many move timeouts to restore a wave. */
const restoreTimeouts = 10;
const targetCodes = new Set(["TargetUnavailable", "FleetFull"]);

/** Does the I/O of one wave on the source. `stepWave` decides. */
export class Departure implements Flushable {
  flushIsDue = false;
  readonly id: string;
  readonly link: Link;
  private wave: Wave;
  /** The units in the order of the cargo, which is how the target names them. */
  private shipped: readonly number[] = [];
  private readonly outboxes = new Map<number, Outbox>();
  private stopped: number[] = [];
  private failures = new Map<number, Failure>();
  private isLingering = false;
  private cutoverEra = "";
  private cancelTimer: Cancel | undefined;
  private readonly host: Host;
  private readonly plan: DeparturePlan;

  constructor(host: Host, plan: DeparturePlan) {
    this.host = host;
    this.plan = plan;
    this.link = plan.link;
    this.id = host.session.newOperation();
    this.wave = { phase: "offering", units: plan.units.map((_, index) => index) };
    const objects = demandOf(plan.units.flatMap((unit) => this.leaversOf(unit)));
    const value = { move: this.id, objects, loadCeiling: plan.loadCeiling, joining: plan.join?.joining };
    this.link.send({ case: "offer", value });
    this.expect("silence", host.settings.timings.moveTimeoutMs);
  }

  onOfferAnswer({ refusal, load }: OfferAnswer): void {
    const view = this.host.directory.hosts.get(this.link.peer);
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
    this.host.departures.remove(this);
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
    const { link, id: move, host } = this;
    switch (effect.kind) {
      case "freeze":
        return this.freeze(effect.units);
      case "send-cargo":
        return this.sendCargo(effect.units);
      case "send-cutover":
        this.cutoverEra = host.session.era;
        if ("units" in this.wave) {
          for (const index of this.wave.units)
            this.unit(index).committing = this.leavingMember(this.unit(index)) ?? "unit";
        }
        link.send({ case: "cutover", value: { move } });
        return this.expect("silence", host.settings.timings.moveTimeoutMs);
      case "send-abort":
        link.cancelTransfer(move);
        return void link.send({ case: "abort", value: { move } });
      case "fence":
        return void this.fence(effect.units);
      case "stay":
        return effect.units.forEach((index) => this.stay(index, effect.failure));
      case "lag":
        return effect.units.forEach((index) => this.plan.onOutcome(this.unit(index), { kind: "lagged" }));
      case "hand-over":
        return this.handOver(effect.units);
      case "abandon":
        return effect.units.forEach((index) => this.abandon(index));
    }
  }

  private freeze(indexes: readonly number[]): void {
    const { freezer, scheduler } = this.host;
    const { join, readers } = this.plan;
    if (join === undefined) this.expect("lingered", firstStopMs);
    else this.expect("lingered", restoreTimeouts * this.host.settings.timings.moveTimeoutMs);
    for (const index of indexes) {
      const unit = this.unit(index);
      const listener = (failed: Failure | undefined): void => {
        const bytes = this.leaversOf(unit).reduce((sum, { imageBytes }) => sum + imageBytes, 0);
        if (failed !== undefined) this.failures.set(index, failed);
        else if (bytes <= waveBytes || indexes.length === 1) this.stopped.push(index);
        scheduler.requestFlush(this);
      };
      if (unit.phase === "frozen") listener(undefined);
      else if (unit.phase === "running") {
        freezer.stop(
          unit,
          { capture: join ? Capture.MEMBER : Capture.UNSPECIFIED, member: join?.member, readers },
          listener,
        );
      } else listener(failure("NotFound", `${unit.root.key} is no longer here`));
    }
  }

  private sendCargo(indexes: readonly number[]): void {
    // Since a unit stopped, a held call of its own may have taken off, or it may have been given up.
    const canLeave = (index: number): boolean => {
      const unit = this.unit(index);
      const hasImages = this.leaversOf(unit).every(({ slot }) => unit.stop?.images?.has(slot));
      return unit.phase === "frozen" && hasImages && isQuiet(unit);
    };
    this.shipped = indexes.filter(canLeave);
    const units = this.shipped.map((index) => {
      const unit = this.unit(index);
      const leavers = this.leaversOf(unit);
      const outbox = new Outbox(this.host, leavers);
      this.outboxes.set(index, outbox);
      const objects = leavers.map(({ key, generation, epoch, spot, slot, unsavedImage }) => {
        const image = unit.stop?.images?.get(slot);
        return {
          key,
          generation,
          epoch,
          spot,
          image: image?.bytes,
          unsaved: image?.unsaved === true || unsavedImage !== undefined,
        };
      });
      return { objects, backlog: packBacklog(this.leavingMailOf(unit), outbox) };
    });
    if (units.length > 0) this.link.transfer(this.id, encodePieces(CargoFormat, createCargo({ units })));
    this.watchRestore(0, 0);
    const left = indexes.filter((index) => !this.outboxes.has(index));
    if (left.length > 0) this.handle({ kind: "left-behind", units: left });
  }

  /** The target is alive for as long as it acknowledges frames. An empty chunk gives it one. */
  private watchRestore(silentChecks: number, restoringChecks: number): void {
    const { link, id: move, host } = this;
    const { acknowledged } = link;
    this.cancelTimer = host.scheduler.after(host.settings.timings.moveTimeoutMs / 2, () => {
      const silent = link.acknowledged > acknowledged ? 0 : silentChecks + 1;
      const restoring = link.isTransferring(move) ? 0 : restoringChecks + 1;
      if (silent === 2 || restoring === 2 * restoreTimeouts) return this.handle({ kind: "silence" });
      link.send({ case: "chunk", value: { move } });
      this.watchRestore(silent, restoring);
    });
  }

  private async fence(indexes: readonly number[]): Promise<void> {
    const { session, residents, incarnation } = this.host;
    const operation = session.newOperation();
    const leavers = indexes.map((index) => this.leaversOf(this.unit(index)));
    const swaps = leavers.map((objects) => ({ objects: objects.map(({ key, epoch }) => ({ key, epoch })) }));
    const epochs = await session.run((store, caller) => store.swap(caller, operation, incarnation, swaps));
    epochs.forEach((epoch, index) => {
      if (epoch !== undefined) for (const object of leavers[index] ?? []) residents.setEpoch(object, epoch);
    });
    const won = indexes.filter((_, index) => epochs[index] !== undefined);
    if (this.wave.phase === "fencing" && this.wave.target === "silent") {
      const units = leavers.filter((_, index) => epochs[index] === undefined).map(assertionOf);
      if (units.length > 0) this.host.departures.unconfirmed.set(this.id, { link: this.link, units });
    }
    this.handle({ kind: "fenced", won, sameEra: session.era === this.cutoverEra });
  }

  private stay(index: number, reason: Failure): void {
    const unit = this.unit(index);
    if (unit.phase === "frozen") this.host.environment.observer?.moved("failed", 1, this.pauseOf(unit));
    unit.committing = undefined;
    this.outboxes.get(index)?.unpack();
    this.host.freezer.thaw(unit);
    this.plan.onOutcome(unit, { kind: "failed", failure: reason, ofTarget: targetCodes.has(reason.code) });
  }

  private handOver(indexes: readonly number[]): void {
    const { mailroom, residents, joins, environment, log } = this.host;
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
    for (const unit of units) {
      const pauseMs = this.pauseOf(unit);
      longestPauseMs = Math.max(longestPauseMs, pauseMs);
      const member = this.leavingMember(unit);
      if (unit.phase !== "gone") {
        if (member === undefined) residents.remove(unit.root, DropReason.MOVED);
        else joins.completeLeave(member, DropReason.MOVED);
      }
      this.plan.onOutcome(unit, { kind: "moved", pauseMs });
    }
    environment.observer?.moved("moved", units.length, longestPauseMs);
    log.debug({ move: this.id, target: this.link.peer, keys, pauseMs: longestPauseMs }, "a wave has moved");
  }

  private abandon(index: number): void {
    const unit = this.unit(index);
    const reason = "the store lost track of a move";
    const unknown = failure("OutcomeUnknown", reason);
    this.outboxes.get(index)?.settle(unknown);
    const member = this.leavingMember(unit);
    this.host.log.warn({ key: (member ?? unit.root).key, move: this.id }, reason);
    if (member === undefined || unit.phase === "gone") this.host.residents.abandon(unit, reason);
    else {
      for (const mail of this.leavingMailOf(unit)) this.host.mailroom.reply(mail, { failure: unknown });
      this.host.joins.abandonMember(member);
    }
    this.plan.onOutcome(unit, { kind: "failed", failure: unknown, ofTarget: false });
  }

  private expect(kind: "silence" | "lingered", delayMs: number): void {
    this.cancelTimer?.();
    this.cancelTimer = this.host.scheduler.after(delayMs, () => {
      if (kind === "lingered") this.flush();
      if (kind === "silence" || this.wave.phase === "freezing") this.handle({ kind });
    });
  }

  private unit(index: number): Unit {
    return this.plan.units[index] as Unit;
  }

  /** The one object that leaves a unit which itself stays. */
  private leavingMember(unit: Unit): Resident | undefined {
    const member = this.plan.join?.member;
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

  private pauseOf({ stop }: Unit): number {
    return stop === undefined ? 0 : this.host.scheduler.now() - stop.pausedAtMs;
  }
}
