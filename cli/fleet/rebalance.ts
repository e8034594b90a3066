import { type FleetAdmin, hostNamed } from "./fleet.ts";
import { describeMove, type Moved, moveFrom } from "./moves.ts";
import { planRebalance } from "./plan.ts";
import { survey } from "./survey.ts";
import { quoted, type CommandReport, someOf, table } from "./text.ts";

export interface RebalanceFlags {
  readonly dryRun?: boolean;
  readonly timeout: number;
}

export async function rebalance(fleet: FleetAdmin, { dryRun, timeout }: RebalanceFlags): Promise<CommandReport> {
  const { hosts, problem } = await survey(fleet);
  if (problem !== undefined) throw problem;
  const usable = hosts.filter(({ state, departing, problem }) => state === "Serving" && !departing && !problem);
  const leftOut = hosts.filter((host) => host.state !== "Caller" && !usable.includes(host)).map(({ hostId }) => hostId);
  const plan = planRebalance(usable.map((host) => ({ ...host, group: JSON.stringify([host.appVersion, host.types]) })));

  const byId = new Map(usable.map((host) => [host.hostId, host]));
  const moves: Moved[] = [];
  for (const { from, to, objects } of dryRun ? [] : plan) {
    moves.push(await moveFrom(fleet, hostNamed(byId, from), { count: objects, targetHost: to, timeoutMs: timeout }));
  }
  const steps = plan.map(({ from, to, objects }) => [quoted(from), quoted(to), objects]);
  return {
    json: { plan, moves, leftOut },
    lines:
      plan.length === 0
        ? ["Nothing to move: hosts of the same app version and types have their shares."]
        : [...table([["FROM", "TO", "OBJECTS"], ...steps]), ...moves.flatMap(describeMove)],
    note: leftOut.length > 0 ? `Left out, as not serving, departing or in trouble: ${someOf(leftOut)}.` : undefined,
    failed: moves.some(({ reason }) => reason !== undefined),
  };
}
