import type { Cancel } from "../../common/clock.ts";
import type { Host } from "../host.ts";
import { DeathWatch } from "./death-watch.ts";

const retryMs = 200;

/** Keeps this incarnation's lease, and learns with each renewal what has changed in the fleet. */
export class Lease {
  private untilMs = -Infinity;
  private renewedAtMs = -Infinity;
  private failing = false;
  private renewing = false;
  private again = false;
  private cancelNext: Cancel | undefined;
  private infoChanged = false;
  private published: (() => void)[] = [];
  /** The app's clock less this one's, at least. Every reading is late, so the highest is the best. */
  private appClockOffsetMs = -Infinity;
  private readonly deathWatch: DeathWatch;
  private readonly host: Host;

  constructor(host: Host) {
    this.host = host;
    this.deathWatch = new DeathWatch(host.incarnation, host.settings.timings);
  }

  /** While this holds, nobody else can own what this host owns. */
  isValid(): boolean {
    return this.host.scheduler.now() < this.untilMs;
  }

  remainingMs(): number {
    return Math.max(0, this.untilMs - this.host.scheduler.now());
  }

  storeIsReachable(): boolean {
    return !this.failing && this.host.scheduler.now() - this.renewedAtMs < 2 * this.host.settings.timings.renewMs;
  }

  readAppClock(appNowMs: number): void {
    const offsetMs = appNowMs - this.host.scheduler.now();
    const gainMs = offsetMs - this.appClockOffsetMs;
    if (!(gainMs > 0)) return;
    this.appClockOffsetMs = offsetMs;
    if (gainMs > this.host.settings.timings.renewMs && this.isValid()) this.tellApp();
  }

  /** Resolves once the store has this host's current info. */
  publish(): Promise<void> {
    this.infoChanged = true;
    const published = new Promise<void>((resolve) => this.published.push(resolve));
    this.renewNow();
    return published;
  }

  renewNow(): void {
    if (this.renewing) this.again = true;
    else void this.renew();
  }

  private async renew(): Promise<void> {
    const { scheduler, settings, session, directory, links, residents, environment } = this.host;
    const { renewMs, leaseMs, marginMs } = settings.timings;
    this.cancelNext?.();
    const { infoChanged, published } = this;
    this.renewing = true;
    this.again = this.infoChanged = false;
    this.published = [];
    const watch = this.deathWatch.choose(directory.registered, links.troubledPeers());
    const sentAtMs = scheduler.now();
    const renewed = await session
      .attempt((store, caller) =>
        store.renew(caller, { load: residents.size, watch, info: infoChanged ? this.host.encodedInfo() : undefined }),
      )
      .catch(() => undefined);
    this.renewing = false;
    this.failing = renewed === undefined;
    environment.observer?.renewed(renewed !== undefined, renewed?.wakeful ?? 0);

    if (renewed === undefined) {
      this.deathWatch.forget();
      this.infoChanged ||= infoChanged;
      this.published.push(...published);
      this.cancelNext = scheduler.after(Math.min(retryMs, renewMs), () => this.renewNow());
      return;
    }
    const nowMs = scheduler.now();
    const wasValid = this.isValid();
    this.renewedAtMs = nowMs;
    this.untilMs = sentAtMs + leaseMs - marginMs;
    this.cancelNext = scheduler.after(this.again ? 0 : sentAtMs + renewMs - nowMs, () => this.renewNow());
    this.tellApp();
    if (!wasValid && this.isValid()) this.host.onLeaseRegained();
    for (const resolve of published) resolve();
    directory.notice(renewed.version, renewed.settled);
    if (renewed.wakeful > 0) this.host.waker.wake();
    for (const { incarnation, beat } of this.deathWatch.observe(session.era, watch, renewed.beats, nowMs)) {
      void this.markDead(incarnation, beat);
    }
  }

  private tellApp(): void {
    this.host.app.send({ case: "lease", value: { untilMs: this.untilMs + this.appClockOffsetMs } });
  }

  private async markDead(incarnation: string, beat: number): Promise<void> {
    const { session, log } = this.host;
    const watchedEra = session.era;
    const ended = await session
      .attempt(
        async (store, caller) => caller.era === watchedEra && store.end({ incarnation, unless: { caller, beat } }),
      )
      .catch(() => false);
    if (!ended) return;
    log.warn({ peer: incarnation }, "a host's lease stood still, so it is marked dead");
    this.renewNow();
  }
}
