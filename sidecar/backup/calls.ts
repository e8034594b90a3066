import { fromFailure, HandoverError, messageOf } from "../../common/error.ts";
import { idOfKey, keyOf, typeOfKey } from "../../common/key.ts";
import { encode } from "../../proto/format/index.ts";
import { createStoredUnit, StoredUnitFormat } from "../../proto/gen/handover/backup/v1/backup_format.ts";
import type { StoreCall, StoreSession } from "../fleet/store-session.ts";
import type { Scheduler } from "../scheduler.ts";
import {
  type Alteration,
  type Generation,
  type HeldUnit,
  type Owned,
  type StoredUnit,
  StoreRefusal,
} from "../store/store.ts";
import type { Vacancies } from "./vacancies.ts";

export interface Alterations {
  readonly existing: number[];
  readonly held: number[];
  readonly obstacles: { owner: string; objects: Owned[] }[];
}

/** The admin service's calls for export, import and purge. backup.proto describes them. */
export interface BackupCalls {
  listStored(request: { keys?: string[]; type?: string; after?: string }): Promise<{ objects: Generation[] }>;
  exportUnits(request: { keys: string[] }): Promise<{ units: Uint8Array[]; answered: number }>;
  importUnits(request: {
    units: Uint8Array[];
    overwrites: boolean;
    vacated: Owned[];
  }): Promise<{ alterations?: Alterations }>;
  rouse(request: { keys: string[] }): Promise<object>;
  purge(request: { objects: Generation[]; vacated: Owned[] }): Promise<{ alterations?: Alterations }>;
  purgeRemains(request: object): Promise<{ done: boolean }>;
  vacate(request: { units: Alterations["obstacles"]; holdMs: number }): Promise<{ vacancy: string; vacated: Owned[] }>;
  endVacancy(request: { vacancy: string }): Promise<object>;
}

interface BackupNeeds {
  readonly scheduler: Scheduler;
  readonly session: StoreSession;
  readonly vacancies: Vacancies;
}

/** Redis runs one script at a time, and so many objects hold it up for some milliseconds. */
export const pageObjects = 500;
/** Outlasts a failover, and the wait for a new era to settle. */
export const storePatienceMs = 30_000;
const retryMs = 100;

/** `inIncarnation` runs the work with the parts of some incarnation, and throws if there is none or it ends. */
export function backupCalls(
  inIncarnation: <Answer>(work: (needs: BackupNeeds) => Promise<Answer>) => Promise<Answer>,
): BackupCalls {
  const ask = <Answer>(call: StoreCall<Answer>): Promise<Answer> => inIncarnation((needs) => insist(needs, call));
  return {
    async listStored({ keys = [], type = "", after = "" }) {
      const found = await ask(async (store, caller) => {
        const { settled, locations } = await store.lookup(caller, keys);
        // Until then, the store may lack objects that hosts have yet to assert.
        if (!settled) throw new StoreRefusal("unsettled");
        return keys.length > 0 ? locations : store.list(caller, type, after, pageObjects);
      });
      return { objects: found.flatMap((each) => (each ? [{ key: each.key, generation: each.generation }] : [])) };
    },
    async exportUnits({ keys }) {
      const { units, answered } = await ask((store, caller) => store.exportUnits(caller, keys));
      return { units: units.map(encodeUnit), answered };
    },
    importUnits: ({ units, overwrites, vacated }) =>
      inIncarnation(async (needs) => {
        const order = { units: units.map(decodeUnit), overwrites, vacated };
        const operation = needs.session.newOperation();
        const alterations = await insist(needs, (store, caller) => store.importUnits(caller, operation, order));
        if (alterations.some(({ kind }) => kind === "full"))
          throw fromFailure(needs.session.reportFull("nothing more can be imported", false));
        return { alterations: sumUp(alterations) };
      }),
    rouse: ({ keys }) => ask((store, caller) => store.rouse(caller, keys)).then(() => ({})),
    purge: async ({ objects, vacated }) => ({
      alterations: sumUp(await ask((store, caller) => store.purge(caller, objects, vacated))),
    }),
    purgeRemains: async () => ({ done: await ask((store, caller) => store.purgeRemains(caller, pageObjects)) }),
    vacate: ({ units, holdMs }) => inIncarnation(async ({ vacancies }) => vacancies.vacate(units, holdMs)),
    endVacancy: ({ vacancy }) => inIncarnation(({ vacancies }) => vacancies.end(vacancy)).then(() => ({})),
  };
}

/** Unlike `session.run` this gives up, so that no change is made long after the person was told that it had failed. */
async function insist<Answer>({ session, scheduler }: BackupNeeds, call: StoreCall<Answer>): Promise<Answer> {
  for (const endMs = scheduler.now() + storePatienceMs; ; await scheduler.sleep(retryMs)) {
    try {
      return await session.attempt(call);
    } catch (cause) {
      if (scheduler.now() < endMs) continue;
      throw new HandoverError("StoreUnavailable", `the store did not answer: ${messageOf(cause)}`, { cause });
    }
  }
}

function sumUp(alterations: readonly Alteration[]): Alterations {
  const placesOf = (wanted: Alteration["kind"]): number[] =>
    alterations.flatMap(({ kind }, place) => (kind === wanted ? [place] : []));
  const held = alterations.flatMap((each): readonly HeldUnit[] => (each.kind === "held" ? each.units : []));
  const obstacles = held.map(({ owner, objects }) => ({ owner, objects: [...objects] }));
  return { existing: placesOf("exists"), held: placesOf("held"), obstacles };
}

function encodeUnit({ objects, spot, backlog }: StoredUnit): Uint8Array {
  const written = objects.map(({ key, generation, snapshot, wakeful }) => ({
    key,
    generation,
    image: snapshot,
    wakeful,
  }));
  return encode(StoredUnitFormat, createStoredUnit({ objects: written, spot, backlog }));
}

function decodeUnit(bytes: Uint8Array): StoredUnit {
  const unit = StoredUnitFormat.decode(bytes);
  const flaw = flawOf(unit);
  if (flaw !== undefined) throw new HandoverError("InvalidArgument", `a unit cannot be imported: ${flaw}`);
  const unlessEmpty = (given: Uint8Array): Uint8Array | undefined => (given.length > 0 ? given : undefined);
  const objects = unit.objects.map(({ image, ...object }) => ({ ...object, snapshot: unlessEmpty(image) }));
  return { objects, spot: unit.spot, backlog: unlessEmpty(unit.backlog) };
}

/** Why no store could have held this unit. */
export function flawOf({ objects, spot }: { objects: readonly Generation[]; spot: string }): string | undefined {
  const keys = [...objects.map(({ key }) => key), ...(spot === "" ? [] : [spot])];
  if (objects.length === 0) return "it has no object";
  if (new Set(keys).size < keys.length) return "it names an object twice";
  // An epoch has to be able to follow the generation.
  if (objects.some(({ generation }) => !Number.isInteger(generation) || generation < 1 || generation > 2 ** 52))
    return "a generation is out of range";
  try {
    for (const key of keys) keyOf(key.includes("/") ? typeOfKey(key) : "", idOfKey(key));
    return undefined;
  } catch (caught) {
    return messageOf(caught);
  }
}
