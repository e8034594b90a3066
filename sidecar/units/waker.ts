import type { Failure } from "../../common/error.ts";
import { typeOfKey } from "../../common/key.ts";
import type { Log } from "../../common/log.ts";
import type { Profile } from "../fleet/profile.ts";
import type { StoreSession } from "../fleet/store-session.ts";
import type { Locator } from "../routing/locator.ts";
import type { Scheduler } from "../scheduler.ts";
import type { Residents } from "./residents.ts";

const sampleSize = 1_000;
const pauseMs = 20;
const shunMs = 60_000;

interface WakerNeeds {
  readonly scheduler: Scheduler;
  readonly log: Log;
  readonly profile: Profile;
  readonly session: StoreSession;
  readonly residents: Residents;
  readonly locator: Locator;
}

/** Has parked and orphaned units started when they have timers or messages, although nobody calls them. */
export class Waker {
  /** Keys that no host would start. */
  private readonly shunned = new Set<string>();
  /**
   * The shunned keys that failed only for lack of room. `fullSize` is the most objects that this host held at such a
   * failure.
   */
  private readonly crowdedOut = new Set<string>();
  private fullSize = 0;
  private isWaking = false;
  private readonly needs: WakerNeeds;

  constructor(needs: WakerNeeds) {
    this.needs = needs;
    needs.scheduler.every(shunMs, () => this.reconsider());
  }

  wake(): void {
    if (!this.isWaking && this.needs.residents.types.size > 0) void this.wakeAll();
  }

  onFailure(key: string, { code, message }: Failure): void {
    this.needs.log.warn({ key, code, cause: message }, "a unit in the store could not be started");
    this.shunned.add(key);
    if (code !== "FleetFull") return;
    this.crowdedOut.add(key);
    this.fullSize = Math.max(this.fullSize, this.needs.residents.size);
  }

  reconsider(): void {
    this.shunned.clear();
    this.crowdedOut.clear();
    this.fullSize = 0;
  }

  /**
   * Wakes one crowded-out unit for each place that has come free here, so that a full fleet is not asked about every
   * such unit each time.
   */
  private fillFreedPlaces(): void {
    const { residents, locator } = this.needs;
    let places = this.fullSize - residents.size;
    for (const key of this.crowdedOut) {
      if (places-- <= 0) break;
      this.crowdedOut.delete(key);
      locator.wake(key);
    }
  }

  private async wakeAll(): Promise<void> {
    const { session, residents, locator, profile, scheduler } = this.needs;
    this.isWaking = true;
    if (profile.isServing) this.fillFreedPlaces();
    const tried = new Set<string>();
    while (profile.isServing) {
      const sample = await session.run((store, caller) => store.wakeful(caller, sampleSize));
      const keys = sample.filter(
        (key) => residents.types.has(typeOfKey(key)) && !tried.has(key) && !this.shunned.has(key),
      );
      if (keys.length === 0) break;
      for (const key of keys) {
        tried.add(key);
        // The units go through placement, so that the first host to notice does not take them all.
        locator.wake(key);
      }
      await scheduler.sleep(pauseMs);
    }
    this.isWaking = false;
  }
}
