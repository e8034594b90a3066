import { limits } from "../../../common/limits.ts";
import { encode } from "../../../proto/format/index.ts";
import { StoredUnitFormat } from "../../../proto/gen/handover/backup/v1/backup_format.ts";
import type { StoredUnit } from "../../../proto/gen/handover/backup/v1/backup_pb.ts";
import { type BackupCalls, pageObjects } from "../../../sidecar/backup/calls.ts";
import { alter, type Reach } from "./alter.ts";

/** What an import keeps in memory of one unit. */
export interface ListedUnit {
  /** The root first. */
  readonly keys: readonly string[];
  readonly wakeful: readonly string[];
  readonly spot: string;
  readonly hasBacklog: boolean;
  readonly bytes: number;
  read(): StoredUnit;
}

interface Batch {
  readonly batch: ListedUnit[];
  readonly bytes: number;
}

/** So many batches keep the command, the sidecar and the store busy at once. */
const lanes = 4;

export function listUnit({ objects, spot, backlog }: StoredUnit, read: () => StoredUnit): ListedUnit {
  return {
    keys: objects.map(({ key }) => key),
    wakeful: objects.filter(({ wakeful }) => wakeful).map(({ key }) => key),
    spot,
    hasBacklog: backlog.length > 0,
    bytes: objects.reduce((sum, { image }) => sum + image.length, backlog.length),
    read,
  };
}

export async function existingAmong(entry: BackupCalls, keys: readonly string[]): Promise<Set<string>> {
  const existing = new Set<string>();
  for (const page of paged(keys))
    for (const { key } of (await entry.listStored({ keys: page })).objects) existing.add(key);
  return existing;
}

/**
 * Writes the units, and returns those that it left alone because they exist. Their timers sleep until `rouse`, or a unit
 * that woke early would start the objects that it calls afresh, before they have been imported.
 */
export async function importUnits(
  reach: Reach,
  units: readonly ListedUnit[],
  overwrites: boolean,
  onWritten: (unit: ListedUnit) => void,
): Promise<ListedUnit[]> {
  const spots = await existingAmong(reach.entry, [...new Set(units.flatMap(({ spot }) => spot || []))]);
  for (const { keys } of units) spots.add(keys[0] as string);
  const encoded = (unit: ListedUnit): Uint8Array =>
    encode(StoredUnitFormat, { ...unit.read(), spot: spots.has(unit.spot) ? unit.spot : "" });
  // Members go before their PerActor Spots, which would take them for lost. A backlog wakes its unit at once.
  const rankOf = ({ spot, hasBacklog }: ListedUnit): number => (spot === "" ? 1 : 0) + (hasBacklog ? 2 : 0);

  const existing = new Set<ListedUnit>();
  const write = async ({ batch, bytes }: Batch): Promise<void> => {
    const left = await alter(reach, batch, bytes, (some, vacated) =>
      reach.entry.importUnits({ units: some.map(encoded), overwrites, vacated }),
    );
    for (const unit of left) existing.add(unit);
    for (const unit of batch) if (!existing.has(unit)) onWritten(unit);
  };
  for (const rank of [0, 1, 2, 3]) {
    const batches = [...batchesOf(units.filter((unit) => rankOf(unit) === rank))];
    // Two batches that each vacated a room which the other needs would wait for each other. Large units go alone.
    const isSerial = overwrites || rank % 2 === 0 || batches.some(({ bytes }) => bytes > limits.claimBytes);
    await inLanes(isSerial ? 1 : lanes, batches, write);
  }
  return [...existing];
}

export async function rouse(entry: BackupCalls, units: readonly ListedUnit[]): Promise<void> {
  for (const keys of paged(units.flatMap(({ wakeful }) => wakeful))) await entry.rouse({ keys });
}

function* paged(keys: readonly string[]): Generator<string[]> {
  for (let from = 0; from < keys.length; from += pageObjects) yield keys.slice(from, from + pageObjects);
}

function* batchesOf(units: readonly ListedUnit[]): Generator<Batch> {
  let next = { batch: [] as ListedUnit[], bytes: 0, objects: 0 };
  for (const unit of units) {
    const isFull = next.objects >= pageObjects || next.bytes + unit.bytes > limits.claimBytes;
    if (isFull && next.batch.length > 0) {
      yield next;
      next = { batch: [], bytes: 0, objects: 0 };
    }
    next.batch.push(unit);
    next.bytes += unit.bytes;
    next.objects += unit.keys.length;
  }
  if (next.batch.length > 0) yield next;
}

/** After a failure no further item begins, and those that are under way end before it is thrown. */
async function inLanes<Item>(count: number, items: Item[], work: (item: Item) => Promise<void>): Promise<void> {
  const failures: unknown[] = [];
  const lane = async (): Promise<void> => {
    while (items.length > 0 && failures.length === 0)
      await work(items.shift() as Item).catch((caught: unknown) => failures.push(caught));
  };
  await Promise.all(Array.from({ length: count }, lane));
  if (failures.length > 0) throw failures[0];
}
