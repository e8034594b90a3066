import { encode } from "../../../proto/format/index.ts";
import { StoredUnitFormat } from "../../../proto/gen/handover/backup/v1/backup_format.ts";
import type { StoredUnit } from "../../../proto/gen/handover/backup/v1/backup_pb.ts";
import { type BackupCalls, pageObjects } from "../../../sidecar/backup/calls.ts";
import { pagesOf, type Scope } from "./scope.ts";

/** How often the units around changes of membership are read again, before the earlier reading is left to stand. */
const rereadings = 8;

interface Reading<Handle> {
  readonly keys: readonly string[];
  readonly handle: Handle;
}

export interface Exported<Handle> {
  /** No object is in two of them. */
  readonly units: readonly Reading<Handle>[];
  /** Actors that kept changing rooms, and are not with the room that was read with them last. */
  readonly strays: readonly string[];
}

/**
 * Reads every unit in the scope. `keep` puts an encoded StoredUnit away, so that only keys stay in memory.
 *
 * Units are read at different times, so an Actor that changes rooms can turn up in two. The later reading then takes the
 * place of the earlier, whose other objects are read again.
 */
export async function exportUnits<Handle>(
  entry: BackupCalls,
  scope: Scope,
  keep: (unit: Uint8Array) => Handle,
): Promise<Exported<Handle>> {
  const readings = new Map<string, Reading<Handle>>();
  const strays: string[] = [];
  let displaced = new Set<string>();

  const add = (unit: StoredUnit, bytes: Uint8Array = encode(StoredUnitFormat, unit)): void => {
    const reading = { keys: unit.objects.map(({ key }) => key), handle: keep(bytes) };
    for (const key of reading.keys) readings.set(key, reading);
  };
  const replaceEarlier = (unit: StoredUnit, bytes: Uint8Array): void => {
    for (const { key } of unit.objects) {
      for (const other of readings.get(key)?.keys ?? []) {
        readings.delete(other);
        displaced.add(other);
      }
    }
    add(unit, bytes);
  };
  const yieldToEarlier = (unit: StoredUnit): void => {
    const objects = unit.objects.filter(({ key }) => !readings.has(key));
    const hasRoot = objects[0] === unit.objects[0];
    for (const { key } of hasRoot ? unit.objects.filter((each) => readings.has(each.key)) : objects) strays.push(key);
    if (hasRoot) add({ ...unit, objects });
    else for (const object of objects) add({ ...unit, objects: [object], spot: "", backlog: new Uint8Array() });
  };
  const read = async (wanted: readonly string[], take: typeof replaceEarlier): Promise<void> => {
    for (let from = 0; from < wanted.length; from += pageObjects) {
      let keys = wanted.slice(from, from + pageObjects);
      while ((keys = keys.filter((key) => !readings.has(key))).length > 0) {
        const { units, answered } = await entry.exportUnits({ keys });
        for (const bytes of units) take(StoredUnitFormat.decode(bytes), bytes);
        keys = keys.slice(answered);
      }
    }
  };

  for await (const page of pagesOf(entry, scope))
    await read(
      page.map(({ key }) => key),
      replaceEarlier,
    );
  for (let round = 0; displaced.size > 0; round++) {
    const keys = [...displaced].filter((key) => !readings.has(key));
    displaced = new Set();
    await read(keys, round < rereadings ? replaceEarlier : yieldToEarlier);
  }
  return { units: [...new Set(readings.values())], strays };
}
