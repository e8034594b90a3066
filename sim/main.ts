import { Command, Option } from "commander";
import { wholeNumber } from "../cli/options.ts";
import { ciSeeds } from "./ci.ts";
import { recordBlocks } from "./coverage/recorder.ts";
import { coverageReport } from "./coverage/report.ts";
import { type BugName, bugs, simulationWith } from "./planted-bugs.ts";

interface Options {
  readonly from: number;
  readonly seeds: number;
  readonly trace?: true;
  readonly keepGoing?: true;
  readonly bug?: BugName;
}

const { from, seeds, trace, keepGoing, bug } = new Command("npm run sim --")
  .description("Runs the sidecar and the SDK on a simulated clock, network and store, and checks the promises.")
  .option("--from <seed>", "the first seed", wholeNumber, 1)
  .option("--seeds <count>", "how many seeds to run", wholeNumber, ciSeeds)
  .option("--trace", "print every frame, store call, log line and fault")
  .option("--keep-going", "go on after a violation")
  .addOption(new Option("--bug <name>", "plant a bug, to see it caught").choices(Object.keys(bugs)))
  .parse()
  .opts<Options>();

const endRecording = from === 1 && seeds === ciSeeds && bug === undefined ? await recordBlocks() : undefined;
const simulate = bug === undefined ? (await import("./simulate.ts")).simulate : await simulationWith(bug);

const totals = new Map<string, number>();
let passed = 0;
let failed = 0;
for (let seed = from; seed < from + seeds && (failed === 0 || keepGoing); seed++) {
  const { violation, steps, counts } = await simulate(seed, trace && console.log);
  for (const [what, count] of Object.entries({ steps, ...counts })) totals.set(what, (totals.get(what) ?? 0) + count);
  if (violation === undefined) passed++;
  else {
    failed++;
    console.log(`seed ${seed}: ${violation}`);
    if (!keepGoing)
      console.log(`To watch it: npm run sim -- --from ${seed} --seeds 1 --trace${bug ? ` --bug ${bug}` : ""}`);
  }
}
console.log(Array.from(totals, ([what, count]) => `${what} ${count}`).join(", "));
let gaps: readonly string[] = [];
if (endRecording !== undefined && passed + failed === seeds) {
  const hasRun = await endRecording();
  const [{ findUses }, { situations }] = await Promise.all([
    import("./coverage/surface.ts"),
    import("./coverage/situations.ts"),
  ]);
  const report = coverageReport(findUses(), hasRun, situations, totals);
  ({ gaps } = report);
  console.log([...report.lines, ...gaps.map((gap) => `gap: ${gap}`)].join("\n"));
}
console.log(`${(performance.now() / 1000).toFixed(1)} s`);
console.log(`sim: ${passed} passed, ${failed} failed`);
process.exitCode = failed + gaps.length === 0 ? 0 : 1;
