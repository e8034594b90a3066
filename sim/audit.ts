import type { HandoverError } from "../sdk/index.ts";
import type { Cast } from "./cast.ts";
import { keyOf, refTo, type Target } from "./errand.ts";
import type { Audit } from "./parts/traced.ts";
import { timings } from "./world.ts";

/** Asks every object and game, in a fleet that has been calm since `calmAtMs`. Returns something that is amiss. */
export async function auditAll(world: Cast, calmAtMs: number): Promise<string | undefined> {
  const { pods, oracle, objects, games, memberships } = world;
  const fleet = pods.find(({ serves, isGone }) => !serves && !isGone)?.program.app.host;
  if (fleet === undefined) return "there is no caller";
  // The audit itself wakes an object, and its timers have to tick without that.
  const tickedAtMs = new Map(oracle.tickedAtMs);
  const audits = new Map<string, Audit>();
  const ask = async (object: Target): Promise<string | undefined> => {
    const key = keyOf(object);
    try {
      const options = { timeoutMs: 10 * timings.leaseMs };
      const audit = (await refTo(fleet, object).request("audit", undefined, options)) as Audit;
      audits.set(key, audit);
      if (audit.amiss !== undefined && !oracle.isLossy) return `${key} ${audit.amiss}`;
      return audit.beats && (tickedAtMs.get(key) ?? 0) < calmAtMs ? `the timer of ${key} has stopped` : undefined;
    } catch (caught) {
      const { code, message } = caught as HandoverError;
      return code === "NotFound" ? undefined : `${key} does not answer: ${code}: ${message}`;
    }
  };
  const findings = await Promise.all([
    ...objects.map(ask),
    ...Array.from(games.values(), async (game) => game.audit?.(fleet)),
  ]);
  return (
    findings.find((finding) => finding !== undefined) ??
    (oracle.isLossy ? undefined : stranger(audits)) ??
    oracle.unfinished() ??
    memberships.unexplainedLoss()
  );
}

/** A member's room has to list it, and the other way round. */
function stranger(audits: ReadonlyMap<string, Audit>): string | undefined {
  for (const [key, { company }] of audits) {
    const other = company.find((each) => audits.get(each)?.company.includes(key) !== true);
    if (other !== undefined) return `${key} is with ${other}, which does not know it`;
  }
  return undefined;
}
