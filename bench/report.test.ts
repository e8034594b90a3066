import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { bounded, judge, versus } from "./goals.ts";
import { partsOf } from "./report/index.ts";
import { fill } from "./report/page.ts";
import { baselineTable } from "./report/tables.ts";
import { merged, quantile, type Results } from "./results.ts";
import { turnsOf } from "./run.ts";
import { calls } from "./scenarios/calls.ts";
import { drain } from "./scenarios/drain.ts";

const [rate] = calls.plotted;
const samples = (contender, values) => values.map((value) => ({ scenario: "calls", contender, ...rate, value }));
const results: Results = {
  version: 1,
  startedAt: "2027-01-01T00:00:00.000Z",
  seconds: 1,
  seed: 1,
  scale: 1,
  profiled: false,
  environment: {},
  failures: [],
  samples: [...samples("handover", [90, 30, 60]), ...samples("colyseus", [40]), ...samples("workerd", [10])],
};

test("a quantile lies between its neighbours, and is NaN without values", () => {
  expect([0, 0.5, 1].map((share) => quantile([40, 10, 20, 100], share))).toEqual([10, 30, 100]);
  expect(quantile([], 0.5)).toBeNaN();
});

test("a goal is met at its bound, missed past it, and never met without a figure", () => {
  const verdicts = (goal, values) =>
    values.map((ours) => judge(goal, (_, contender) => (contender === undefined ? ours : 10)).verdict);
  expect(verdicts(versus(rate, "effect", { atLeast: 2 }), [20, 19, NaN])).toEqual(["met", "missed", "not measured"]);
  expect(verdicts(bounded(rate, { atMost: 0 }), [0, 1, NaN])).toEqual(["met", "missed", "not measured"]);
});

test("the page has a place for every part, and shows the goals that were missed", () => {
  const page = fill(readFileSync(new URL("../docs/performance.md", import.meta.url), "utf8"), partsOf(results));
  expect(page).toContain("| 60/s (30 to 90) | 40/s | 10/s |");
  expect(page).toContain("| 60/s | Colyseus 40/s | 1.5x | at least 2x | **missed** |");
  expect(page).toContain("| 60/s | workerd 10/s | 6x | at least 5x | met |");
  expect(fill(page, partsOf(results))).toBe(page);
  expect(() => fill("", partsOf(results))).toThrow("marks no place for goals");
});

test("contenders alternate, and another goes first in each repeat", () => {
  const plan = { scenarios: [calls, drain], contenders: ["handover", "effect"], repeats: 2, seed: 1, scale: 1 };
  expect(turnsOf(plan).map(({ scenario, contender }) => `${scenario.name} ${contender}`)).toEqual([
    "calls handover",
    "calls effect",
    "calls effect",
    "calls handover",
    "drain handover",
    "drain handover",
  ]);
});

test.each([
  [[20, 35], "27.5/s (20 to 35) | 2.18x | overlap"],
  [[10], "10/s | 6x | "],
  [[10, 20], "15/s (10 to 20) | 4x | better"],
  [[100, 140], "120/s (100 to 140) | 0.5x | **worse**"],
])("a goal's row says how it lies to a baseline of %j", (values, expected) => {
  const compared = { ...results, samples: [...results.samples, ...samples("baseline", values)] };
  expect(baselineTable(compared, [calls])).toContain(`| ${rate.name} | 60/s (30 to 90) | ${expected} |`);
  expect(baselineTable(results, [calls])).toBe("");
});

test("merged runs count as repeats, and keep what bars them from the docs", () => {
  const other = { ...results, profiled: true, samples: samples("handover", [120, 150]) };
  expect(partsOf(merged([results, other])).get("calls")).toContain("| 90/s (30 to 150) |");
  expect(merged([results, other]).profiled).toBe(true);
  expect(() => merged([results, { ...other, scale: 0.5 }])).toThrow("different scales");
});
