import { Assembly } from "../../common/assembly.ts";
import type { Cancel } from "../../common/clock.ts";
import { type Failure, failure } from "../../common/error.ts";
import type { Log } from "../../common/log.ts";
import { isInGoodStanding } from "../../common/standing.ts";
import { Cause, DropReason } from "../../proto/gen/handover/app/v1/app_pb.ts";
import { CargoFormat } from "../../proto/gen/handover/mesh/v1/mesh_format.ts";
import type { Chunk, Joining, MovingUnit, Offer } from "../../proto/gen/handover/mesh/v1/mesh_pb.ts";
import { Motive } from "../../proto/gen/handover/mesh/v1/mesh_pb.ts";
import { type Call, Kind, Standing } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { AppChannel } from "../app-channel.ts";
import type { Lease } from "../fleet/lease.ts";
import type { Profile } from "../fleet/profile.ts";
import type { StoreSession } from "../fleet/store-session.ts";
import type { Memberships } from "../membership/memberships.ts";
import type { MeshLink } from "../mesh/link.ts";
import { weightOf } from "../routing/placement.ts";
import type { Router } from "../routing/router.ts";
import type { Scheduler } from "../scheduler.ts";
import type { Timings } from "../settings.ts";
import { fillMailbox } from "../units/backlog.ts";
import type { Lives } from "../units/lives.ts";
import type { Loader } from "../units/loader.ts";
import type { Mailroom } from "../units/mailroom.ts";
import type { Demand, Residents } from "../units/residents.ts";
import type { Resident, Unit } from "../units/unit.ts";

interface Staged {
  readonly unit: Unit;
  readonly outbox: readonly Call[];
  readonly effort: number;
}

/** One wave on its way in. */
interface Arrival {
  readonly move: string;
  readonly link: MeshLink;
  readonly demand: Demand;
  readonly motive: Motive;
  readonly join: { readonly spot: Resident; readonly joining: Joining } | undefined;
  phase: "receiving" | "restoring" | "restored" | "swapping";
  cargo: Assembly | undefined;
  cargoBytes: number;
  /** By index in the cargo. */
  readonly staged: Map<number, Staged>;
  cancelExpiry: Cancel | undefined;
}

/** A wave whose source has said nothing for this many move timeouts gives its room back. */
const expiryTimeouts = 12;
const largeCargoBytes = 4 * 2 ** 20;

interface ArrivalsNeeds {
  readonly timings: Timings;
  readonly scheduler: Scheduler;
  readonly log: Log;
  readonly app: AppChannel;
  readonly profile: Profile;
  readonly session: StoreSession;
  readonly lease: Lease;
  readonly residents: Residents;
  readonly mailroom: Mailroom;
  readonly router: Router;
  readonly lives: Lives;
  readonly loader: Loader;
  readonly memberships: Memberships;
}

/** The target's side of a move. Until the store says that it has won, a unit here runs nothing and accepts nothing. */
export class Arrivals {
  private readonly running = new Map<string, Arrival>();
  private readonly needs: ArrivalsNeeds;

  constructor(needs: ArrivalsNeeds) {
    this.needs = needs;
  }

  onOffer(link: MeshLink, offer: Offer): void {
    const { residents, memberships } = this.needs;
    const { move, objects: demand, joining, motive } = offer;
    const spot = joining && memberships.openSpot(joining);
    const refusal = this.whyNot(offer) ?? (spot !== undefined && "code" in spot ? spot : residents.reserve(demand));
    link.send({ case: "offerAnswer", value: { move, refusal, load: residents.occupancy() } });
    if (refusal !== undefined) return;
    const join = joining && { spot: spot as Resident, joining };
    if (join !== undefined) this.needs.lives.beginChange(join.spot.unit);
    const arrival: Arrival = {
      move,
      link,
      demand,
      motive,
      join,
      phase: "receiving",
      cargo: undefined,
      cargoBytes: 0,
      staged: new Map(),
      cancelExpiry: undefined,
    };
    this.running.set(move, arrival);
    this.extend(arrival);
  }

  /** Throws if the cargo is malformed. */
  onChunk(link: MeshLink, { move, bytes, totalBytes }: Chunk): void {
    const arrival = this.find(link, move);
    if (arrival === undefined || arrival.phase === "swapping") return;
    this.extend(arrival);
    if (arrival.phase !== "receiving" || bytes.length === 0) return;
    arrival.cargoBytes = totalBytes;
    const cargo = (arrival.cargo ??= new Assembly(totalBytes));
    if (cargo.add(bytes) < bytes.length) throw new Error("a cargo is longer than announced");
    if (!cargo.isComplete) return;
    arrival.cargo = undefined;
    this.restore(arrival, CargoFormat.decode(cargo.bytes).units);
  }

  onCutover(link: MeshLink, move: string): void {
    const arrival = this.find(link, move);
    if (arrival?.phase === "restored") void this.swap(arrival);
  }

  onAbort(link: MeshLink, move: string): void {
    const arrival = this.find(link, move);
    if (arrival !== undefined && arrival.phase !== "swapping") this.end(arrival);
  }

  /** Gives up every wave that has not been cut over: from one source, or from all. */
  decline(source?: MeshLink): void {
    for (const arrival of this.running.values())
      if (source === undefined || arrival.link === source) this.giveUp(arrival);
  }

  /** The app is hung. Restoring a large unit blocks it too, so such a wave gets the time that its source allows. */
  declineSmall(): void {
    for (const arrival of this.running.values()) if (arrival.cargoBytes < largeCargoBytes) this.giveUp(arrival);
  }

  private whyNot({ loadCeiling, motive, joining }: Offer): Failure | undefined {
    const { profile, lease, residents } = this.needs;
    if (!profile.isServing) return failure("TargetUnavailable", "the target is no longer serving");
    const { position } = profile;
    // A joiner has to go where its room is.
    const isMeant = joining !== undefined || (position.standing === Standing.ON_TRIAL && motive !== Motive.UNSPECIFIED);
    if (!isInGoodStanding(position) && !isMeant)
      return failure("TargetUnavailable", `the target takes no objects: ${position.cause?.message}`);
    if (!lease.isValid() || !lease.storeIsReachable())
      return failure("TargetUnavailable", "the target cannot reach the store");
    if (loadCeiling > 0 && residents.occupancy() / weightOf(profile.info()) >= loadCeiling) {
      return failure("FleetFull", "the target has its share");
    }
    return undefined;
  }

  private restore(arrival: Arrival, units: readonly MovingUnit[]): void {
    arrival.phase = "restoring";
    const failures: Record<number, Failure> = {};
    let unanswered = units.length + 1;
    const countAnswer = (): void => {
      if (--unanswered > 0) return;
      arrival.phase = "restored";
      arrival.link.send({ case: "restored", value: { move: arrival.move, failures } });
    };
    units.forEach((moving, index) => {
      this.stage(arrival, index, moving, (failed) => {
        if (failed !== undefined) {
          failures[index] = failed;
          this.unstage(arrival, index);
        }
        countAnswer();
      });
    });
    countAnswer();
  }

  private stage(
    arrival: Arrival,
    index: number,
    { objects, backlog, effort }: MovingUnit,
    done: (failed?: Failure) => void,
  ): void {
    const { residents, loader } = this.needs;
    if (objects.some(({ key }) => residents.withKey(key) !== undefined || residents.unsettledKeys.has(key))) {
      return done(failure("Busy", "the target has not settled an earlier move of the unit"));
    }
    const unit = residents.prepare(objects);
    if (unit === undefined) return done(failure("StateIncompatible", "the target lacks one of the unit's types"));
    const unrunnable = fillMailbox(unit, backlog?.mailbox ?? []);
    if (unrunnable !== undefined) return done(unrunnable);
    for (const { key } of objects) residents.unsettledKeys.add(key);
    arrival.staged.set(index, { unit, outbox: backlog?.outbox ?? [], effort });
    loader.load(unit, objects, Cause.MOVED, {}, done);
  }

  private async swap(arrival: Arrival): Promise<void> {
    const { session, residents, mailroom, router, lives, memberships } = this.needs;
    const { move, link, join } = arrival;
    arrival.phase = "swapping";
    arrival.cancelExpiry?.();
    const staged = [...arrival.staged];
    const swaps = staged.map(([, { unit }]) => ({
      objects: unit.objects().map(({ key, epoch }) => ({ key, epoch })),
      join: join && { spot: join.spot.key, shared: join.spot.type.kind === Kind.SPOT_WIDE },
    }));
    const epochs = await session.run((store, caller) => store.swap(caller, move, link.peer, swaps));
    const lost = staged.flatMap(([index], position) => (epochs[position] === undefined ? index : []));
    link.send({ case: "swapped", value: { move, lost } });
    const keys = staged.flatMap(([, { unit }], position) => (epochs[position] === undefined ? [] : unit.root.key));
    this.needs.log.debug({ move, source: link.peer, keys, lost: lost.length }, "a wave has arrived");
    staged.forEach(([index, { unit, outbox, effort }], position) => {
      const epoch = epochs[position];
      if (epoch === undefined) return;
      arrival.staged.delete(index);
      const objects = unit.objects();
      for (const object of objects) {
        object.epoch = epoch;
        mailroom.noteWhereabouts(object.key);
        residents.unsettledKeys.delete(object.key);
      }
      residents.addUnit(unit);
      residents.efforts.onArrived(
        unit,
        effort,
        arrival.motive === Motive.PLACEMENT ? this.needs.scheduler.now() : undefined,
      );
      // The outbox goes first, so that a joiner's `$left` follows what it sent to the Spot that it leaves.
      router.adoptOutbox(objects, outbox);
      if (join === undefined) lives.open(unit);
      else memberships.enter(unit.root, join.spot, join.joining.payload);
    });
    this.needs.lease.onUnitsArrived();
    memberships.onArrived(staged.flatMap(([, { unit }]) => (unit.life.phase === "running" ? unit : [])));
    this.end(arrival);
  }

  private unstage({ staged }: Arrival, index: number): void {
    const { mailroom, loader, app } = this.needs;
    const unit = staged.get(index)?.unit;
    if (unit === undefined) return;
    staged.delete(index);
    loader.forget(unit);
    app.send({ case: "drop", value: { slot: unit.root.slot, reason: DropReason.UNUSED } });
    for (const { key } of unit.objects()) mailroom.settleKey(key);
  }

  private giveUp(arrival: Arrival): void {
    if (arrival.phase === "swapping") return;
    arrival.link.send({ case: "abort", value: { move: arrival.move } });
    this.end(arrival);
  }

  private end(arrival: Arrival): void {
    const { move, demand, join, staged, cancelExpiry } = arrival;
    cancelExpiry?.();
    this.running.delete(move);
    for (const index of staged.keys()) this.unstage(arrival, index);
    this.needs.residents.release(demand);
    if (join !== undefined) this.needs.lives.endChange(join.spot.unit);
  }

  private extend(arrival: Arrival): void {
    const { scheduler, timings } = this.needs;
    arrival.cancelExpiry?.();
    arrival.cancelExpiry = scheduler.after(expiryTimeouts * timings.moveTimeoutMs, () => this.giveUp(arrival));
  }

  private find(link: MeshLink, move: string): Arrival | undefined {
    const arrival = this.running.get(move);
    return arrival?.link === link ? arrival : undefined;
  }
}
