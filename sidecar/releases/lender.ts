import { isOpen, releaseOf } from "../../common/standing.ts";
import { Motive } from "../../proto/gen/handover/mesh/v1/mesh_pb.ts";
import { HostState, Standing } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { HostDirectory, HostView } from "../fleet/directory.ts";
import type { Profile } from "../fleet/profile.ts";
import type { MoveUnits } from "../lifecycle/unit-mover.ts";
import type { Scheduler } from "../scheduler.ts";
import { type FleetPolicy, paceOf, type Timings } from "../settings.ts";
import type { Residents } from "../units/residents.ts";
import type { Unit } from "../units/unit.ts";
import { quotaOf, sampleOf } from "./loans.ts";
import { longestTrialMs } from "./trial.ts";

interface LenderNeeds {
  readonly incarnationId: string;
  readonly timings: Timings;
  readonly policy: () => FleetPolicy;
  readonly scheduler: Scheduler;
  readonly profile: Profile;
  readonly directory: HostDirectory;
  readonly residents: Residents;
  readonly moveUnits: MoveUnits;
}

/** Lends a few units to each release that goes on trial and, where this host's own release is rejected, gives all back. */
export class Lender {
  /** The releases on trial that this host has dealt with. */
  private served = new Set<string>();
  private isGivingBack = false;
  private readonly needs: LenderNeeds;

  constructor(needs: LenderNeeds) {
    this.needs = needs;
  }

  onFleetChanged(): void {
    const releases = new Set(this.needs.directory.onTrial.map(({ info }) => releaseOf(info)));
    for (const release of releases) if (!this.served.has(release)) void this.lend(release);
    this.served = releases;
  }

  /** A unit that does not stop by itself is hurried, since the rejected code may never let it. */
  async giveBack(): Promise<void> {
    const { residents, moveUnits, timings, profile } = this.needs;
    if (this.isGivingBack || profile.state !== HostState.SERVING) return;
    this.isGivingBack = true;
    for (const hurries of [false, true]) {
      const units = [...residents.units].filter(({ root }) => profile.position.barredTypes.includes(root.type.name));
      if (units.length > 0)
        await moveUnits(
          units,
          {},
          { motive: Motive.TRIAL, hurries, withinMs: hurries ? timings.roundMs : timings.roundMs / 2 },
        );
    }
    this.isGivingBack = false;
  }

  /**
   * Other hosts may leave before they have lent their share, and another trial may take the same units. So after its first
   * loan a host goes on lending the types that the release lacks, but each only once.
   */
  private async lend(release: string): Promise<void> {
    const { residents, scheduler, timings, profile, policy } = this.needs;
    const isAble = (): boolean => residents.size > 0 && isOpen(profile.info());
    const endMs = scheduler.now() + longestTrialMs(policy());
    const lentTypes = new Set<string>();
    for (let isLate = false; !isLate || (this.served.has(release) && scheduler.now() < endMs); isLate = true) {
      const wasAble = isAble();
      // By then every host has heard of the trial, and has reported its units.
      await scheduler.sleep(2 * paceOf(timings));
      if (wasAble && isAble()) await this.lendShare(release, isLate, lentTypes);
    }
  }

  private async lendShare(release: string, isLate: boolean, lentTypes: Set<string>): Promise<void> {
    const { directory, residents, timings, policy, moveUnits, incarnationId } = this.needs;
    const reports = await directory.reports();
    const countsOf = ({ info }: HostView): Record<string, number> => reports.get(info.incarnation)?.movableUnits ?? {};
    const lenders = directory.registered
      .flatMap((each) => directory.hosts.get(each) ?? [])
      .filter(({ info }) => isOpen(info));
    const index = lenders.findIndex(({ info }) => info.incarnation === incarnationId);
    const borrowers = directory.onTrial.filter(({ info }) => releaseOf(info) === release);
    const [borrower] = borrowers;
    if (borrower === undefined || lenders[index]?.info.standing !== Standing.UNSPECIFIED) return;
    const byType = residents.movableUnits();
    const own = Object.fromEntries(Array.from(byType, ([type, units]) => [type, units.length]));
    const counts = lenders.map(countsOf).with(index, own);
    const lent = [...byType].flatMap(([type, units]): Unit[] => {
      const alreadyLent = borrowers.filter((host) => Object.hasOwn(countsOf(host), type)).length;
      if (!borrower.types.has(type) || lentTypes.has(type) || (isLate && alreadyLent > 0)) return [];
      const candidates = units.map((unit) => ({ unit, ...residents.efforts.of(unit) }));
      const quota = quotaOf(type, counts, index, borrower.info.trialShare, alreadyLent);
      return sampleOf(candidates, quota).map(({ unit }) => unit);
    });
    const { appVersion: version, revision } = borrower.info;
    const withinMs = Math.max(2 * timings.roundMs, longestTrialMs(policy()));
    if (lent.length === 0) return;
    const { moved } = await moveUnits(
      lent,
      { version, revision, takesTrial: true },
      { motive: Motive.TRIAL, withinMs, waits: true, isOver: () => !this.served.has(release) },
    );
    if (moved >= lent.length) for (const { root } of lent) lentTypes.add(root.type.name);
  }
}
