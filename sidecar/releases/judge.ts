import type { HostReport } from "../../proto/gen/handover/fleet/v1/fleet_pb.ts";
import type { Tally } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { Ruling } from "./verdicts.ts";

/** A tally of this name counts the units that a host could not restore. */
export const restoring = "$restore";

/** What is known of a release on trial, and of the accepted releases that serve its types. */
export interface Findings {
  readonly tried: readonly HostReport[];
  readonly accepted: readonly HostReport[];
  /** How many of the hosts that it was tried on have ended without stopping in good order. */
  readonly crashes: number;
  /** The judging host's app has not answered for too long. */
  readonly isHung: boolean;
  /** The trial has just had its usual length, or is over. */
  readonly isDue: boolean;
}

interface Count {
  readonly turns: number;
  readonly errors: number;
}

/**
 * How unlikely a release's errors have to be, were it only somewhat worse than the accepted one. The findings are looked at
 * many times in a trial, so an early verdict needs more.
 */
const chances = { early: 1e-4, atEnd: 0.02 };

/** Why the release has failed its trial, if it has. */
export function faultIn({ tried, accepted, crashes, isHung, isDue }: Findings): Ruling | undefined {
  const reject = (reason: Ruling["reason"], detail: string): Ruling => ({ accepts: false, reason, detail });
  const own = tried.flatMap(({ tallies, earlierTallies }) => [...earlierTallies, ...tallies]);
  const unrestored = own.find(({ handler, errors }) => handler === restoring && errors > 0);
  if (unrestored !== undefined) return reject("RestoreFailed", `it cannot restore ${unrestored.error}`);
  // A fix for a release that crashes need not be perfect.
  if (crashes + Number(isHung) > accepted.reduce((sum, report) => sum + report.crashes, 0)) {
    return isHung
      ? reject("Hung", "its app stopped answering, so its event loop is blocked")
      : reject("Crashed", "a host ended while it ran objects. The log of its previous container says why");
  }
  for (const { type, handler, error } of own.filter(({ errors }) => errors > 0)) {
    const isOfType = (tally: Tally): boolean => tally.type === type;
    const isOfHandler = (tally: Tally): boolean => isOfType(tally) && tally.handler === handler;
    // A busy handler can hide a broken one, and many broken handlers can each have too few turns to tell.
    for (const [name, counts] of [
      [`${type}.${handler}`, isOfHandler],
      [`the type ${type}`, isOfType],
    ] as const) {
      const { turns: begun, errors } = sumOf(own.filter(counts));
      const turns = Math.max(begun, errors);
      const usual = usualRate(accepted, counts) ?? usualRate(accepted, isOfType);
      if (chanceOfAtLeast(errors, turns, toleratedRate(usual)) >= (isDue ? chances.atEnd : chances.early)) continue;
      const before = usual === undefined ? "" : `, against ${Math.round((100 * usual.errors) / usual.turns)}% before`;
      return reject("HandlerErrors", `${name} failed in ${errors} of ${turns} turns${before}: ${error}`);
    }
  }
  return undefined;
}

/**
 * The worse of the accepted releases' last minute and their time since the trial began, so that an outage of something
 * that both depend on is not held against the new one.
 */
function usualRate(reports: readonly HostReport[], counts: (tally: Tally) => boolean): Count | undefined {
  const recent = reports.flatMap(({ tallies }) => tallies.filter(counts));
  const earlier = reports.flatMap(({ earlierTallies }) => earlierTallies.filter(counts));
  return [sumOf(recent), sumOf([...recent, ...earlier])]
    .filter(({ turns }) => turns > 0)
    .sort((a, b) => a.errors / a.turns - b.errors / b.turns)
    .at(-1);
}

/** About twice the usual rate, and at least a hundredth more. Few turns count as an error in a dozen or two. */
function toleratedRate({ turns, errors }: Count = { turns: 0, errors: 0 }): number {
  const rate = Math.min(1, (errors + 0.5) / (turns + 10 * (1 - errors / Math.max(turns, errors, 1))));
  return Math.min(1, rate + Math.max(rate * (1 - rate), 0.01));
}

/** The upper tail of the binomial distribution, summed in logarithms since a trial can have millions of turns. */
function chanceOfAtLeast(errors: number, turns: number, rate: number): number {
  if (errors <= turns * rate) return 1;
  let logTerm = errors * Math.log(rate) + (turns - errors) * Math.log1p(-rate);
  for (let each = 0; each < errors; each++) logTerm += Math.log((turns - each) / (each + 1));
  // Each further term is at most this share of the one before it.
  const ratio = ((turns - errors) / (errors + 1)) * (rate / (1 - rate));
  return Math.exp(logTerm) / (1 - ratio);
}

function sumOf(tallies: readonly Count[]): Count {
  const sum = { turns: 0, errors: 0 };
  for (const { turns, errors } of tallies) {
    sum.turns += turns;
    sum.errors += errors;
  }
  return sum;
}
