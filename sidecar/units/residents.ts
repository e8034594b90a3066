import { type Failure, failure } from "../../common/error.ts";
import { typeOfKey } from "../../common/key.ts";
import { DropReason, type Image } from "../../proto/gen/handover/app/v1/app_pb.ts";
import { Kind, type TypeInfo } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { Host } from "../host.ts";
import { type Identity, Resident, type Unit } from "./unit.ts";

/** Objects by type name. */
export type Demand = Readonly<Record<string, number>>;

/** The objects that this host owns, and the room that it has for more. */
export class Residents {
  readonly units = new Set<Unit>();
  readonly types: ReadonlyMap<string, TypeInfo>;
  /** Keys that are on their way in or out. Whoever adds one removes it with `settleKey`. */
  readonly unsettledKeys = new Set<string>();
  /** The size of the latest image of each type. */
  readonly typicalBytes = new Map<TypeInfo, number>();
  /** Types of which an object has been seen with a quick timer. */
  private readonly tickingTypes = new Set<TypeInfo>();
  highestEpoch = 0;
  private readonly byKey = new Map<string, Resident>();
  private readonly bySlot = new Map<number, Resident>();
  /** Objects held and room reserved. */
  private readonly occupied = new Map<string, number>();
  private lastSlot = 0;
  private readonly host: Host;

  constructor(host: Host) {
    this.host = host;
    this.types = new Map(host.offering.types.map((type) => [type.name, type]));
  }

  get size(): number {
    return this.byKey.size;
  }

  get isEmpty(): boolean {
    return this.units.size === 0 && this.unsettledKeys.size === 0;
  }

  withKey(key: string): Resident | undefined {
    return this.byKey.get(key);
  }

  inSlot(slot: number): Resident | undefined {
    return this.bySlot.get(slot);
  }

  /** Objects held and reserved, of the kinds that `counts` picks. */
  occupancy(counts: (kind: Kind) => boolean = () => true): number {
    let total = 0;
    for (const [name, { kind }] of this.types) if (counts(kind)) total += this.occupied.get(name) ?? 0;
    return total;
  }

  /** Reserves room, or says why there is none. The caller gives it back with `release`. */
  reserve(demand: Demand): Failure | undefined {
    const unknown = Object.keys(demand).find((name) => !this.types.has(name));
    if (unknown !== undefined) return failure("TargetUnavailable", `the host does not serve the type ${unknown}`);
    this.count(demand, 1);
    const exceeded = Object.keys(demand).find((name) => this.isOverCapacity(this.types.get(name) as TypeInfo));
    if (exceeded === undefined) return undefined;
    this.release(demand);
    return failure("FleetFull", `no host has room for another object of the type ${exceeded}`);
  }

  release(demand: Demand): void {
    this.count(demand, -1);
  }

  /** Makes a unit that is not yet this host's. Undefined if the host lacks one of its types. */
  prepare(identities: readonly Identity[]): Unit | undefined {
    let unit: Unit | undefined;
    for (const identity of identities) {
      const type = this.types.get(typeOfKey(identity.key));
      if (type === undefined) return undefined;
      unit = new Resident(++this.lastSlot, type, identity, unit).unit;
    }
    return unit;
  }

  addUnit(unit: Unit): void {
    this.units.add(unit);
    for (const object of unit.objects()) this.addObject(object);
  }

  addObject(object: Resident): void {
    this.byKey.set(object.key, object);
    this.bySlot.set(object.slot, object);
    this.occupied.set(object.type.name, (this.occupied.get(object.type.name) ?? 0) + 1);
    this.setEpoch(object, object.epoch);
  }

  /** Notes what an image says about how its object will move. */
  learnFrom(object: Resident, { bytes, ticks }: Image): void {
    object.imageBytes = bytes.length;
    this.typicalBytes.set(object.type, bytes.length);
    if (ticks) this.tickingTypes.add(object.type);
  }

  /** A player may be watching it tick, and would notice a long pause. */
  mayTick(unit: Unit): boolean {
    return this.tickingTypes.size > 0 && unit.objects().some(({ type }) => this.tickingTypes.has(type));
  }

  setEpoch(object: Resident, epoch: number): void {
    object.epoch = epoch;
    this.highestEpoch = Math.max(this.highestEpoch, epoch);
  }

  /** Starts or thaws a unit in the app. `objects` has the root, and every member of which the app's word may be old. */
  open(unit: Unit, objects: readonly Resident[] = unit.objects()): void {
    unit.phase = "running";
    unit.handed = unit.handedBytes = 0;
    this.assign(unit, objects);
    this.host.mailroom.handOut(unit);
    this.host.mailroom.answerWaitersOf(unit);
  }

  assign(unit: Unit, objects: readonly Resident[]): void {
    const value = { unit: unit.root.slot, objects: objects.map(({ slot, epoch, spot }) => ({ slot, epoch, spot })) };
    this.host.app.send({ case: "open", value });
  }

  /** Takes an object off this host, with its unit if it is a root. With `reason`, the app is told. */
  remove(object: Resident, reason?: DropReason): void {
    const { unit } = object;
    const isRoot = unit.root === object;
    const removed = isRoot ? unit.objects() : [object];
    if (reason !== undefined) this.host.app.send({ case: "drop", value: { slot: object.slot, reason } });
    for (const { key, slot, type } of removed) {
      this.byKey.delete(key);
      this.bySlot.delete(slot);
      this.occupied.set(type.name, (this.occupied.get(type.name) ?? 0) - 1);
    }
    if (isRoot) {
      unit.phase = "gone";
      this.units.delete(unit);
      this.host.freezer.reconsider(unit);
    } else {
      unit.members?.delete(object);
    }
    for (const { key } of removed) this.host.mailroom.answerWaiters(key);
  }

  /** A join into the unit, or a destruction within it, has ended. */
  endChange(unit: Unit): void {
    unit.changes--;
    this.host.mailroom.handOut(unit);
    this.host.freezer.reconsider(unit);
  }

  settleKey(key: string): void {
    this.unsettledKeys.delete(key);
    this.host.mailroom.answerWaiters(key);
  }

  /** Gives up a copy that can no longer be trusted. To its callers this is a crash. */
  abandon(unit: Unit, reason: string): void {
    if (unit.phase === "gone") return;
    const { log, mailroom, router } = this.host;
    log.error({ key: unit.root.key, reason }, "a unit is given up");
    const unknown = failure("OutcomeUnknown", `the host gave up its copy of the object: ${reason}`);
    for (const mail of unit.mailbox) mailroom.reply(mail, { failure: unknown });
    for (const { outbound } of unit.objects()) for (const pending of outbound ?? []) router.settle(pending, unknown);
    this.remove(unit.root, DropReason.LOST);
    router.locator.wake(unit.root.key, this.host.incarnation);
  }

  private count(demand: Demand, sign: 1 | -1): void {
    for (const [name, count] of Object.entries(demand))
      this.occupied.set(name, (this.occupied.get(name) ?? 0) + sign * count);
  }

  private isOverCapacity({ name, kind, capacity }: TypeInfo): boolean {
    const { actorCapacity, spotCapacity } = this.host.offering;
    const isActor = kind === Kind.ACTOR;
    const kindCapacity = isActor ? actorCapacity : spotCapacity;
    return (
      (capacity > 0 && (this.occupied.get(name) ?? 0) > capacity) ||
      (kindCapacity > 0 && this.occupancy((other) => (other === Kind.ACTOR) === isActor) > kindCapacity)
    );
  }
}

export function demandOf(objects: Iterable<Resident>): Demand {
  const demand = new Map<string, number>();
  for (const { type } of objects) demand.set(type.name, (demand.get(type.name) ?? 0) + 1);
  return Object.fromEntries(demand);
}
