import type { Cancel } from "../../common/clock.ts";
import type { Log } from "../../common/log.ts";
import type { AppChannel } from "../app-channel.ts";
import type { Observer } from "../environment.ts";
import type { Scheduler } from "../scheduler.ts";
import { paceOf, type Timings } from "../settings.ts";
import { DeathWatch, successorsOf } from "./death-watch.ts";
import type { HostDirectory } from "./directory.ts";
import type { Profile } from "./profile.ts";
import type { Pulses } from "./pulses.ts";
import type { StoreSession } from "./store-session.ts";

const retryMs = 200;
/** Real-time units play on through an outage of the store for at most this long. */
const outageMs = 10 * 60_000;
/** So many peers speak for the fleet in an outage, since asking all would link every host with every other. */
const witnesses = 14;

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
  readonly pulses: Pulses;
  /** The number of objects on this host. */
  load(): number;
  /** The host's report, if a new one is due. */
  report(): Uint8Array | undefined;
  /** Peers that this host cannot reach, whose leases it therefore watches. */
  troubledPeers(): string[];
  /** The lease is valid, and was not before this renewal. */
  onRegained(): void;
  /** Real-time units may play on, although the lease may be stale. */
  onPlayingOn(): void;
  /** The store holds units that have work waiting and no owner. */
  onWakeful(): void;
  onLettersLeft(writers: readonly string[]): void;
}

/** Keeps this incarnation's lease, and learns with each renewal what has changed in the fleet. */
export class Lease {
  private untilMs = -Infinity;
  private playsUntilMs = -Infinity;
  private cancelInquiry: Cancel | undefined;
  private renewedAtMs = -Infinity;
  private failing = false;
  private renewing = false;
  private again = false;
  private isSaidToBeEmpty = true;
  private cancelNext: Cancel | undefined;
  private infoChanged = false;
  private published: (() => void)[] = [];
  /** A lower bound on the app's clock minus the sidecar's. Every reading arrives late, so the highest is the best. */
  private appClockOffsetMs = -Infinity;
  private readonly deathWatch: DeathWatch;
  private readonly needs: LeaseNeeds;

  constructor(needs: LeaseNeeds) {
    this.needs = needs;
    this.deathWatch = new DeathWatch(needs.incarnationId, needs.timings, {
      allowedSilenceOf: (peer) => needs.directory.hosts.get(peer)?.info.silenceMs ?? 0,
      ask: (peer) => needs.pulses.ask(peer),
      silenceOf: (peer) => needs.pulses.silenceOf(peer),
    });
  }

  /** While the lease is valid, nobody else can own what this host owns. */
  isValid(): boolean {
    return this.needs.scheduler.now() < this.untilMs;
  }

  /** What real-time units push is provisional, so they may go on while the store is away from the whole fleet. */
  playsOn(): boolean {
    return this.needs.scheduler.now() < this.playsUntilMs;
  }

  isOverdue(): boolean {
    return this.failing || this.needs.scheduler.now() - this.renewedAtMs >= 2 * paceOf(this.needs.timings);
  }

  /** Takes in what the peers have said about the store. */
  weighOutage(): void {
    const { scheduler, pulses } = this.needs;
    if (!this.isOverdue()) return;
    const sharedAtMs = pulses.outageSharedAtMs(this.witnesses(), scheduler.now() - this.periodMs / 2);
    if (sharedAtMs === undefined) return;
    // The peers may have been back at the store ever since, and counting this host's silence.
    const untilMs = Math.min(sharedAtMs + this.safeMs, this.untilMs + outageMs);
    if (untilMs < this.playsUntilMs + paceOf(this.needs.timings) / 2) return;
    const wasPlaying = this.playsOn();
    this.playsUntilMs = untilMs;
    this.tellApp();
    if (!wasPlaying) this.needs.onPlayingOn();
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
    if (gainMs > paceOf(this.needs.timings) && this.isValid()) this.tellApp();
  }

  /** Resolves once the store has this host's current info. */
  publish(): Promise<void> {
    this.infoChanged = true;
    const published = new Promise<void>((resolve) => this.published.push(resolve));
    this.renewNow();
    return published;
  }

  /** A release has no trial while every accepted host is said to be empty, so that must not be said for long in vain. */
  onUnitsArrived(): void {
    if (this.isSaidToBeEmpty && this.needs.load() > 0) this.renewNow();
  }

  renewNow(): void {
    if (this.renewing) this.again = true;
    else void this.renew();
  }

  /** How long after a renewal the fleet may mark this host dead. */
  private get periodMs(): number {
    return this.needs.profile.silenceMs || this.needs.timings.leaseMs;
  }

  /** The part of that period in which this host may run its objects, whatever the clocks' rates. */
  private get safeMs(): number {
    const { leaseMs, marginMs } = this.needs.timings;
    return this.periodMs * (1 - marginMs / leaseMs);
  }

  private witnesses(): string[] {
    return successorsOf(this.needs.incarnationId, this.needs.directory.registered).slice(0, witnesses);
  }

  /** Runs for as long as a renewal is overdue. */
  private inquire(): void {
    const { scheduler, timings, pulses } = this.needs;
    if (scheduler.now() > this.untilMs + outageMs) return;
    this.cancelInquiry = scheduler.after(paceOf(timings), () => this.inquire());
    for (const peer of this.witnesses()) pulses.ask(peer);
    this.weighOutage();
  }

  private async renew(): Promise<void> {
    const { scheduler, timings, session, directory, observer } = this.needs;
    const paceMs = paceOf(timings);
    this.cancelNext?.();
    const { infoChanged, published } = this;
    this.renewing = true;
    this.again = this.infoChanged = false;
    this.published = [];
    const watch = this.deathWatch.choose(directory.registered, this.needs.troubledPeers());
    const sentAtMs = scheduler.now();
    const load = this.needs.load();
    this.isSaidToBeEmpty = load === 0;
    const renewed = await session
      .attempt((store, caller) =>
        store.renew(caller, {
          load,
          report: this.needs.report(),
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
      this.cancelNext = scheduler.after(Math.min(retryMs, paceMs), () => this.renewNow());
      return;
    }
    const nowMs = scheduler.now();
    const wasValid = this.isValid();
    this.renewedAtMs = nowMs;
    this.untilMs = sentAtMs + this.safeMs;
    this.cancelNext = scheduler.after(this.again ? 0 : sentAtMs + paceMs - nowMs, () => this.renewNow());
    this.cancelInquiry?.();
    if (this.needs.profile.offersTypes) this.cancelInquiry = scheduler.after(2 * paceMs, () => this.inquire());
    this.tellApp();
    if (!wasValid && this.isValid()) this.needs.onRegained();
    for (const resolve of published) resolve();
    directory.notice(renewed.version, renewed.settled);
    if (renewed.wakeful > 0) this.needs.onWakeful();
    if (renewed.lettersLeftBy.length > 0) this.needs.onLettersLeft(renewed.lettersLeftBy);
    for (const { incarnation, beat } of this.deathWatch.observe(session.era, watch, renewed.beats, nowMs)) {
      void this.markDead(incarnation, beat);
    }
  }

  tellApp(): void {
    const untilMs = this.untilMs + this.appClockOffsetMs;
    const playsUntilMs = this.playsOn() ? this.playsUntilMs + this.appClockOffsetMs : 0;
    this.needs.app.send({ case: "lease", value: { untilMs, playsUntilMs } });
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
