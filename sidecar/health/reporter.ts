import { releaseOf } from "../../common/standing.ts";
import { encode } from "../../proto/format/index.ts";
import type { Vitals } from "../../proto/gen/handover/app/v1/app_pb.ts";
import { createHostReport, HostReportFormat } from "../../proto/gen/handover/fleet/v1/fleet_format.ts";
import type { HostReport } from "../../proto/gen/handover/fleet/v1/fleet_pb.ts";
import { createTally } from "../../proto/gen/handover/model/v1/model_format.ts";
import type { ClassesInUse, Problem, Tally } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { HostDirectory } from "../fleet/directory.ts";
import type { StoreSession } from "../fleet/store-session.ts";
import { restoring } from "../releases/judge.ts";
import type { Scheduler } from "../scheduler.ts";
import type { Timings } from "../settings.ts";
import type { Residents } from "../units/residents.ts";
import { detailLength, problem } from "./problem.ts";

/** Tallies are kept in two sheets of this many rounds each. */
const sheetRounds = 6;
/** An object that no host could start counts as unreadable for this many rounds, unless it starts or the releases change. */
const unreadableRounds = 60;
const unreadableKept = 10_000;

interface ReporterNeeds {
  readonly timings: Timings;
  readonly scheduler: Scheduler;
  readonly session: StoreSession;
  readonly directory: HostDirectory;
  readonly residents: Residents;
  readonly crashes: () => number;
  readonly holds: () => boolean;
}

/** Gathers how this host is doing, for its report in the store. */
export class Reporter {
  /** By type and handler. */
  private tallies = new Map<string, Tally>();
  private earlierTallies: Tally[] = [];
  private sheetBeganAtMs: number;
  private appProblems: readonly Problem[] = [];
  private classes: ClassesInUse[] = [];
  /** By key, the oldest first. */
  private readonly unreadable = new Map<string, { readonly cause: string; readonly atMs: number }>();
  private releases = "";
  private hasTrial = false;
  private sentAtMs = -Infinity;
  private readonly needs: ReporterNeeds;

  constructor(needs: ReporterNeeds) {
    this.needs = needs;
    this.sheetBeganAtMs = needs.scheduler.now();
  }

  onVitals({ tallies, problems, classes, efforts }: Vitals): void {
    const { residents, timings, scheduler } = this.needs;
    if (scheduler.now() - this.sheetBeganAtMs >= sheetRounds * timings.roundMs) this.turnSheet([]);
    for (const tally of tallies) this.count(tally);
    this.appProblems = problems;
    if (classes.length > 0) this.classes = classes;
    if (efforts !== undefined)
      residents.efforts.onReported(efforts, timings.roundMs, (slot) => residents.inSlot(slot)?.unit);
  }

  onRestoreFailed(error: string): void {
    this.count(createTally({ handler: restoring, turns: 1, errors: 1, error }));
  }

  /** No host would start the object, or with no `cause` some host has. */
  onLocated(key: string, cause?: string): void {
    if (this.unreadable.size > 0) this.unreadable.delete(key);
    if (cause !== undefined && this.unreadable.size < unreadableKept)
      this.unreadable.set(key, { cause, atMs: this.needs.scheduler.now() });
  }

  onFleetChanged(): void {
    const { hosts, onTrial } = this.needs.directory;
    const serving = [...hosts.values()].filter(({ types }) => types.size > 0);
    const releases = [...new Set(serving.map(({ info }) => releaseOf(info)))].sort().join();
    if (releases !== this.releases) this.unreadable.clear();
    this.releases = releases;
    if (onTrial.length > 0 && !this.hasTrial) this.turnSheet(this.earlierTallies);
    this.hasTrial = onTrial.length > 0;
  }

  /** The report for a renewal, if one is due. */
  encoded(): Uint8Array | undefined {
    const nowMs = this.needs.scheduler.now();
    if (!this.hasTrial && nowMs - this.sentAtMs < this.needs.timings.roundMs / 5) return undefined;
    this.sentAtMs = nowMs;
    return encode(HostReportFormat, this.report());
  }

  report(): HostReport {
    const { residents, crashes, holds } = this.needs;
    const forTrial = this.hasTrial && {
      movableUnits: Object.fromEntries(Array.from(residents.movableUnits(), ([type, units]) => [type, units.length])),
      tallies: [...this.tallies.values()],
      earlierTallies: this.earlierTallies,
    };
    const { classes } = this;
    return createHostReport({
      load: residents.load(),
      problems: this.problems(),
      classes,
      crashes: crashes(),
      holds: holds(),
      ...forTrial,
    });
  }

  private problems(): Problem[] {
    const { scheduler, timings, session } = this.needs;
    for (const [key, { atMs }] of this.unreadable) {
      if (scheduler.now() - atMs < unreadableRounds * timings.roundMs) break;
      this.unreadable.delete(key);
    }
    const [key, first] = this.unreadable.entries().next().value ?? [];
    const own = [
      session.isFull &&
        problem("StoreFull", 1, "Redis is at maxmemory, so no object can be created and no state can grow"),
      first !== undefined && problem("Unreadable", this.unreadable.size, `no host can start ${key}: ${first.cause}`),
    ];
    return [...this.appProblems, ...own.filter((each) => each !== false)];
  }

  private count({ type, handler, turns, errors, error }: Tally): void {
    const name = `${type}/${handler}`;
    const sum = this.tallies.get(name) ?? createTally({ type, handler });
    const latest = errors > 0 ? error.slice(0, detailLength) : sum.error;
    this.tallies.set(name, { ...sum, turns: sum.turns + turns, errors: sum.errors + errors, error: latest });
  }

  /** `kept` stay among the earlier tallies. */
  private turnSheet(kept: readonly Tally[]): void {
    for (const tally of kept) this.count(tally);
    this.earlierTallies = [...this.tallies.values()];
    this.tallies = new Map();
    this.sheetBeganAtMs = this.needs.scheduler.now();
  }
}
