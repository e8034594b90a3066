import type { Figure, Results } from "../results.ts";
import { calls, cpuPerRequest } from "../scenarios/calls.ts";
import { messages, saveCpu } from "../scenarios/features.ts";
import * as costs from "../scenarios/scale.ts";
import type { Scenario } from "../scenarios/scenario.ts";
import { amount, mediansOf, table } from "./tables.ts";

const hosts = 500;
const actors = 1_000_000;
const writesPerSecond = 20_000;

/** Multiplies measured costs out to a fleet of 500 hosts and a million Actors. A cost that was not measured has no row. */
export function sizingTable(results: Results): string {
  const cost = (scenario: Scenario, figure: Figure): number => mediansOf(results, scenario)(figure);
  const actorsMiB = ((actors / hosts) * cost(costs.scale, costs.sidecarMemory)) / 2 ** 10;
  const linksMiB = ((hosts - 1) * cost(costs.mesh, costs.linkMemory)) / 2 ** 10;
  const rows: [string, string, number, string][] = [
    ["Redis memory", "a million Actors of 1 KiB", (actors * cost(costs.scale, costs.redisMemory)) / 2 ** 20, "GiB"],
    ["Redis calls", "500 hosts that keep their leases", hosts * cost(costs.idle, costs.idleStoreCalls), "/s"],
    [
      "Redis CPU",
      "20,000 confirmed writes a second, in full batches",
      (writesPerSecond * cost(messages, saveCpu)) / 1e6,
      "cores",
    ],
    ["Sidecar memory", "an idle sidecar and 2,000 Actors", cost(costs.idle, costs.idleResident) + actorsMiB, "MiB"],
    ["Sidecar heap", "links to all 499 other hosts", linksMiB, "MiB"],
    [
      "Sidecar CPU",
      "10 requests a second to and from each of 2,000 Actors",
      ((actors / hosts) * 10 * cost(calls, cpuPerRequest)) / 1e6,
      "cores",
    ],
  ];
  const known = rows.filter(([, , value]) => !Number.isNaN(value));
  return table(
    ["Resource", "For", "Estimate"],
    known.map(([resource, use, value, unit]) => [resource, use, amount(value, unit)]),
  );
}
