// Which units an accepted host lends to a release on trial.

/** A host's units that can move, by the type of their root. */
export type UnitCounts = Readonly<Record<string, number>>;

/**
 * How many units of a type the host at `index` of `lenders` lends. Each host rounds so that together they lend `share`, and
 * at least one unit unless the release has `alreadyLent` some.
 */
export function quotaOf(
  type: string,
  lenders: readonly UnitCounts[],
  index: number,
  share: number,
  alreadyLent: number,
): number {
  const upTo = (end: number): number =>
    lenders.slice(0, end).reduce((sum, counts) => sum + (Object.hasOwn(counts, type) ? (counts[type] ?? 0) : 0), 0);
  if (share > 0 && upTo(lenders.length) * share < 1)
    return Number(upTo(index) === 0 && upTo(index + 1) > 0 && alreadyLent === 0);
  return Math.floor(upTo(index + 1) * share) - Math.floor(upTo(index) * share);
}

export interface Candidate {
  readonly effort: number;
  readonly errors: number;
}

/**
 * Picks evenly from the busiest to the idlest, so that the trial sees its share of the traffic. Units that fail more than
 * the others come last, since they would take their errors along.
 */
export function sampleOf<Each extends Candidate>(units: readonly Each[], count: number): Each[] {
  const total = (figure: keyof Candidate): number => units.reduce((sum, unit) => sum + unit[figure], 0);
  const usualRate = total("errors") / Math.max(total("effort"), Number.MIN_VALUE);
  const sound = units.filter(({ effort, errors }) => errors <= effort * usualRate);
  const pool = (sound.length >= count ? sound : [...units]).sort((a, b) => b.effort - a.effort);
  const step = Math.max(1, pool.length / count);
  return pool.slice(0, count).map((_, index) => pool[Math.floor(index * step)] as Each);
}
