import type { MessageInitShape } from "@bufbuild/protobuf";
import type { ProblemReason } from "../../common/problems.ts";
import type { VitalsSchema } from "../../proto/gen/handover/app/v1/app_pb.ts";
import type { Blueprint } from "./blueprint.ts";
import type { TurnQueue } from "./queue.ts";
import { textOfThrown } from "./thrown.ts";
import type { AnySelf, Tally, Turn } from "./turn.ts";

type Report = MessageInitShape<typeof VitalsSchema>;
type Queue = TurnQueue<AnySelf>;

/** What a report reads of an object. */
interface Reported {
  readonly key: string;
  readonly gone: boolean;
  readonly changed: boolean;
  readonly changedAt: number;
  readonly flaw: string | undefined;
}

/** A turn that takes longer counts as an error, since a release is judged long before a turn times out. */
const slowMs = 3_000;
const stuckMs = 30_000;
/** How long a unit counts as unsaveable after a turn of it was taken back for that. */
const undoneMs = 60_000;
const undoneUnitsMax = 10_000;
const effortsEveryMs = 2_000;
/** A turn costs about this much outside the app's own code. */
const turnOverheadMs = 0.5;
const textChars = 500;

/** Counts what only the app can see, for its sidecar's metrics, its verdicts on releases and its rebalancing. */
export class Vitals {
  turns: number = 0;
  undelivered: number = 0;
  strayErrors: number = 0;
  timedOutTurns: number = 0;
  /** The turns and the background work that are under way. */
  working: number = 0;
  #ticks = 0;
  #skippedTicks = 0;
  #tickLagMs = 0;
  /** Only the names in definitions get a tally, so no caller can make this grow. */
  readonly #tallies = new Map<Blueprint, Map<string, Tally>>();
  readonly #prototypes = new Map<Blueprint, Set<object | null>>();
  /** By the key of the unit's root, the oldest first. */
  readonly #undone = new Map<string, { readonly at: number; readonly cause: string }>();
  #effortsSince: number;

  constructor(now: number) {
    this.#effortsSince = now;
  }

  countTick(lagMs: number, skipped: number): void {
    this.#ticks++;
    this.#skippedTicks += skipped;
    if (lagMs > this.#tickLagMs) this.#tickLagMs = lagMs;
  }

  /** Counts a run of one of the app's handlers, timers or hooks, as it begins. */
  countRun(type: Blueprint, handler: string): Tally {
    let tallies = this.#tallies.get(type);
    if (tallies === undefined) this.#tallies.set(type, (tallies = new Map()));
    let tally = tallies.get(handler);
    if (tally === undefined)
      tallies.set(handler, (tally = { type: type.type, handler, turns: 0, errors: 0, error: "" }));
    tally.turns++;
    return tally;
  }

  tallyOf(type: Blueprint, handler: string): Tally | undefined {
    return this.#tallies.get(type)?.get(handler);
  }

  /** Without a tally, none of the app's code has run, and so none is at fault. */
  countError(queue: Queue, tally: Tally | undefined, caught: unknown): void {
    if (tally === undefined) return;
    queue.errors++;
    tally.errors++;
    tally.error = shortened(textOfThrown(caught));
  }

  /** A turn counts once, however long it goes on to take and whether or not it then times out. */
  countSlow(queue: Queue, turn: Turn<AnySelf>, elapsedMs: number): void {
    if (!turn.isSlow) this.countError(queue, turn.tally, `a turn had not ended after ${Math.round(elapsedMs)} ms`);
    turn.isSlow = true;
  }

  /** `busyMs` is how long the turn kept the CPU before it ended or first waited. */
  countEffort(queue: Queue, turn: Turn<AnySelf>, busyMs: number): void {
    const cost = busyMs > turnOverheadMs ? Math.round(busyMs / turnOverheadMs) : 1;
    // One pause of the garbage collector must not look like load.
    queue.effort += Math.min(cost, 2 * queue.lastCost);
    queue.lastCost = cost;
    if (busyMs > slowMs) this.countSlow(queue, turn, busyMs);
  }

  /** The unit has gone back to its last save, since a turn left a state that cannot be saved. */
  noteUndone(key: string, cause: string, now: number): void {
    this.#undone.delete(key);
    if (this.#undone.size < undoneUnitsMax) this.#undone.set(key, { at: now, cause });
  }

  /** Where the codec notes the prototypes that it meets in the type's state. Undefined for a type with no classes. */
  prototypesOf(type: Blueprint): Set<object | null> | undefined {
    if (type.codec.classNames.size === 0) return undefined;
    if (!this.#prototypes.has(type)) this.#prototypes.set(type, new Set());
    return this.#prototypes.get(type);
  }

  /** The figures since the last report. A report goes with the answer to each Lease, so it needs no timer of its own. */
  report<Of extends Queue & { readonly root: { readonly slot: number } }>(
    objects: Iterable<Reported & { readonly queue: Of }>,
    now: number,
    waitsForStore: (queue: Of) => boolean,
  ): Report {
    let oldest = now;
    const unsaveable = this.#recentlyUndone(now);
    const stuck: string[] = [];
    const efforts = this.#effortsIfDue(now);
    for (const object of objects) {
      const { queue } = object;
      if (object.changed && object.changedAt < oldest) oldest = object.changedAt;
      if (object.flaw !== undefined) unsaveable.set(queue.root.key, object.flaw);
      if (queue.root.key !== object.key) continue;
      const { turn } = queue;
      if (turn !== undefined) {
        if (waitsForStore(queue)) turn.blamedFrom = now;
        const elapsedMs = now - turn.blamedFrom;
        if (elapsedMs > slowMs) this.countSlow(queue, turn, elapsedMs);
        if (elapsedMs > stuckMs) stuck.push(describeStuck(turn, elapsedMs));
      }
      if (efforts === undefined || queue.effort + queue.errors === 0) continue;
      efforts.units.push(queue.root.slot);
      efforts.costs.push(asUint32(queue.effort));
      efforts.errors.push(asUint32(queue.errors));
      queue.effort = queue.errors = 0;
    }
    const value = {
      turns: asUint32(this.turns),
      undelivered: asUint32(this.undelivered),
      strayErrors: asUint32(this.strayErrors),
      timedOutTurns: asUint32(this.timedOutTurns),
      ticks: asUint32(this.#ticks),
      skippedTicks: asUint32(this.#skippedTicks),
      tickLagMs: asUint32(this.#tickLagMs),
      uncapturedMs: asUint32(now - oldest),
      tallies: this.#takeTallies(),
      problems: [...problem("Unsaveable", [...unsaveable.values()]), ...problem("Stuck", stuck)],
      classes: Array.from(this.#prototypes, ([{ type, codec }, prototypes]) => ({
        type,
        classes: [...prototypes].flatMap((prototype) => codec.classNames.get(prototype) ?? []),
      })).filter(({ classes }) => classes.length > 0),
      efforts,
    };
    this.strayErrors = this.timedOutTurns = 0;
    this.turns = this.undelivered = this.#ticks = this.#skippedTicks = this.#tickLagMs = 0;
    return value;
  }

  #effortsIfDue(now: number): { periodMs: number; units: number[]; costs: number[]; errors: number[] } | undefined {
    const periodMs = now - this.#effortsSince;
    if (periodMs < effortsEveryMs) return undefined;
    this.#effortsSince = now;
    return { periodMs, units: [], costs: [], errors: [] };
  }

  #recentlyUndone(now: number): Map<string, string> {
    for (const [key, { at }] of this.#undone) if (now - at > undoneMs) this.#undone.delete(key);
    return new Map(Array.from(this.#undone, ([key, { cause }]) => [key, cause]));
  }

  #takeTallies(): Tally[] {
    const taken: Tally[] = [];
    for (const tallies of this.#tallies.values()) {
      for (const tally of tallies.values()) {
        if (tally.turns + tally.errors > 0) taken.push({ ...tally });
        tally.turns = tally.errors = 0;
        tally.error = "";
      }
    }
    return taken;
  }
}

function describeStuck({ work, tally }: Turn<AnySelf>, elapsedMs: number): string {
  const seconds = Math.round(elapsedMs / 1_000);
  return `${JSON.stringify(work.object.key)} has been in the turn ${tally?.handler ?? work.name} for ${seconds} s`;
}

function problem(
  reason: ProblemReason,
  details: readonly string[],
): { reason: string; count: number; detail: string }[] {
  return details.length === 0 ? [] : [{ reason, count: details.length, detail: shortened(details[0]!) }];
}

/** The cut may fall within a surrogate pair, which UTF-8 cannot hold. */
function shortened(text: string): string {
  return Buffer.from(text.length > textChars ? `${text.slice(0, textChars)}…` : text).toString();
}

function asUint32(value: number): number {
  return Math.min(Math.round(value), 2 ** 32 - 1);
}
