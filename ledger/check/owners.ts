import type { Books, Span, MessageSeries } from "../books.ts";
import type { ReportViolation } from "./evidence.ts";

/** Works from replies, since the state of a second copy is seldom there at the end. */
export function checkOwners(
  streams: readonly MessageSeries[],
  books: Books | undefined,
  report: ReportViolation,
): void {
  const spans = streams.flatMap((stream) => stream.spans).sort((a, b) => a.epoch - b.epoch);
  const hostsByEpoch = new Map<number, Set<string>>();
  for (const { epoch, host } of [...spans, ...(books?.owners ?? [])]) {
    hostsByEpoch.set(epoch, (hostsByEpoch.get(epoch) ?? new Set<string>()).add(host));
  }
  for (const [epoch, hosts] of hostsByEpoch) {
    if (hosts.size > 1) report("two-owners", `epoch ${epoch} was served by ${[...hosts].join(" and ")}`);
  }

  for (const stream of streams) {
    const ordered = stream.spans.toSorted((a, b) => a.epoch - b.epoch);
    for (const [older, newer] of overlaps(ordered, "first", "last")) {
      const late = `${older.host} answered message ${older.last} from ${stream.sender} in epoch ${older.epoch}`;
      report("stale-owner", `${late}, after epoch ${newer.epoch} had answered ${newer.first}`);
    }
  }
  if (books === undefined) return;

  // A recovery turns the count of turns back, so only the counts of the object's last life can be compared.
  const { since } = books.lives.at(-1)!;
  const recent = spans.filter((span) => span.epoch >= since);
  for (const [older, newer] of overlaps(recent, "firstTurn", "lastTurn")) {
    const late = `${older.host} ran turn ${older.lastTurn} in epoch ${older.epoch}`;
    report("stale-owner", `${late}, and ${newer.host} turn ${newer.firstTurn} in epoch ${newer.epoch}`);
  }
  for (const [i, { epoch }] of books.owners.entries()) {
    const before = books.owners[i - 1]?.epoch ?? 0;
    if (epoch < before) report("stale-owner", `the epoch fell from ${before} to ${epoch}`);
  }
}

/** Pairs of spans, from a list in the order of epochs, in which the newer epoch begins before the older has ended. */
function overlaps(spans: readonly Span[], first: "first" | "firstTurn", last: "last" | "lastTurn"): [Span, Span][] {
  const found: [Span, Span][] = [];
  let furthest: Span | undefined;
  let furthestOlder: Span | undefined;
  for (const [i, span] of spans.entries()) {
    if (span.epoch !== spans[i - 1]?.epoch) furthestOlder = furthest;
    if (furthestOlder !== undefined && span[first] <= furthestOlder[last]) found.push([furthestOlder, span]);
    if (furthest === undefined || span[last] > furthest[last]) furthest = span;
  }
  return found;
}
