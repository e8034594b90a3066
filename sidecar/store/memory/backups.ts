import { limits } from "../../../common/limits.ts";
import { applyPatches } from "../patch.ts";
import { importMark } from "../store.ts";
import type { Alteration, Generation, HeldUnit, ImportOrder, Owned, StoredUnit } from "../store.ts";
import { give, keepSnapshot, type ObjectRecord, type Objects, storedBytesOf } from "./objects.ts";

interface BackupsNeeds {
  readonly now: number;
  readonly objects: Objects;
  readonly isFull: boolean;
  liveOwner(record: ObjectRecord): string;
  newEpoch(atLeast: number): number;
}

type Epochs = ReadonlyMap<string, number>;

const epochsOf = (objects: readonly Owned[]): Epochs => new Map(objects.map(({ key, epoch }) => [key, epoch]));

/** One call of `BackupStore` on a `MemoryStore`. */
export class Backups {
  readonly #needs: BackupsNeeds;
  /** By root, so that a large room is looked at once however many of its members the call names. */
  readonly #isClear = new Map<ObjectRecord, boolean>();

  constructor(needs: BackupsNeeds) {
    this.#needs = needs;
  }

  exportUnits(keys: readonly string[]): { units: StoredUnit[]; answered: number } {
    const units = new Map<ObjectRecord, StoredUnit>();
    let [answered, bytes] = [0, 0];
    for (const key of keys) {
      if (bytes >= limits.claimBytes) break;
      answered++;
      const root = this.#rootOf(key);
      if (root === undefined || units.has(root) || (root.first?.until ?? -Infinity) > this.#needs.now) continue;
      const records = this.#unitOf(root);
      const backlog = root.owner === "" ? root.backlog : undefined;
      bytes += records.reduce((sum, record) => sum + storedBytesOf(record), backlog?.length ?? 0);
      const objects = records.map(({ key, generation, snapshot }) => ({
        key,
        generation,
        snapshot: snapshot && applyPatches(snapshot.base, snapshot.patches),
        wakeful: snapshot?.wakeful === true,
      }));
      units.set(root, { objects, spot: root.spot, backlog });
    }
    return { units: [...units.values()], answered };
  }

  importUnits(operation: string, { units, overwrites, vacated }: ImportOrder): Alteration[] {
    const epochs = epochsOf(vacated);
    return units.map((unit) => {
      const olds = unit.objects.map(({ key }) => this.#needs.objects.get(key));
      if (olds.some((old) => old?.firstId === importMark + operation)) return { kind: "done" };
      if (!overwrites && olds.some(Boolean)) return { kind: "exists" };
      if (this.#needs.isFull) return { kind: "full" };
      const touched = unit.objects.flatMap(({ key }, index) => {
        const [from, to] = [olds[index]?.spot ?? "", index === 0 ? unit.spot : ""];
        return from === to ? [key] : [key, from, to];
      });
      return this.#obstacle(touched, epochs) ?? this.#write(unit, importMark + operation);
    });
  }

  rouse(keys: readonly string[]): void {
    for (const key of keys) {
      const record = this.#needs.objects.get(key);
      if (record?.snapshot !== undefined && this.#needs.liveOwner(record) === "")
        record.snapshot = { ...record.snapshot, wakeful: true };
    }
  }

  purge(doomed: readonly Generation[], vacated: readonly Owned[]): Alteration[] {
    const { objects } = this.#needs;
    const epochs = epochsOf(vacated);
    return doomed.map(({ key, generation }) => {
      const record = objects.get(key);
      if (record?.generation !== generation) return { kind: "done" };
      const obstacle = this.#obstacle([key, record.spot, ...objects.membersOf(key).map((each) => each.key)], epochs);
      if (obstacle !== undefined) return obstacle;
      objects.remove(record);
      objects.dropLegacy(key);
      return { kind: "done" };
    });
  }

  #write(unit: StoredUnit, mark: string): Alteration {
    const { objects, now } = this.#needs;
    const epoch = this.#needs.newEpoch(unit.objects.reduce((most, { generation }) => Math.max(most, generation), 0));
    let root: ObjectRecord | undefined;
    for (const { key, generation, snapshot } of unit.objects) {
      for (const member of objects.membersOf(key)) if (member.shared) objects.seat(member, "", false);
      const record = objects.create(key, Math.max(generation, objects.get(key)?.generation ?? 0));
      give(record, "", epoch);
      [record.cause, record.firstId] = ["crashed", mark];
      if (snapshot !== undefined) keepSnapshot(record, { bytes: snapshot, wakeful: false }, now);
      objects.seat(record, root?.key ?? unit.spot, root !== undefined);
      root ??= record;
    }
    if (root !== undefined) root.backlog = unit.backlog && new Uint8Array(unit.backlog);
    return { kind: "done" };
  }

  /** Undefined if no live owner may still run a unit of these keys. */
  #obstacle(keys: readonly string[], vacated: Epochs): Alteration | undefined {
    const units: HeldUnit[] = [];
    let isClear = true;
    for (const key of keys) {
      const root = this.#rootOf(key);
      if (root === undefined) continue;
      if (!this.#isClear.has(root)) {
        const holders = this.#holdersOf(root, vacated);
        units.push(...holders);
        this.#isClear.set(root, holders.length === 0);
      }
      isClear &&= this.#isClear.get(root) === true;
    }
    return isClear ? undefined : { kind: "held", units };
  }

  /** The parts of a unit that their live owners have not vacated. Nearly always a unit is one part. */
  #holdersOf(root: ObjectRecord, vacated: Epochs): HeldUnit[] {
    const unit = this.#unitOf(root);
    return [...new Set(unit.map((record) => this.#needs.liveOwner(record)))]
      .map((owner) => [owner, unit.filter((record) => this.#needs.liveOwner(record) === owner)] as const)
      .filter(([owner, records]) => owner !== "" && records.some(({ key, epoch }) => vacated.get(key) !== epoch))
      .map(([owner, records]) => ({ owner, objects: records.map(({ key, epoch }) => ({ key, epoch })) }));
  }

  #rootOf(key: string): ObjectRecord | undefined {
    const record = this.#needs.objects.get(key);
    return (record?.shared === true ? this.#needs.objects.get(record.spot) : undefined) ?? record;
  }

  #unitOf(root: ObjectRecord): ObjectRecord[] {
    return [root, ...this.#needs.objects.membersOf(root.key).filter(({ shared }) => shared)];
  }
}
