import type { Failure } from "../../common/error.ts";
import { typeOfKey } from "../../common/key.ts";
import { HostState } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { Host } from "../host.ts";

const sampleSize = 1_000;
const pauseMs = 20;
const shunMs = 60_000;

/** Has parked and orphaned units started when they have timers or messages, although nobody calls them. */
export class Waker {
  /** Keys that no host would start. */
  private readonly shunned = new Set<string>();
  /** Those of them that lacked only room, and the most objects that this host held when one did. */
  private readonly crowdedOut = new Set<string>();
  private fullSize = 0;
  private isWaking = false;
  private readonly host: Host;

  constructor(host: Host) {
    this.host = host;
    host.scheduler.every(shunMs, () => this.reconsider());
  }

  wake(): void {
    if (!this.isWaking && this.host.residents.types.size > 0) void this.wakeAll();
  }

  onFailure(key: string, { code, message }: Failure): void {
    this.host.log.warn({ key, code, cause: message }, "a unit in the store could not be started");
    this.shunned.add(key);
    if (code !== "FleetFull") return;
    this.crowdedOut.add(key);
    this.fullSize = Math.max(this.fullSize, this.host.residents.size);
  }

  reconsider(): void {
    this.shunned.clear();
    this.crowdedOut.clear();
    this.fullSize = 0;
  }

  /** One try for each place that has come free here, so that a full fleet is not asked about all of them each time. */
  private fillFreedPlaces(): void {
    const { residents, router } = this.host;
    let places = this.fullSize - residents.size;
    for (const key of this.crowdedOut) {
      if (places-- <= 0) break;
      this.crowdedOut.delete(key);
      router.locator.wake(key);
    }
  }

  private async wakeAll(): Promise<void> {
    const { session, residents, router, lifecycle, scheduler } = this.host;
    this.isWaking = true;
    if (lifecycle.state === HostState.SERVING) this.fillFreedPlaces();
    const tried = new Set<string>();
    while (lifecycle.state === HostState.SERVING) {
      const sample = await session.run((store, caller) => store.wakeful(caller, sampleSize));
      const keys = sample.filter(
        (key) => residents.types.has(typeOfKey(key)) && !tried.has(key) && !this.shunned.has(key),
      );
      if (keys.length === 0) break;
      for (const key of keys) {
        tried.add(key);
        // Through placement, so that the first host to notice does not take them all.
        router.locator.wake(key);
      }
      await scheduler.sleep(pauseMs);
    }
    this.isWaking = false;
  }
}
