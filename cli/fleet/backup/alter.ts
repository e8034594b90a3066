import { HandoverError, messageOf } from "../../../common/error.ts";
import type { Alterations, BackupCalls } from "../../../sidecar/backup/calls.ts";
import type { Owned } from "../../../sidecar/store/store.ts";
import { someOf } from "../text.ts";

/** A fleet, as an import or a purge reaches it. */
export interface Reach {
  readonly entry: BackupCalls;
  /** The sidecar of an incarnation. */
  hostOf(incarnation: string): Promise<BackupCalls>;
  now(): number;
  sleep(ms: number): Promise<void>;
}

/** Outlasts the lease of a host that has died with the units. */
const patienceMs = 30_000;
const pauseMs = 50;
/** A vacancy lasts this long if the command dies, and as long again as its upload may take at `slowBytesPerMs`. */
const holdMs = 10_000;
export const slowBytesPerMs = 1_000;

/**
 * Has the store change each item, after the hosts that run it have dropped it. `bytes` is the size of the items. Returns
 * those that were left alone because they exist.
 */
export async function alter<Item>(
  reach: Reach,
  items: Item[],
  bytes: number,
  attempt: (items: Item[], vacated: Owned[]) => Promise<{ alterations?: Alterations }>,
): Promise<Item[]> {
  const existing: Item[] = [];
  let vacated: Owned[] = [];
  const endings: (() => Promise<unknown>)[] = [];
  let trouble = "they keep starting or moving";
  const vacate = async (owner: string, obstacles: Alterations["obstacles"]): Promise<void> => {
    const units = obstacles.filter((unit) => unit.owner === owner);
    const host = await reach.hostOf(owner);
    const answer = await host.vacate({ units, holdMs: holdMs + Math.ceil(bytes / slowBytesPerMs) });
    vacated = vacated.concat(answer.vacated);
    if (answer.vacated.length > 0) endings.push(() => host.endVacancy({ vacancy: answer.vacancy }));
  };
  try {
    for (let round = 0, endMs = Infinity; ; round++) {
      const tried = items;
      const { alterations } = await attempt(tried, vacated);
      existing.push(...(alterations?.existing ?? []).map((place) => tried[place] as Item));
      if (alterations === undefined || alterations.held.length === 0) return existing;
      items = alterations.held.map((place) => tried[place] as Item);
      if (round === 0) endMs = reach.now() + patienceMs;
      else if (reach.now() < endMs) await reach.sleep(pauseMs);
      else {
        const roots = alterations.obstacles.flatMap(({ objects }) => objects[0]?.key ?? []);
        throw new HandoverError("Busy", `the hosts of ${someOf(roots)} did not give them up: ${trouble}`);
      }
      const owners = new Set(alterations.obstacles.map(({ owner }) => owner));
      const ask = (owner: string): Promise<unknown> =>
        vacate(owner, alterations.obstacles).catch((caught: unknown) => (trouble = messageOf(caught)));
      await Promise.all(Array.from(owners, ask));
    }
  } finally {
    // A vacancy also ends by itself.
    await Promise.allSettled(endings.map((end) => end()));
  }
}
