import { releaseOf } from "../../common/standing.ts";
import { type HostReport, type Release } from "../../proto/gen/handover/fleet/v1/fleet_pb.ts";
import { HostState, type TypeInfo } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { HostDirectory, HostView } from "../fleet/directory.ts";
import type { Reporter } from "../health/reporter.ts";
import type { FleetPolicy } from "../settings.ts";
import { faultIn } from "./judge.ts";
import type { Ruling } from "./verdicts.ts";

/**
 * A trial goes on until it has had each type that there is to lend for half its length, but at most for this many times its
 * length. A self-timed unit comes only at its safe point.
 */
const patience = { usual: 2, selfTimed: 12 };

export const longestTrialMs = ({ trialMs }: FleetPolicy): number => patience.selfTimed * trialMs;

interface TrialNeeds {
  readonly incarnationId: string;
  readonly directory: HostDirectory;
  readonly reporter: Reporter;
  readonly types: readonly TypeInfo[];
  readonly policy: () => FleetPolicy;
  /** The operator has yet to say what the fleet's settings are. */
  readonly awaitsAdvice: () => boolean;
  readonly isHung: () => boolean;
}

/** One host's judging of its own release, from what all the release's hosts and the accepted hosts report. */
export class Trial {
  private elapsedMs = 0;
  /** By type, how far the trial had come when the release first had a unit of it. */
  private readonly metAtMs = new Map<string, number>();
  private readonly needs: TrialNeeds;

  constructor(needs: TrialNeeds) {
    this.needs = needs;
  }

  /** `triedMs` is how long the host has been on trial since the last call. Undefined while the trial goes on. */
  async judge(release: Release, accepted: readonly HostView[], triedMs: number): Promise<Ruling | undefined> {
    const { directory, reporter, incarnationId, types, policy, awaitsAdvice, isHung } = this.needs;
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
    const { trialMs, holds } = policy();
    const has = (reports: readonly HostReport[], type: string): boolean =>
      reports.some(
        ({ movableUnits, tallies }) =>
          Object.hasOwn(movableUnits, type) || (reports === tried && tallies.some((tally) => tally.type === type)),
      );
    for (const { name } of types)
      if (!this.metAtMs.has(name) && has(tried, name)) this.metAtMs.set(name, this.elapsedMs);
    const unmet = types.filter(
      ({ name }) => has(others, name) && this.elapsedMs - (this.metAtMs.get(name) ?? Infinity) < trialMs / 2,
    );
    const lengths = Math.max(1, ...unmet.map(({ selfTimed }) => (selfTimed ? patience.selfTimed : patience.usual)));
    const isHeld = accepted.length > 0 && (holds || (awaitsAdvice() && others.some((report) => report.holds)));
    const isOver = !isHeld && this.elapsedMs >= trialMs * lengths;
    // A trial that is held, or waits for another type, must not put off the verdict on what it has seen.
    const isDue = isOver || (this.elapsedMs >= trialMs && this.elapsedMs - triedMs < trialMs);
    const crashes = release.triedOn.filter((each) => !directory.registered.includes(each)).length;
    const fault = faultIn({ tried, accepted: others, crashes, isHung: isHung(), isDue });
    // A host that has begun to hang needs a little longer to be sure of it.
    if (
      fault !== undefined ||
      !isOver ||
      (own.some(({ info }) => info.state === HostState.HUNG) && this.elapsedMs < patience.usual * trialMs)
    )
      return fault;
    const turns = tried.flatMap(({ tallies }) => tallies).reduce((sum, tally) => sum + tally.turns, 0);
    const missed = unmet.map(({ name }) => name).filter((name) => !this.metAtMs.has(name));
    if (missed.length > 0)
      return {
        accepts: true,
        reason: "Untried",
        detail: `no object of the type ${missed.join(", ")} came in time for its trial`,
      };
    return turns === 0
      ? { accepts: true, reason: "Untried", detail: "no object had a turn during its trial" }
      : { accepts: true, reason: "Passed", detail: `it ran ${turns} turns on trial` };
  }
}
