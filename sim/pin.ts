import { readFileSync, writeFileSync } from "node:fs";
import { Command } from "commander";
import { ciSeeds } from "./ci.ts";
import { type BugName, bugs, isNamedAfter, simulationWith } from "./planted-bugs.ts";

const { report } = new Command("node sim/pin.ts")
  .description("Finds a new seed for each planted bug that its pinned seed no longer catches.")
  .option("--report", "change nothing, and print as JSON what each pinned seed finds")
  .parse()
  .opts<{ report?: true }>();

const file = new URL("planted-seeds.json", import.meta.url);
const pinned = JSON.parse(readFileSync(file, "utf8")) as Partial<Record<BugName, number>>;
const seeds: typeof pinned = {};
const violations: Partial<Record<BugName, string>> = {};

for (const name of Object.keys(bugs) as BugName[]) {
  const simulate = await simulationWith(name);
  let seed = pinned[name] ?? 1;
  let { violation } = await simulate(seed);
  for (let next = 1; !report && !isNamedAfter(name, violation) && next <= ciSeeds; next++)
    ({ violation } = await simulate((seed = next)));
  violations[name] = violation ?? `seed ${seed} passed`;
  if (report) continue;
  if (isNamedAfter(name, violation)) seeds[name] = seed;
  else process.exitCode = 1;
  console.log(name in seeds ? `${name}: seed ${seed}: ${violation}` : `${name}: none of CI's seeds catches it`);
}

if (report) console.log(JSON.stringify(violations));
else writeFileSync(file, `${JSON.stringify(seeds, undefined, 2)}\n`);
