import type { Visits } from "../books.ts";
import type { ObjectAudit, Evidence, ReportViolation, Rules } from "./evidence.ts";

const never: Visits = { arrivals: 0, departures: 0, outOfTurn: 0 };

/** Rooms and players keep the same accounts of each other, so one check serves both. */
export function checkCompany(
  key: string,
  audit: ObjectAudit,
  audits: Evidence["audits"],
  rules: Rules,
  report: ReportViolation,
): void {
  for (const otherKey of new Set([...audit.company, ...audit.books.visits.keys()])) {
    const other = audits.get(otherKey);
    if (typeof other !== "object") continue;
    const together = audit.company.includes(otherKey);
    if (together && !other.company.includes(key)) {
      report("membership", `it is with ${otherKey}, which does not say so in turn`);
    }
    // A crash takes callbacks with it, and each side returns to a checkpoint of its own.
    if (rules.crashes) continue;
    const mine = audit.books.visits.get(otherKey) ?? never;
    const theirs = other.books.visits.get(key) ?? never;
    const balanced = mine.outOfTurn === 0 && mine.arrivals - mine.departures === (together ? 1 : 0);
    if (!balanced || mine.arrivals > theirs.arrivals) {
      const heard = `it heard of ${mine.arrivals} joins and ${mine.departures} leaves, ${mine.outOfTurn} out of turn`;
      report(
        "callback",
        `${heard}; ${otherKey}, ${together ? "with" : "not with"} it, heard of ${theirs.arrivals} joins`,
      );
    }
  }
  if (rules.crashes) return;
  const { joinsOwed, joinFailures } = audit.books;
  if (joinsOwed !== 0) report("callback", `its joins and the callbacks that ended them differ by ${joinsOwed}`);
  for (const failure of joinFailures) report("failed", `a join failed as ${failure}`);
}
