import type { Random } from "../../common/clock.ts";
import type { Log } from "../../common/log.ts";
import { isOpen } from "../../common/standing.ts";
import { Motive } from "../../proto/gen/handover/mesh/v1/mesh_pb.ts";
import { HostState, Standing } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { HostDirectory, HostView } from "../fleet/directory.ts";
import { weightOf } from "../routing/placement.ts";
import type { Scheduler } from "../scheduler.ts";
import type { Timings } from "../settings.ts";
import type { Residents } from "../units/residents.ts";
import type { Unit } from "../units/unit.ts";
import { deal, excessesOf } from "./shares.ts";
import type { MoveUnits } from "./unit-mover.ts";

/**
 * A host begins to shed load when it is above its share by both this factor and this amount, and goes on until it is within
 * either of the second pair. The gap keeps noise from starting it again.
 */
const overload = { begins: { factor: 1.15, least: 10 }, ends: { factor: 1.04, least: 2 } };
/** The most of its load that a host sheds in one round. */
const mostPerRound = 0.3;
/** Nothing moves until the host table has stood still for this many rounds. */
const quietRounds = 3;
/** A unit stays where it was put for this many rounds. */
const stayRounds = 60;

interface RebalancerNeeds {
  readonly incarnationId: string;
  readonly weight: number;
  readonly timings: Timings;
  readonly scheduler: Scheduler;
  readonly log: Log;
  readonly random: Random;
  readonly directory: HostDirectory;
  readonly residents: Residents;
  readonly moveUnits: MoveUnits;
  readonly isWanted: () => boolean;
}

/** Sheds this host's load while it has more than its share. */
export class Rebalancer {
  private changedAtMs: number;
  /** For how many rounds in a row this host has had too much. */
  private roundsOver = 0;
  private readonly needs: RebalancerNeeds;

  constructor(needs: RebalancerNeeds) {
    this.needs = needs;
    this.changedAtMs = needs.scheduler.now();
  }

  onFleetChanged(): void {
    this.changedAtMs = this.needs.scheduler.now();
  }

  async run(): Promise<never> {
    const { scheduler, timings, directory } = this.needs;
    for (;;) {
      // Each round reads every host's report, so a large fleet takes its time.
      await scheduler.sleep(timings.roundMs * Math.max(1, directory.hosts.size / 50));
      await this.round();
    }
  }

  private async round(): Promise<void> {
    const { directory, residents, scheduler, timings, incarnationId, isWanted, moveUnits, log } = this.needs;
    const peers = isWanted() && residents.units.size > 1 ? peersOf(incarnationId, [...directory.hosts.values()]) : [];
    const reports = peers.length > 1 ? await directory.reports() : new Map<string, never>();
    const load = residents.load();
    // Each host starts at another place, so that two seldom pick the same among equally good targets.
    const start = Math.floor(this.needs.random() * peers.length);
    const others = [...peers.slice(start), ...peers.slice(0, start)].flatMap(({ info }) => {
      const report = info.incarnation === incarnationId ? undefined : reports.get(info.incarnation);
      return report === undefined ? [] : { hostId: info.hostId, weight: weightOf(info), load: report.load };
    });
    const [excess = 0, ...excesses] = excessesOf([{ weight: this.needs.weight, load }, ...others]);
    const { factor, least } = this.roundsOver > 1 ? overload.ends : overload.begins;
    this.roundsOver = excess >= least && load > factor * (load - excess) ? this.roundsOver + 1 : 0;
    // One round may have caught a burst, or a peer's report from before its last move.
    if (this.roundsOver < 2 || scheduler.now() - this.changedAtMs < quietRounds * timings.roundMs) return;
    const rooms = excesses.map((each) => Math.max(0, -each));
    const hands = deal(this.freeUnits(), excess, Math.min(excess, mostPerRound * load), rooms);
    for (const [index, { hostId }] of others.entries()) {
      const units = hands[index] ?? [];
      if (units.length === 0) continue;
      const { moved } = await moveUnits(units, { hostId }, { motive: Motive.PLACEMENT, withinMs: timings.roundMs });
      log.info({ to: hostId, moved }, "this host has more than its share of the load, and has moved units");
    }
  }

  /** With their loads, the heaviest first, so that few have to move. */
  private freeUnits(): Map<Unit, number> {
    const { residents, scheduler, timings } = this.needs;
    const sinceMs = scheduler.now() - stayRounds * timings.roundMs;
    const units = [...residents.movableUnits().values()]
      .flat()
      .filter((unit) => !residents.efforts.wasPlacedSince(unit, sinceMs));
    const loadOf = (unit: Unit): number => 1 + (unit.members?.size ?? 0) + residents.efforts.of(unit).effort;
    return new Map(units.map((unit): [Unit, number] => [unit, loadOf(unit)]).sort((a, b) => b[1] - a[1]));
  }
}

/** The hosts that share their load with this one, itself included. None during a drain, a rollout or a trial. */
function peersOf(incarnationId: string, hosts: readonly HostView[]): HostView[] {
  const self = hosts.find(({ info }) => info.incarnation === incarnationId);
  if (self === undefined || !isOpen(self.info) || self.info.departing) return [];
  const related = hosts.filter(({ types }) => [...self.types.keys()].some((type) => types.has(type)));
  const isChanging = ({ info }: HostView): boolean =>
    info.state === HostState.RELOCATING ||
    info.state === HostState.DRAINING ||
    info.standing === Standing.ON_TRIAL ||
    (info.departing && info.state === HostState.SERVING && info.revision !== self.info.revision);
  if (related.some(isChanging)) return [];
  const isAlike = ({ info, types }: HostView): boolean =>
    info.appVersion === self.info.appVersion &&
    types.size === self.types.size &&
    [...types.keys()].every((type) => self.types.has(type));
  return related.filter((host) => isOpen(host.info) && !host.info.departing && isAlike(host));
}
