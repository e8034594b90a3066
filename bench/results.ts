import type { Peer } from "./rig/systems.ts";

/** "bare" is the floor: the same work on plain libraries, with nothing on top. "baseline" is handover at another commit. */
export type Contender = "handover" | "baseline" | "bare" | Peer;

export const contenderNames: Readonly<Record<Contender, string>> = {
  handover: "handover",
  baseline: "baseline",
  bare: "bare floor",
  colyseus: "Colyseus",
  effect: "Effect Cluster",
  moleculer: "Moleculer",
  workerd: "workerd",
};

export interface Figure {
  readonly name: string;
  readonly unit: string;
}

export interface Sample extends Figure {
  readonly scenario: string;
  readonly contender: Contender;
  readonly value: number;
}

export interface Failure {
  readonly scenario: string;
  readonly contender: Contender;
  readonly reason: string;
}

/** All that a run leaves. Every table and plot is made from it. */
export interface Results {
  readonly version: 1;
  readonly startedAt: string;
  readonly seconds: number;
  readonly seed: number;
  readonly scale: number;
  readonly profiled: boolean;
  /** Hardware and versions, by name. */
  readonly environment: Readonly<Record<string, string>>;
  readonly samples: readonly Sample[];
  readonly failures: readonly Failure[];
}

export interface Spread {
  readonly median: number;
  readonly least: number;
  readonly most: number;
}

/** NaN for no values. */
export function quantile(values: readonly number[], share: number): number {
  const sorted = values.toSorted((a, b) => a - b);
  const place = share * (sorted.length - 1);
  const below = sorted[Math.floor(place)] ?? NaN;
  return below + ((sorted[Math.ceil(place)] ?? NaN) - below) * (place % 1);
}

export function sum(values: readonly number[]): number {
  return values.reduce((total, value) => total + value, 0);
}

/** Over the repeats. All NaN for a figure that was not measured. */
export function spreadOf({ samples }: Results, scenario: string, contender: Contender, figure: string): Spread {
  const values = samples
    .filter((each) => each.scenario === scenario && each.contender === contender && each.name === figure)
    .map(({ value }) => value);
  return { median: quantile(values, 0.5), least: quantile(values, 0), most: quantile(values, 1) };
}

/** Takes each run as further repeats. The first gives the environment. */
export function merged(runs: readonly Results[]): Results {
  const first = runs[0]!;
  if (runs.some(({ scale }) => scale !== first.scale)) throw new Error("runs at different scales cannot be merged");
  return {
    ...first,
    seconds: sum(runs.map(({ seconds }) => seconds)),
    profiled: runs.some(({ profiled }) => profiled),
    environment: Object.assign({}, ...runs.map(({ environment }) => environment), first.environment),
    samples: runs.flatMap(({ samples }) => samples),
    failures: runs.flatMap(({ failures }) => failures),
  };
}
