// `npm run bench`. docs/performance.md has the method.
import { mkdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { messageOf } from "../common/error.ts";
import { buildBaseline } from "./baseline.ts";
import { describeEnvironment } from "./environment.ts";
import { type Options, readOptions } from "./options.ts";
import { fillPage, writeReport } from "./report/index.ts";
import { summarise } from "./report/profile.ts";
import { type Contender, type Failure, merged, type Results, type Sample } from "./results.ts";
import type { OnProfile } from "./rig/rig.ts";
import { type Plan, runTrial, type Turn, turnsOf } from "./run.ts";

function keepProfiles(folder: string, { scenario, contender, repeat }: Turn): OnProfile {
  return async (name, profile) => {
    const file = `${scenario.name} ${contender} ${repeat + 1} ${name}`.replaceAll(/\W+/g, "-");
    await mkdir(folder, { recursive: true });
    await writeFile(join(folder, `${file}.cpuprofile`), JSON.stringify(profile));
    console.error(`${file}: ${summarise(profile)}`);
  };
}

async function measure(options: Options): Promise<Results> {
  const { peers, seed, scale, cpuProf: profiled = false, out } = options;
  // A folder that cannot be made must not cost the whole run.
  await mkdir(out, { recursive: true });
  const environment = describeEnvironment(peers);
  await using baseline = options.against === undefined ? undefined : await buildBaseline(options.against);
  if (baseline !== undefined) environment["baseline"] = `handover at ${options.against}`;
  if (options.durability !== undefined)
    process.env["BENCH_DURABILITY"] = environment["durability"] = options.durability;
  const ours: Contender[] = baseline === undefined ? ["handover"] : ["handover", "baseline"];
  const plan: Plan = { ...options, baseline: baseline?.path, contenders: [...ours, "bare", ...peers] };
  const interruption = new AbortController();
  for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => interruption.abort(new Error("interrupted")));

  const started = new Date();
  const samples: Sample[] = [];
  const failures: Failure[] = [];
  const turns = turnsOf(plan);
  for (const [i, turn] of turns.entries()) {
    const startedMs = performance.now();
    const onProfile = profiled ? keepProfiles(join(out, "profiles"), turn) : undefined;
    const outcome = await runTrial(turn, plan, onProfile, interruption.signal);
    if (Array.isArray(outcome)) samples.push(...outcome);
    else failures.push(outcome);
    const took = `${Array.isArray(outcome) ? "" : "failed after "}${((performance.now() - startedMs) / 1000).toFixed(1)} s`;
    console.error(`[${i + 1}/${turns.length}] ${turn.scenario.name}, ${turn.contender}: ${took}`);
    if (interruption.signal.aborted) break;
  }
  const times = { startedAt: started.toISOString(), seconds: Math.round((Date.now() - started.getTime()) / 1000) };
  return { version: 1, ...times, seed, scale, profiled, environment, samples, failures };
}

async function read(file: string): Promise<Results> {
  const results = JSON.parse(await readFile(file, "utf8")) as Results;
  if (results.version !== 1) throw new Error(`${file} does not hold results of version 1`);
  return results;
}

try {
  const options = readOptions();
  const results =
    options.from === undefined ? await measure(options) : merged(await Promise.all(options.from.map(read)));
  console.log(`\n${await writeReport(results, options.out)}\nThe results, tables and plots are in ${options.out}.`);
  if (options.docs) await fillPage(results);
  process.exitCode = results.failures.length === 0 ? 0 : 1;
} catch (caught) {
  console.error(`error: ${messageOf(caught)}`);
  process.exitCode = 1;
}
// An abandoned trial may still be waiting for something.
process.stdout.write("", () => process.exit());
