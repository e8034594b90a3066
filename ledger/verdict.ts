import type { Evidence, Violation } from "./check/evidence.ts";
import { streamsOf } from "./check/index.ts";

/** The result of a run. It is plain JSON. */
export interface Verdict {
  readonly clean: boolean;
  readonly violations: readonly Violation[];
  /** The callers' requests that were answered and sends that were accepted. */
  readonly completed: number;
  /** The callers' calls that failed, and the same by code. */
  readonly failed: number;
  readonly failures: Readonly<Record<string, number>>;
  /** Messages from one object to another. */
  readonly peerMessages: number;
  readonly ticks: number;
  readonly skippedTicks: number;
  /** Joins that rooms and players both saw through. */
  readonly joins: number;
  /**
   * Changes of host that objects noticed. Without `notesArrivals`, an object does not notice a host on which it ran no
   * turn.
   */
  readonly moves: number;
  readonly recoveries: number;
  /** How many objects each host had at the end. */
  readonly hosts: Readonly<Record<string, number>>;
  /** Each object's longest pause, by key: the longest that any call to it took. */
  readonly pauses: Readonly<Record<string, number>>;
  readonly pauseMs: { readonly p50: number; readonly p99: number; readonly max: number };
}

export function verdictOf(evidence: Evidence, violations: Violation[], pauses: Record<string, number>): Verdict {
  const audits = [...evidence.audits.values()].filter((audit) => typeof audit !== "string");
  const books = audits.map((audit) => audit.books);
  const failures = evidence.streams.flatMap((stream) => stream.failed);
  const called = sum(evidence.streams, (stream) => stream.count);
  const skippedTicks = sum(books, (each) => each.skippedTicks);
  const sorted = Object.values(pauses).sort((a, b) => a - b);
  const quantile = (share: number): number => sorted[Math.ceil(share * sorted.length) - 1] ?? 0;
  return {
    clean: violations.length === 0,
    violations,
    completed: called - failures.length - sum(evidence.streams, (stream) => stream.unsettled.length),
    failed: failures.length,
    failures: tally(failures.map(({ code }) => code)),
    peerMessages: sum([...streamsOf(evidence).incoming.values()].flat(), (stream) => stream.count) - called,
    ticks: sum(books, ({ ticks }) => ticks.at(-1) ?? 0) - skippedTicks,
    skippedTicks,
    joins: Math.floor(sum(books, ({ visits }) => sum([...visits.values()], ({ arrivals }) => arrivals)) / 2),
    moves: sum(books, ({ owners }) => owners.filter(({ host }, i) => i > 0 && host !== owners[i - 1]!.host).length),
    recoveries: sum(books, ({ lives }) => lives.length - 1),
    hosts: tally(audits.map(({ host }) => host)),
    pauses,
    pauseMs: { p50: quantile(0.5), p99: quantile(0.99), max: quantile(1) },
  };
}

function sum<Each>(items: readonly Each[], amount: (item: Each) => number): number {
  return items.reduce((total, item) => total + amount(item), 0);
}

function tally(names: readonly string[]): Record<string, number> {
  const counts = new Map<string, number>();
  for (const name of names) counts.set(name, (counts.get(name) ?? 0) + 1);
  return Object.fromEntries(counts);
}
