import { type Failure, failure } from "../../common/error.ts";
import { typeOfKey } from "../../common/key.ts";
import type { Image } from "../../proto/gen/handover/app/v1/app_pb.ts";
import { Kind, type Offering, type TypeInfo } from "../../proto/gen/handover/model/v1/model_pb.ts";
import { Efforts } from "./efforts.ts";
import { type Identity, Resident, type Unit } from "./unit.ts";

/** Objects by type name. */
export type Demand = Readonly<Record<string, number>>;

/** The objects that this host owns, and the room that it has for more. */
export class Residents {
  readonly units = new Set<Unit>();
  readonly types: ReadonlyMap<string, TypeInfo>;
  /** Keys that are on their way in or out. Whoever adds a key removes it with `Mailroom.settleKey`. */
  readonly unsettledKeys = new Set<string>();
  /** The size of the latest image of each type. */
  readonly typicalBytes = new Map<TypeInfo, number>();
  /** Types of which an object has been seen with a quick timer. */
  private readonly tickingTypes = new Set<TypeInfo>();
  readonly efforts = new Efforts();
  highestEpoch = 0;
  private readonly byKey = new Map<string, Resident>();
  private readonly bySlot = new Map<number, Resident>();
  /** Objects held and room reserved. */
  private readonly occupied = new Map<string, number>();
  private lastSlot = 0;
  private readonly offering: Offering;

  constructor(offering: Offering) {
    this.offering = offering;
    this.types = new Map(offering.types.map((type) => [type.name, type]));
  }

  get size(): number {
    return this.byKey.size;
  }

  get isEmpty(): boolean {
    return this.units.size === 0 && this.unsettledKeys.size === 0;
  }

  /** 1 for each object, plus what the turns cost. */
  load(): number {
    return this.size + this.efforts.total();
  }

  /** The units that are not pinned, by the type of their root. */
  movableUnits(): Map<string, Unit[]> {
    const byType = new Map<string, Unit[]>();
    for (const unit of this.units) {
      const { name } = unit.root.type;
      if (!unit.isPinned && byType.get(name)?.push(unit) === undefined) byType.set(name, [unit]);
    }
    return byType;
  }

  withKey(key: string): Resident | undefined {
    return this.byKey.get(key);
  }

  inSlot(slot: number): Resident | undefined {
    return this.bySlot.get(slot);
  }

  holds(object: Resident): boolean {
    return this.bySlot.get(object.slot) === object;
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

  removeObject({ key, slot, type }: Resident): void {
    this.byKey.delete(key);
    this.bySlot.delete(slot);
    this.occupied.set(type.name, (this.occupied.get(type.name) ?? 0) - 1);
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

  private count(demand: Demand, sign: 1 | -1): void {
    for (const [name, count] of Object.entries(demand))
      this.occupied.set(name, (this.occupied.get(name) ?? 0) + sign * count);
  }

  private isOverCapacity({ name, kind, capacity }: TypeInfo): boolean {
    const { actorCapacity, spotCapacity } = this.offering;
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
