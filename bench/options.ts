import { Command, InvalidArgumentError, Option } from "commander";
import { randomInt } from "node:crypto";
import { type Peer, peers } from "./rig/systems.ts";
import { groups, scenarios } from "./scenarios/index.ts";
import type { Scenario } from "./scenarios/scenario.ts";

export interface Options {
  readonly scenarios: readonly Scenario[];
  readonly peers: readonly Peer[];
  readonly against?: string;
  readonly durability?: string;
  readonly repeats?: number;
  readonly seed: number;
  readonly scale: number;
  readonly cpuProf?: boolean;
  readonly out: string;
  readonly docs?: boolean;
  readonly from?: readonly string[];
}

/** Reads a list with commas, in which each name stands for some of `all`. */
function listOf<Each>(
  all: readonly Each[],
  named: Readonly<Record<string, readonly Each[]>>,
): (text: string) => Each[] {
  return (text) => {
    const chosen = text.split(",").flatMap((name) => {
      if (Object.hasOwn(named, name.trim())) return named[name.trim()]!;
      throw new InvalidArgumentError(`"${name}" is none of ${Object.keys(named).join(", ")}.`);
    });
    return all.filter((each) => chosen.includes(each));
  };
}

function numberThat(rule: string, holds: (value: number) => boolean): (text: string) => number {
  return (text) => {
    if (text.trim() === "" || !holds(Number(text))) throw new InvalidArgumentError(`It must be ${rule}.`);
    return Number(text);
  };
}

const wholeFrom = (least: number): ((text: string) => number) =>
  numberThat(`a whole number from ${least}`, (value) => Number.isSafeInteger(value) && value >= least);

export function readOptions(): Options {
  const scenarioList = listOf(scenarios, { ...groups, ...Object.fromEntries(scenarios.map((s) => [s.name, [s]])) });
  const peerList = listOf(peers, { all: peers, ...Object.fromEntries(peers.map((peer) => [peer, [peer]])) });
  const share = numberThat("above 0 and at most 1", (value) => value > 0 && value <= 1);
  const catalogue = [
    ...scenarios.map(({ name, title }) => [name, title] as const),
    ...Object.entries(groups).map(([name, members]) => [name, members.map((each) => each.name).join(", ")] as const),
  ];
  return new Command("npm run bench --")
    .description("Times handover, its floors and its peers. Exits 1 if a trial fails, and not for a missed goal.")
    .addOption(new Option("--scenarios <names>", "see below").argParser(scenarioList).default(groups["quick"], "quick"))
    .addOption(
      new Option("--peers <names>", `all, or some of ${peers.join(", ")}`).argParser(peerList).default([], "none"),
    )
    .addOption(
      new Option("--against <commit>", "also run handover as it was at this commit, in turns").conflicts("docs"),
    )
    .addOption(
      new Option("--durability <class>", "for all of handover's types, in place of the default")
        .choices(["confirmed", "real-time", "periodic"])
        .conflicts("docs"),
    )
    .option("--repeats <count>", "trials of each contender (default: 3 where there are goals, else 1)", wholeFrom(1))
    .addOption(
      new Option("--seed <number>", "chooses ids and state")
        .argParser(wholeFrom(0))
        .default(randomInt(2 ** 30), "random"),
    )
    .option("--scale <share>", "shrinks counts and durations, to try the harness", share, 1)
    .option("--cpu-prof", "profile every Node process during the timed work, and list the top functions")
    .option("--out <folder>", "for the results, tables, plots and profiles", "bench/results")
    .option("--docs", "also fill in docs/performance.md")
    .option("--from <files...>", "run nothing, and report on the results of earlier runs, each as a repeat")
    .addHelpText("after", `\nScenarios:\n${catalogue.map(([name, text]) => `  ${name.padEnd(12)}${text}`).join("\n")}`)
    .parse()
    .opts<Options>();
}
