import type { Log } from "../../common/log.ts";
import type { StoreSession } from "../fleet/store-session.ts";
import type { Scheduler } from "../scheduler.ts";
import type { HeldUnit, Owned } from "../store/store.ts";
import { takesTurns } from "../units/life.ts";
import type { Lives } from "../units/lives.ts";
import type { Mailroom } from "../units/mailroom.ts";
import type { Residents } from "../units/residents.ts";

const longestHoldMs = 120_000;

interface VacanciesNeeds {
  readonly incarnationId: string;
  readonly scheduler: Scheduler;
  readonly log: Log;
  readonly session: StoreSession;
  readonly residents: Residents;
  readonly mailroom: Mailroom;
  readonly lives: Lives;
}

/**
 * Drops units so that an import or a purge can change their records. The store still names this host, so no other
 * starts them meanwhile, and their callers wait. Every start brings a new epoch, so the word that an object is vacated
 * at its epoch stays true for ever, and nothing but progress depends on how long a vacancy lasts.
 */
export class Vacancies {
  private readonly open = new Map<string, readonly HeldUnit[]>();
  private readonly needs: VacanciesNeeds;

  constructor(needs: VacanciesNeeds) {
    this.needs = needs;
  }

  vacate(wanted: readonly HeldUnit[], holdMs: number): { vacancy: string; vacated: Owned[] } {
    const { session, scheduler, log } = this.needs;
    const units = wanted.filter((unit) => this.drop(unit));
    const vacancy = session.newOperation();
    if (units.length > 0) {
      log.warn({ units: units.length, key: units[0]?.objects[0]?.key }, "units are dropped for an import or a purge");
      this.open.set(vacancy, units);
      scheduler.after(Math.min(holdMs, longestHoldMs), () => void this.end(vacancy));
    }
    return { vacancy, vacated: units.flatMap(({ objects }) => objects) };
  }

  /** Gives up the objects whose records have not been changed, which then start as after a crash. */
  async end(vacancy: string): Promise<void> {
    const { session, mailroom } = this.needs;
    const units = this.open.get(vacancy);
    if (units === undefined) return;
    this.open.delete(vacancy);
    const parkings = units.map(({ objects }) => ({ objects, crashed: true }));
    await session.run((store, caller) => store.park(caller, parkings));
    for (const { objects } of units) for (const { key } of objects) mailroom.settleKey(key);
  }

  /** Returns false for a unit whose records this host may be changing, or has changed since the store described it. */
  private drop({ owner, objects }: HeldUnit): boolean {
    const { incarnationId, residents, lives } = this.needs;
    if (owner !== incarnationId || objects.some(({ key }) => residents.unsettledKeys.has(key))) return false;
    const held = objects.map(({ key }) => residents.withKey(key));
    const unit = held.find((object) => object !== undefined)?.unit;
    if (unit !== undefined) {
      const isSame = objects.every(({ epoch }, index) => held[index]?.unit === unit && held[index].epoch === epoch);
      if (!isSame || unit.objects().length !== objects.length) return false;
      if (!takesTurns(unit.life) || unit.life.changes > 0) return false;
    }
    for (const { key } of objects) residents.unsettledKeys.add(key);
    if (unit !== undefined) lives.discard(unit, "an import or a purge has changed its unit");
    return true;
  }
}
