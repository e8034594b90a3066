import { type Contender, contenderNames, type Figure } from "./results.ts";

/** The median of one of a scenario's figures: handover's, unless another contender is named. */
export type Median = (figure: Figure, contender?: Contender) => number;

export type Bound = { readonly atLeast: number } | { readonly atMost: number };

/** With `theirs` the bound is on the ratio of ours to theirs, and otherwise on ours. */
export interface Goal extends Figure {
  readonly bound: Bound;
  readonly ours: (median: Median) => number;
  readonly theirs?: { readonly name: string; readonly value: (median: Median) => number };
}

export interface Judgement {
  readonly ours: number;
  readonly theirs: number | undefined;
  readonly judged: number;
  readonly verdict: "met" | "missed" | "not measured";
}

export function bounded(figure: Figure, bound: Bound): Goal {
  return { ...figure, bound, ours: (median) => median(figure) };
}

export function versus(figure: Figure, contender: Contender, bound: Bound, theirFigure: Figure = figure): Goal {
  const theirs = { name: contenderNames[contender], value: (median: Median) => median(theirFigure, contender) };
  return { ...bounded(figure, bound), theirs };
}

/** Against another of handover's own figures. */
export function relative(figure: Figure, to: Figure, name: string, bound: Bound): Goal {
  return { ...bounded(figure, bound), theirs: { name, value: (median) => median(to) } };
}

export function judge(goal: Goal, median: Median): Judgement {
  const ours = goal.ours(median);
  const theirs = goal.theirs?.value(median);
  const judged = ours / (theirs ?? 1);
  const holds = "atLeast" in goal.bound ? judged >= goal.bound.atLeast : judged <= goal.bound.atMost;
  return { ours, theirs, judged, verdict: Number.isNaN(judged) ? "not measured" : holds ? "met" : "missed" };
}
