import type { Books, Runs, MessageSeries } from "../books.ts";
import type { ReportViolation, Rules } from "./evidence.ts";

interface Run {
  readonly first: number;
  readonly last: number;
}

/** The ways in which a call may fail while hosts or the store come and go. */
export const codesOfACrash: ReadonlySet<string> = new Set([
  "OutcomeUnknown",
  "DeadlineExceeded",
  "SidecarUnavailable",
  "StoreUnavailable",
  "TargetUnavailable",
  "UnknownType",
  "Overloaded",
]);

export function pairsOf(runs: Runs): { first: number; last: number }[] {
  return Array.from({ length: runs.length / 2 }, (_, i) => ({ first: runs[2 * i]!, last: runs[2 * i + 1]! }));
}

/** Checks the order of the messages, which has to hold whoever sent them and whatever crashed. */
export function checkOrder(books: Books, report: ReportViolation): void {
  for (const sender of new Set(books.lives.flatMap((life) => [...life.heard.keys()]))) {
    const runs = runsFrom(sender, books);
    for (const [i, run] of runs.entries()) {
      const before = runs[i - 1];
      if (before !== undefined && run.last < before.first) {
        report("reordered", `message ${run.first} from ${sender} ran after ${before.last}`);
      }
    }
    let highest = 0;
    for (const { first, last } of runs.sort(byFirst)) {
      if (first <= highest) report("repeated", `message ${first} from ${sender} ran twice`);
      highest = Math.max(highest, last);
    }
  }
}

/** Checks what the sender's own record shows, without the receiver's. A sender that crashed stopped waiting for its calls. */
export function checkOutcomes(
  stream: MessageSeries,
  hasCrashed: boolean,
  { crashes }: Rules,
  report: ReportViolation,
): void {
  const name = (number: number): string => `message ${number} from ${stream.sender}`;
  for (const number of hasCrashed ? [] : stream.unsettled) report("unanswered", `${name(number)} never settled`);
  for (const number of stream.misanswered) report("misanswered", `${name(number)} got another's reply`);
  for (const { number, code, message } of stream.failed) {
    if (!crashes || !codesOfACrash.has(code)) report("failed", `${name(number)} failed as ${code}: ${message}`);
  }
}

/** No crash excuses the loss of a request that was answered, or of a send that resolved. */
export function checkDelivery(stream: MessageSeries, books: Books, report: ReportViolation): void {
  const { sender } = stream;
  const failed = new Set(stream.failed.map(({ number }) => number));
  const saved = new Set(stream.saved);
  const runs = runsFrom(sender, books).sort(byFirst);

  const end: Run = { first: stream.count + 1, last: stream.count };
  let highest = 0;
  for (const { first, last } of [...runs, end]) {
    const lost: number[] = [];
    for (let number = highest + 1; number < Math.min(first, end.first); number++)
      if (!failed.has(number) && !stream.unsettled.includes(number)) lost.push(number);
    if (lost.length > 0) report("lost", describeLoss(lost, sender, saved));
    highest = Math.max(highest, last);
  }

  for (const { number, code, mayHaveRun } of stream.failed) {
    if (!mayHaveRun && runs.some(({ first, last }) => first <= number && number <= last)) {
      report("ran-unsent", `message ${number} from ${sender} ran, though ${code} said that it had not`);
    }
  }
  if (highest > stream.count) report("ran-unsent", `${sender} never sent message ${highest}`);
}

function describeLoss(lost: readonly number[], sender: string, saved: ReadonlySet<number>): string {
  const which = lost.length === 1 ? `message ${lost[0]}` : `${lost.length} messages, ${lost[0]} to ${lost.at(-1)},`;
  const confirmed = lost.some((number) => saved.has(number)) ? ", and confirmed by save()," : "";
  return `${which} from ${sender}: accepted${confirmed} but not in the final state`;
}

function runsFrom(sender: string, { lives }: Books): Run[] {
  return lives.flatMap(({ heard }) => pairsOf(heard.get(sender) ?? []));
}

function byFirst(a: Run, b: Run): number {
  return a.first - b.first;
}
