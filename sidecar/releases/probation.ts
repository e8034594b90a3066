import { isDeepStrictEqual } from "node:util";
import { failure, type Failure } from "../../common/error.ts";
import type { Cancel } from "../../common/clock.ts";
import type { Log } from "../../common/log.ts";
import { releaseOf } from "../../common/standing.ts";
import { Verdict, type Verdicts } from "../../proto/gen/handover/fleet/v1/fleet_pb.ts";
import { HostState, Standing, type TypeInfo } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { HostDirectory, HostView } from "../fleet/directory.ts";
import type { Lease } from "../fleet/lease.ts";
import type { Profile } from "../fleet/profile.ts";
import type { StoreSession } from "../fleet/store-session.ts";
import type { Scheduler } from "../scheduler.ts";
import { type FleetPolicy, paceOf, type Settings } from "../settings.ts";
import { oneWayType, unreadableTypes } from "./check.ts";
import { positionIn } from "./standing.ts";
import type { Trial } from "./trial.ts";
import * as edits from "./verdicts.ts";

/** A rejection binds for this many rounds after the last accepted host has gone, which may only be restarting. */
const lapseRounds = 4;

interface ProbationNeeds {
  readonly incarnationId: string;
  readonly settings: Settings;
  readonly types: readonly TypeInfo[];
  readonly scheduler: Scheduler;
  readonly log: Log;
  readonly profile: Profile;
  readonly session: StoreSession;
  readonly directory: HostDirectory;
  readonly lease: Lease;
  readonly trial: Trial;
  readonly policy: () => FleetPolicy;
  readonly isAppReady: () => boolean;
  /** Called again and again for as long as the host is rejected. */
  onRejected(): void;
}

/** Checks this host's release, has it tried, and keeps the host's standing in step with the verdict and the app's readiness. */
export class Probation {
  private readonly subject: edits.Subject;
  /** By type, why this host cannot read it. Undefined before the check, and empty for good once the host has passed. */
  private unreadable: Map<string, string> | undefined;
  /** By type, when an accepted host was last seen to serve it. */
  private readonly coveredAtMs = new Map<string, number>();
  private readonly startedAtMs: number;
  private reviewedAtMs: number;
  private hasNotedServing = false;
  private isReviewing = false;
  private isStale = false;
  private cancelNext: Cancel | undefined;
  private readonly needs: ProbationNeeds;

  constructor(needs: ProbationNeeds) {
    this.needs = needs;
    this.subject = edits.subjectOf(needs.profile.info());
    this.startedAtMs = this.reviewedAtMs = needs.scheduler.now();
  }

  /** Why this host will not start an object of the type although no other host can. */
  refusalOf(type: string): Failure | undefined {
    const why = this.unreadable?.get(type);
    return why === undefined
      ? undefined
      : failure("StateIncompatible", `the release ${this.subject.name} is refused: ${why}`);
  }

  /** Looks at everything again. A call during a review only has that one repeated. */
  async review(): Promise<void> {
    const { scheduler, settings, profile, directory } = this.needs;
    this.isStale = true;
    if (this.isReviewing || this.subject.types.length === 0) return;
    this.isReviewing = true;
    this.cancelNext?.();
    while (this.isStale) {
      this.isStale = false;
      // Until an era has settled, hosts and verdicts may be missing.
      if (directory.settled) await this.advance();
    }
    this.isReviewing = false;
    if (profile.position.standing !== Standing.UNSPECIFIED)
      this.cancelNext = scheduler.after(paceOf(settings.timings), () => void this.review());
  }

  /** A host that ends without this counts as a crash of its release. */
  withdraw(): Promise<void> {
    return this.change((verdicts) => this.withTried(verdicts, false));
  }

  private async advance(): Promise<void> {
    const { directory, profile, scheduler, settings, isAppReady } = this.needs;
    const triedMs = Math.min(scheduler.now() - this.reviewedAtMs, 2 * paceOf(settings.timings));
    this.reviewedAtMs = scheduler.now();
    if (this.unreadable?.size !== 0) this.unreadable = await this.check();
    if (this.unreadable.size === 0 && this.verdict === Verdict.UNSPECIFIED)
      await this.try(profile.position.standing === Standing.ON_TRIAL ? triedMs : 0);
    if (this.unreadable.size === 0 && this.verdict === Verdict.ACCEPTED && isAppReady() && !this.hasNotedServing) {
      await this.change((verdicts) => edits.withServing(verdicts, this.subject, this.needs.types));
      this.hasNotedServing = true;
    }
    const release = edits.findRelease(directory.book.verdicts, this.subject);
    this.take(
      positionIn({
        release,
        refusal: this.unreadable.size === 0 ? undefined : [...this.unreadable.values()].join("; "),
        isAppReady: isAppReady(),
        isTried: release?.triedOn.includes(this.needs.incarnationId) === true,
        coveredTypes: this.coveredTypes(),
        // A release whose objects could not go back is on trial only if it is held, and then has none.
        trialShare: oneWayType(this.needs.types, this.peers(isAccepted)) ? 0 : this.needs.policy().trialShare,
      }),
    );
  }

  private get verdict(): Verdict {
    return edits.findRelease(this.needs.directory.book.verdicts, this.subject)?.verdict ?? Verdict.UNSPECIFIED;
  }

  private async check(): Promise<Map<string, string>> {
    const { directory, session, types } = this.needs;
    if (edits.isPromoted(directory.book.verdicts, this.subject)) return new Map();
    const reports = await directory.reports();
    const unreadable = unreadableTypes(types, this.peers(isAccepted), reports, directory.book.verdicts);
    for (const type of unreadable.keys()) {
      const [any] = await session.run((store, caller) => store.list(caller, type, "", 1));
      if (any === undefined) unreadable.delete(type);
    }
    return unreadable;
  }

  private async try(triedMs: number): Promise<void> {
    const { directory, profile, trial, isAppReady, incarnationId } = this.needs;
    await directory.refreshIfStale();
    const accepted = this.peers(
      (host) => isAccepted(host) && isServing(host) && releaseOf(host.info) !== this.subject.name,
    );
    const release = edits.findRelease(directory.book.verdicts, this.subject);
    let ruling = release && (await trial.judge(release, accepted, triedMs));
    const mayBegin = isAppReady() && !profile.isTerminating && !profile.isClosing;
    if (ruling === undefined && mayBegin && release?.triedOn.includes(incarnationId) !== true) {
      ruling = this.exemption(accepted, release?.triedOn.length ?? 0);
      if (ruling === undefined)
        await this.change((verdicts) => edits.withForms(this.withTried(verdicts, true), this.needs.types));
    }
    if (ruling !== undefined) await this.rule(ruling);
  }

  /** Why the release is accepted with no trial, if it is. `tried` hosts have gone on trial already. */
  private exemption(accepted: readonly HostView[], tried: number): edits.Ruling | undefined {
    const { trialMs, holds } = this.needs.policy();
    const untried = (detail: string): edits.Ruling => ({ accepts: true, reason: "Untried", detail });
    // The verdicts keep only the latest releases.
    if (this.hasNotedServing) return untried("it was serving already");
    if (tried > 0) return undefined;
    if (accepted.length === 0) return untried("no accepted release was serving its types");
    if (holds) return undefined;
    const oneWay = oneWayType(this.needs.types, accepted);
    if (oneWay !== undefined) {
      const detail = `objects of the type ${oneWay.name} cannot go back, for lack of \`migrate.to\`, so it had no trial and cannot be undone`;
      return { accepts: true, reason: "OneWay", detail };
    }
    if (trialMs === 0) return untried("the fleet tries no release");
    // The objects of a host that is being emptied count too, since they will soon be on one that can lend them.
    const isInUse = this.peers(isAccepted).some(({ reportedLoad }) => reportedLoad > 0);
    return isInUse ? undefined : untried("no object was running");
  }

  private rule(ruling: edits.Ruling): Promise<void> {
    const { subject } = this;
    return this.change((verdicts) => {
      if ((edits.findRelease(verdicts, subject)?.verdict ?? Verdict.UNSPECIFIED) !== Verdict.UNSPECIFIED)
        return verdicts;
      // Under `Recreate` no old host meets the new release, so none can say which types it has left out.
      const before = ruling.accepts ? (edits.predecessorOf(verdicts, subject.types)?.types ?? []) : [];
      const removed = before.filter((type) => !this.needs.directory.isOffered(type));
      return edits.withRemoved(edits.withRuling(verdicts, subject, ruling), removed);
    });
  }

  private coveredTypes(): string[] {
    const { scheduler, settings, directory } = this.needs;
    const { verdicts } = directory.book;
    const covers = (host: HostView): boolean =>
      releaseOf(host.info) !== this.subject.name &&
      (isServing(host) || host.info.state === HostState.RELOCATING) &&
      (isAccepted(host) ||
        (host.info.standing === Standing.UNREADY &&
          edits.findRelease(verdicts, edits.subjectOf(host.info))?.verdict === Verdict.ACCEPTED));
    for (const { types } of this.peers(covers))
      for (const type of types.keys()) this.coveredAtMs.set(type, scheduler.now());
    // A rejected host that has just started cannot know for how long the accepted hosts have been away.
    const mayBeCovered = (type: string): boolean =>
      this.verdict === Verdict.REJECTED && verdicts.types.some(({ name }) => name === type);
    const sinceMs = scheduler.now() - lapseRounds * settings.timings.roundMs;
    return this.subject.types.filter(
      (type) => (this.coveredAtMs.get(type) ?? (mayBeCovered(type) ? this.startedAtMs : -Infinity)) > sinceMs,
    );
  }

  private take(position: Profile["position"]): void {
    const { profile, lease, log } = this.needs;
    if (!isDeepStrictEqual(position, profile.position)) {
      const { standing, cause } = position;
      const isBad = standing === Standing.REJECTED || standing === Standing.REFUSED || standing === Standing.STAND_IN;
      const fields = { release: this.subject.name, reason: cause?.code, cause: cause?.message };
      if (standing !== profile.position.standing) log[isBad ? "error" : "info"](fields, announcements[standing] ?? "");
      profile.position = position;
      if (profile.isReady) void lease.publish();
    }
    if (position.standing === Standing.REJECTED) this.needs.onRejected();
  }

  /** The other hosts that have one of this host's types. */
  private peers(picks: (host: HostView) => boolean): HostView[] {
    const { directory, incarnationId } = this.needs;
    return [...directory.hosts.values()].filter(
      (host) =>
        host.info.incarnation !== incarnationId &&
        this.subject.types.some((type) => host.types.has(type)) &&
        picks(host),
    );
  }

  private withTried(verdicts: Verdicts, isTried: boolean): Verdicts {
    return edits.withTried(verdicts, this.subject, this.needs.incarnationId, isTried);
  }

  private change(edit: (verdicts: Verdicts) => Verdicts): Promise<void> {
    return this.needs.directory.book.change(edit);
  }
}

const announcements: Readonly<Record<number, string>> = {
  [Standing.UNSPECIFIED]: "this host takes objects",
  [Standing.UNREADY]: "this host takes objects only while no ready host can",
  [Standing.ON_TRIAL]: "this host's release is on trial",
  [Standing.REJECTED]: "this host's release is rejected, and its objects go back",
  [Standing.REFUSED]: "this host's release is refused, since it cannot read what the fleet holds",
  [Standing.STAND_IN]: "this host's release is rejected, and serves since no accepted release does",
};

/** A host of 0.1.0 says nothing of its standing until it serves. */
function isAccepted({ info }: HostView): boolean {
  return info.standing === Standing.UNSPECIFIED && info.state !== HostState.PREPARING;
}

function isServing({ info }: HostView): boolean {
  return info.state === HostState.SERVING || info.state === HostState.HUNG;
}
