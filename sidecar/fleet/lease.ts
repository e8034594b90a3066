import type { Cancel } from "../../common/clock.ts";
import type { Log } from "../../common/log.ts";
import type { AppChannel } from "../app-channel.ts";
import type { Observer } from "../environment.ts";
import type { Scheduler } from "../scheduler.ts";
import type { Timings } from "../settings.ts";
import { DeathWatch } from "./death-watch.ts";
import type { HostDirectory } from "./directory.ts";
import type { Profile } from "./profile.ts";
import type { StoreSession } from "./store-session.ts";

const retryMs = 200;

interface LeaseNeeds {
  readonly incarnationId: string;
  readonly timings: Timings;
  readonly scheduler: Scheduler;
  readonly log: Log;
  readonly observer: Observer | undefined;
  readonly app: AppChannel;
  readonly profile: Profile;
  readonly session: StoreSession;
  readonly directory: HostDirectory;
  /** The number of objects on this host. */
  load(): number;
  /** Peers that this host cannot reach, whose leases it therefore watches. */
  troubledPeers(): string[];
  /** The lease is valid, and was not before this renewal. */
  onRegained(): void;
  /** The store holds units that have work waiting and no owner. */
  onWakeful(): void;
}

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
  /** A lower bound on the app's clock minus the sidecar's. Every reading arrives late, so the highest is the best. */
  private appClockOffsetMs = -Infinity;
  private readonly deathWatch: DeathWatch;
  private readonly needs: LeaseNeeds;

  constructor(needs: LeaseNeeds) {
    this.needs = needs;
    this.deathWatch = new DeathWatch(needs.incarnationId, needs.timings);
  }

  /** While the lease is valid, nobody else can own what this host owns. */
  isValid(): boolean {
    return this.needs.scheduler.now() < this.untilMs;
  }

  remainingMs(): number {
    return Math.max(0, this.untilMs - this.needs.scheduler.now());
  }

  storeIsReachable(): boolean {
    return !this.failing && this.needs.scheduler.now() - this.renewedAtMs < 2 * this.needs.timings.renewMs;
  }

  readAppClock(appNowMs: number): void {
    const offsetMs = appNowMs - this.needs.scheduler.now();
    const gainMs = offsetMs - this.appClockOffsetMs;
    if (!(gainMs > 0)) return;
    this.appClockOffsetMs = offsetMs;
    if (gainMs > this.needs.timings.renewMs && this.isValid()) this.tellApp();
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
    const { scheduler, timings, session, directory, observer } = this.needs;
    const { renewMs, leaseMs, marginMs } = timings;
    this.cancelNext?.();
    const { infoChanged, published } = this;
    this.renewing = true;
    this.again = this.infoChanged = false;
    this.published = [];
    const watch = this.deathWatch.choose(directory.registered, this.needs.troubledPeers());
    const sentAtMs = scheduler.now();
    const renewed = await session
      .attempt((store, caller) =>
        store.renew(caller, {
          load: this.needs.load(),
          watch,
          info: infoChanged ? this.needs.profile.encodedInfo() : undefined,
        }),
      )
      .catch(() => undefined);
    this.renewing = false;
    this.failing = renewed === undefined;
    observer?.renewed(renewed !== undefined, renewed?.wakeful ?? 0);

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
    if (!wasValid && this.isValid()) this.needs.onRegained();
    for (const resolve of published) resolve();
    directory.notice(renewed.version, renewed.settled);
    if (renewed.wakeful > 0) this.needs.onWakeful();
    for (const { incarnation, beat } of this.deathWatch.observe(session.era, watch, renewed.beats, nowMs)) {
      void this.markDead(incarnation, beat);
    }
  }

  private tellApp(): void {
    this.needs.app.send({ case: "lease", value: { untilMs: this.untilMs + this.appClockOffsetMs } });
  }

  private async markDead(incarnation: string, beat: number): Promise<void> {
    const { session, log } = this.needs;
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
