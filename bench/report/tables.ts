import { type Goal, judge, type Median } from "../goals.ts";
import { type Contender, contenderNames, type Figure, type Results, type Spread, spreadOf } from "../results.ts";
import type { Scenario } from "../scenarios/scenario.ts";

const digits = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

export function amount(value: number, unit: string = ""): string {
  if (Number.isNaN(value)) return "";
  return `${digits.format(value)}${/^$|^[/%x]/.test(unit) ? "" : " "}${unit}`;
}

export function table(head: readonly string[], rows: readonly (readonly string[])[]): string {
  const line = (cells: readonly string[]): string =>
    `| ${cells.map((cell) => cell.replaceAll("|", "\\|")).join(" | ")} |`;
  return [head, head.map(() => "---"), ...rows].map(line).join("\n");
}

export function mediansOf(results: Results, scenario: Scenario): Median {
  return ({ name }, contender = "handover") => spreadOf(results, scenario.name, contender, name).median;
}

/** Who has figures in a scenario, in the scenario's own order. */
export function contendersIn({ samples }: Results, { name, contenders }: Scenario): Contender[] {
  const hasFigures = (contender: Contender): boolean =>
    samples.some((sample) => sample.scenario === name && sample.contender === contender);
  return (Object.keys(contenders) as Contender[]).toSpliced(1, 0, "baseline").filter(hasFigures);
}

function goalRow(goal: Goal, median: Median): string[] {
  const { ours, theirs = NaN, judged, verdict } = judge(goal, median);
  const { name, unit, bound } = goal;
  const [words, limit] = "atLeast" in bound ? ["at least", bound.atLeast] : ["at most", bound.atMost];
  const comparison = goal.theirs
    ? [`${goal.theirs.name} ${amount(theirs, unit)}`, amount(judged, "x"), `${words} ${amount(limit, "x")}`]
    : ["", "", `${words} ${amount(limit, unit)}`];
  return [name, amount(ours, unit), ...comparison, verdict === "missed" ? "**missed**" : verdict];
}

export function goalsTable(results: Results, scenarios: readonly Scenario[]): string {
  const rows = scenarios.flatMap(
    (scenario) => scenario.goals?.map((goal) => goalRow(goal, mediansOf(results, scenario))) ?? [],
  );
  return rows.length === 0 ? "" : table(["Work", "handover", "Against", "Ratio", "Goal", "Result"], rows);
}

function spreadText({ median, least, most }: Spread, unit: string): string {
  return amount(median, unit) + (least < most ? ` (${amount(least)} to ${amount(most)})` : "");
}

/** A goal's own figure over the repeats, for either version of handover. */
function goalSpread(results: Results, scenario: Scenario, goal: Goal, version: Contender): Spread {
  const at = (point: keyof Spread): number =>
    goal.ours(({ name }, contender = "handover") =>
      contender === "handover"
        ? spreadOf(results, scenario.name, version, name)[point]
        : spreadOf(results, scenario.name, contender, name).median,
    );
  // A rate is least where its time is most.
  const ends = [at("least"), at("most")];
  return { median: at("median"), least: Math.min(...ends), most: Math.max(...ends) };
}

/** Each goal's figure beside the baseline's. Empty if the run had no baseline. */
export function baselineTable(results: Results, scenarios: readonly Scenario[]): string {
  const row = (scenario: Scenario, goal: Goal): string[] => {
    const ours = goalSpread(results, scenario, goal, "handover");
    const theirs = goalSpread(results, scenario, goal, "baseline");
    const [isAbove, isBelow] = [ours.least > theirs.most, ours.most < theirs.least];
    const verdict = isAbove === isBelow ? "overlap" : isAbove === "atLeast" in goal.bound ? "better" : "**worse**";
    const ratio = ours.median / theirs.median;
    const hasRanges = ours.least < ours.most && theirs.least < theirs.most;
    const spreads = [ours, theirs].map((spread) => spreadText(spread, goal.unit));
    return [goal.name, ...spreads, amount(ratio, "x"), hasRanges ? verdict : ""];
  };
  const rows = scenarios
    .filter((scenario) => contendersIn(results, scenario).includes("baseline"))
    .flatMap((scenario) => {
      // Several goals may bound one figure.
      const goals = new Map(scenario.goals?.map((goal) => [goal.name, goal]));
      return [...goals.values()].map((goal) => row(scenario, goal));
    });
  return rows.length === 0 ? "" : table(["Work", "handover", "baseline", "Ratio", "Ranges"], rows);
}

/** Each cell is the median, with the least and the most of the repeats. */
export function figuresTable(results: Results, scenario: Scenario): string {
  const contenders = contendersIn(results, scenario);
  const samples = results.samples.filter((sample) => sample.scenario === scenario.name);
  const figures = new Map(samples.map((sample): [string, Figure] => [sample.name, sample]));
  const cell = ({ name, unit }: Figure, contender: Contender): string =>
    spreadText(spreadOf(results, scenario.name, contender, name), unit);
  return table(
    ["Figure", ...contenders.map((contender) => contenderNames[contender])],
    [...figures.values()].map((figure) => [figure.name, ...contenders.map((contender) => cell(figure, contender))]),
  );
}

export function environmentTable({ environment, startedAt, seconds, seed, scale, profiled }: Results): string {
  const run = [`${startedAt.slice(0, 10)}, seed ${seed}, ${seconds} s in all`];
  if (scale !== 1) run.push(`**every count and duration at ${scale} of what the figures' names say**`);
  if (profiled) run.push("**slowed by the profiler**");
  return table(["Part", "Measured with"], [...Object.entries(environment), ["Run", run.join(", ")]]);
}

export function failuresTable({ failures }: Results): string {
  const rows = failures.map(({ scenario, contender, reason }) => [scenario, contenderNames[contender], reason]);
  return rows.length === 0 ? "" : table(["Failed trial", "Of", "Reason"], rows);
}
