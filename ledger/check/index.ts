import type { MessageSeries } from "../books.ts";
import type { ObjectAudit, Evidence, ReportViolation, Rules, Violation } from "./evidence.ts";
import { checkDelivery, checkOrder, checkOutcomes, pairsOf } from "./messages.ts";
import { checkOwners } from "./owners.ts";
import { checkCompany } from "./rooms.ts";

/** Every way in which a run broke handover's promises. */
export function check(evidence: Evidence, rules: Rules): Violation[] {
  const violations: Violation[] = [];
  const { incoming, cutShort } = streamsOf(evidence);
  for (const [key, audit] of evidence.audits) {
    const report: ReportViolation = (kind, detail) => violations.push({ kind, object: key, detail });
    const streams = incoming.get(key) ?? [];
    for (const stream of streams) checkOutcomes(stream, cutShort.has(stream), rules, report);
    if (typeof audit === "string") {
      report("unaudited", audit);
      checkOwners(streams, undefined, report);
      continue;
    }
    const { books } = audit;
    if (!audit.intact) report("state-changed", "its padding or generation is not the one that it started with");
    if (!rules.crashes && books.lives.length > 1) report("crashed", "it came back from a checkpoint");
    checkOrder(books, report);
    for (const stream of streams) checkDelivery(stream, books, report);
    checkOwners(streams, books, report);
    checkTicks(audit, report);
    checkCompany(key, audit, evidence.audits, rules, report);
  }
  return violations;
}

/** All streams by their target, and those whose sender crashed. */
export function streamsOf({ audits, streams }: Evidence): {
  incoming: Map<string, MessageSeries[]>;
  cutShort: Set<MessageSeries>;
} {
  const incoming = new Map([...audits.keys()].map((key): [string, MessageSeries[]] => [key, []]));
  const cutShort = new Set<MessageSeries>();
  for (const stream of streams) incoming.get(stream.target)?.push(stream);
  for (const audit of audits.values()) {
    const lives = typeof audit === "string" ? [] : audit.books.lives;
    for (const life of lives) {
      for (const stream of life.sent) {
        incoming.get(stream.target)?.push(stream);
        if (life !== lives.at(-1)) cutShort.add(stream);
      }
    }
  }
  return { incoming, cutShort };
}

/** Whether an object that has a timer has yet to tick under its present owner. */
function awaitsTick({ ticking, books, epoch }: ObjectAudit): boolean {
  return ticking && books.lastTickEpoch !== epoch;
}

// A checkpoint holds the timer with the state, so no crash excuses a break in the count.
function checkTicks(audit: ObjectAudit, report: ReportViolation): void {
  let previous = 0;
  for (const { first, last } of pairsOf(audit.books.ticks)) {
    if (first <= previous) report("tick-repeated", `tick ${first} came after tick ${previous}`);
    else if (first > previous + 1) report("tick-jumped", `ticks ${previous + 1} to ${first - 1} went unreported`);
    previous = last;
  }
  if (awaitsTick(audit)) report("timer-stopped", `no tick came in epoch ${audit.epoch}, on ${audit.host}`);
}
