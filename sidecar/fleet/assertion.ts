import { batchItems } from "../batcher.ts";
import type { Host } from "../host.ts";
import type { AssertedUnit } from "../store/store.ts";
import type { Resident, Unit } from "../units/unit.ts";
import type { StoreCall } from "./store-session.ts";

type Ask = <Answer>(call: StoreCall<Answer>) => Promise<Answer>;

/** Tells a store in a new era what this host owns, and discards what turns out to have a later owner. */
export async function assertOwnership(host: Host, ask: Ask): Promise<void> {
  const units = [...host.residents.units];
  for (let start = 0; start < units.length; start += batchItems) {
    const page = units.slice(start, start + batchItems);
    for (const unit of await lostAmong(page, (unit) => unit.objects(), ask)) {
      // A swap or park of this host's own may be what outranks the unit, and that operation will find out.
      if (unit.committing === "unit") continue;
      if (unit.committing !== undefined) {
        const staying = (): Resident[] => unit.objects().filter((object) => object !== unit.committing);
        if ((await lostAmong([unit], staying, ask)).length === 0) continue;
      }
      host.residents.abandon(unit, "the store has a later owner");
    }
  }
  const unconfirmed = [...host.departures.unconfirmed.values()].flatMap((wave) => wave.units);
  await ask((store, caller) => store.assert(caller, unconfirmed, true));
}

export function assertionOf(objects: readonly Resident[]): AssertedUnit {
  return { objects: objects.map(({ key, epoch, generation, spot }) => ({ key, epoch, generation, spot })) };
}

async function lostAmong(units: Unit[], objectsOf: (unit: Unit) => Resident[], ask: Ask): Promise<Unit[]> {
  const held = units.filter((unit) => unit.phase !== "gone");
  const asserted = held.map((unit) => assertionOf(objectsOf(unit)));
  const lost = new Set(await ask((store, caller) => store.assert(caller, asserted, false)));
  return held.filter((unit) => lost.has(unit.root.key));
}
