import { mkdir, readFile, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { format } from "prettier";
import { type Results, spreadOf } from "../results.ts";
import { checkout } from "../rig/rig.ts";
import { scenarios } from "../scenarios/index.ts";
import type { Scenario } from "../scenarios/scenario.ts";
import { fill } from "./page.ts";
import { type Panel, plot } from "./plot.ts";
import { sizingTable } from "./sizing.ts";
import { baselineTable, contendersIn, environmentTable, failuresTable, figuresTable, goalsTable } from "./tables.ts";

const tidy = (text: string, parser: "markdown" | "json"): Promise<string> => format(text, { parser, printWidth: 120 });

function measuredIn(results: Results): Scenario[] {
  return scenarios.filter((scenario) => contendersIn(results, scenario).length > 0);
}

function panelsOf(results: Results, scenario: Scenario): Panel[] {
  return (scenario.plotted ?? []).map((figure) => ({
    ...figure,
    bars: contendersIn(results, scenario)
      .map((contender) => ({ contender, ...spreadOf(results, scenario.name, contender, figure.name) }))
      .filter(({ median }) => !Number.isNaN(median)),
  }));
}

async function writeData(results: Results, folder: string): Promise<void> {
  await mkdir(folder, { recursive: true });
  await writeFile(join(folder, "results.json"), await tidy(JSON.stringify(results), "json"));
  for (const scenario of scenarios) await rm(join(folder, `${scenario.name}.svg`), { force: true });
  for (const scenario of measuredIn(results)) {
    if (scenario.plotted) await writeFile(join(folder, `${scenario.name}.svg`), plot(panelsOf(results, scenario)));
  }
}

/** Writes the results, plots and tables, and returns the tables. */
export async function writeReport(results: Results, folder: string): Promise<string> {
  await writeData(results, folder);
  const measured = measuredIn(results);
  const sections = [
    environmentTable(results),
    ...measured.flatMap((scenario) => [`## ${scenario.title}`, figuresTable(results, scenario)]),
    ...(measured.some(({ goals }) => goals) ? ["## Goals", goalsTable(results, measured)] : []),
    baselineTable(results, measured),
    failuresTable(results),
  ];
  const report = await tidy(sections.join("\n\n"), "markdown");
  await writeFile(join(folder, "report.md"), report);
  return report;
}

/** The whole page comes from these results, so what they leave out is marked as not measured. */
export function partsOf(results: Results): Map<string, string> {
  const section = (scenario: Scenario): string => {
    if (!measuredIn(results).includes(scenario)) return "Not measured in this run.";
    const picture = scenario.plotted ? `\n\n![${scenario.title}](performance/${scenario.name}.svg)` : "";
    return figuresTable(results, scenario) + picture;
  };
  return new Map([
    ["goals", goalsTable(results, scenarios)],
    ["environment", environmentTable(results)],
    ["sizing", sizingTable(results)],
    ...scenarios.map((scenario): [string, string] => [scenario.name, section(scenario)]),
  ]);
}

export async function fillPage(results: Results): Promise<void> {
  if (results.scale !== 1 || results.profiled || results.failures.length > 0) {
    throw new Error("the docs take only a run at full scale, with no profiler and no failed trial");
  }
  const path = join(checkout, "docs/performance.md");
  await writeFile(path, await tidy(fill(await readFile(path, "utf8"), partsOf(results)), "markdown"));
  await writeData(results, join(checkout, "docs/performance"));
}
