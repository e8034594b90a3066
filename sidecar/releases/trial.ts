import { releaseOf } from "../../common/standing.ts";
import { type HostReport, type Release } from "../../proto/gen/handover/fleet/v1/fleet_pb.ts";
import { HostState } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { HostDirectory, HostView } from "../fleet/directory.ts";
import type { Reporter } from "../health/reporter.ts";
import type { FleetPolicy } from "../settings.ts";
import { faultIn } from "./judge.ts";
import type { Ruling } from "./verdicts.ts";

/** A trial that no unit has reached, although there are some to lend, goes on for up to this many times its length. */
const patience = 3;

interface TrialNeeds {
  readonly incarnationId: string;
  readonly directory: HostDirectory;
  readonly reporter: Reporter;
  readonly policy: () => FleetPolicy;
  /** The operator has yet to say what the fleet's settings are. */
  readonly awaitsAdvice: () => boolean;
  readonly isHung: () => boolean;
}

/** One host's judging of its own release, from what all the release's hosts and the accepted hosts report. */
export class Trial {
  private elapsedMs = 0;
  private hasHadUnits = false;
  private readonly needs: TrialNeeds;

  constructor(needs: TrialNeeds) {
    this.needs = needs;
  }

  /** `triedMs` is how long the host has been on trial since the last call. Undefined while the trial goes on. */
  async judge(release: Release, accepted: readonly HostView[], triedMs: number): Promise<Ruling | undefined> {
    const { directory, reporter, incarnationId, policy, awaitsAdvice, isHung } = this.needs;
    const reports = await directory.reports();
    reports.set(incarnationId, reporter.report());
    const reportsOf = (hosts: readonly HostView[]): HostReport[] =>
      hosts.flatMap(({ info }) => {
        const report = reports.get(info.incarnation);
        return report === undefined
          ? []
          : { ...report, crashes: report.crashes + Number(info.state === HostState.HUNG) };
      });
    const own = [...directory.hosts.values()].filter(({ info }) => releaseOf(info) === release.name);
    const [tried, others] = [reportsOf(own), reportsOf(accepted)];
    this.elapsedMs += triedMs;
    this.hasHadUnits ||= tried.some(({ load }) => load > 0);
    const { trialMs, holds } = policy();
    const expectsUnits = others.some(({ movableUnits }) => release.types.some((type) => movableUnits[type]));
    const isHeld = accepted.length > 0 && (holds || (awaitsAdvice() && others.some((report) => report.holds)));
    const isOver = !isHeld && this.elapsedMs >= trialMs * (expectsUnits && !this.hasHadUnits ? patience : 1);
    const crashes = release.triedOn.filter((each) => !directory.registered.includes(each)).length;
    const fault = faultIn({ tried, accepted: others, crashes, isHung: isHung(), isOver });
    // A host that has begun to hang needs a little longer to be sure of it.
    if (
      fault !== undefined ||
      !isOver ||
      (own.some(({ info }) => info.state === HostState.HUNG) && this.elapsedMs < patience * trialMs)
    )
      return fault;
    const turns = tried.flatMap(({ tallies }) => tallies).reduce((sum, tally) => sum + tally.turns, 0);
    return turns === 0
      ? { accepts: true, reason: "Untried", detail: "no object had a turn during its trial" }
      : { accepts: true, reason: "Passed", detail: `it ran ${turns} turns on trial` };
  }
}
