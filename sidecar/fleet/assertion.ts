import { batchItems } from "../batcher.ts";
import type { AssertedUnit } from "../store/store.ts";
import type { Lives } from "../units/lives.ts";
import type { Residents } from "../units/residents.ts";
import type { Resident, Unit } from "../units/unit.ts";
import type { Ask } from "./store-session.ts";

interface AssertionNeeds {
  readonly residents: Residents;
  readonly lives: Lives;
  /** Units that the store gave to a target which has not confirmed it. */
  unconfirmed(): AssertedUnit[];
}

/** Tells a store in a new era what this host owns, and discards what turns out to have a later owner. */
export async function assertOwnership(needs: AssertionNeeds, ask: Ask): Promise<void> {
  const units = [...needs.residents.units];
  for (let start = 0; start < units.length; start += batchItems) {
    const page = units.slice(start, start + batchItems);
    for (const unit of await lostAmong(page, (unit) => unit.objects(), ask)) {
      // A swap or park of this host's own may be what outranks the unit, and that operation will find out.
      if (unit.life.phase === "committing") {
        const leaver = unit.life.holder?.member ?? unit.root;
        if (leaver === unit.root) continue;
        const staying = (): Resident[] => unit.objects().filter((object) => object !== leaver);
        if ((await lostAmong([unit], staying, ask)).length === 0) continue;
      }
      needs.lives.abandon(unit, "the store has a later owner");
    }
  }
  const unconfirmed = needs.unconfirmed();
  await ask((store, caller) => store.assert(caller, unconfirmed, true));
}

export function assertionOf(objects: readonly Resident[]): AssertedUnit {
  return { objects: objects.map(({ key, epoch, generation, spot }) => ({ key, epoch, generation, spot })) };
}

async function lostAmong(units: Unit[], objectsOf: (unit: Unit) => Resident[], ask: Ask): Promise<Unit[]> {
  const held = units.filter((unit) => !unit.isGone);
  const asserted = held.map((unit) => assertionOf(objectsOf(unit)));
  const lost = new Set(await ask((store, caller) => store.assert(caller, asserted, false)));
  return held.filter((unit) => lost.has(unit.root.key));
}
