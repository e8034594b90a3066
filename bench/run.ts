import { messageOf } from "../common/error.ts";
import type { Contender, Failure, Sample } from "./results.ts";
import { checkout, type OnProfile, Rig } from "./rig/rig.ts";
import { type Scenario, workOf } from "./scenarios/scenario.ts";

export interface Plan {
  readonly scenarios: readonly Scenario[];
  readonly contenders: readonly Contender[];
  /** Unless given, three for a scenario that has goals and one for the others. */
  readonly repeats?: number;
  readonly seed: number;
  readonly scale: number;
  /** The built tree that the contender "baseline" runs. */
  readonly baseline?: string;
}

export interface Turn {
  readonly scenario: Scenario;
  readonly contender: Contender;
  readonly repeat: number;
}

const trialLimitMs = 600_000;

/** Contenders take turns, and another goes first in each repeat, so that a change in the machine hits all alike. */
export function turnsOf({ scenarios, contenders, repeats }: Plan): Turn[] {
  return scenarios.flatMap((scenario) => {
    const present = contenders.filter((contender) => workOf(scenario, contender) !== undefined);
    return Array.from({ length: repeats ?? (scenario.goals ? 3 : 1) }, (_, repeat) =>
      present.map((_, i) => ({ scenario, contender: present[(i + repeat) % present.length]!, repeat })),
    ).flat();
  });
}

/** A trial that fails, as by a ledger that is not clean, gives no figure at all. */
export async function runTrial(
  { scenario, contender, repeat }: Turn,
  { seed, scale, baseline }: Plan,
  onProfile: OnProfile | undefined,
  interrupted: AbortSignal,
): Promise<Sample[] | Failure> {
  await using rig = new Rig(contender === "baseline" ? baseline! : checkout, onProfile);
  const about = { scenario: scenario.name, contender };
  const samples: Sample[] = [];
  const signal = AbortSignal.any([interrupted, AbortSignal.timeout(trialLimitMs)]);
  try {
    await Promise.race([
      workOf(scenario, contender)!({
        rig,
        seed: seed + repeat,
        scaled: (amount) => Math.ceil(amount * scale),
        record({ name, unit }, value) {
          if (!Number.isFinite(value)) throw new Error(`"${name}" came out as ${value}`);
          samples.push({ ...about, name, unit, value });
        },
      }),
      new Promise((_, reject) => signal.addEventListener("abort", () => reject(signal.reason))),
    ]);
    return samples;
  } catch (caught) {
    if (!interrupted.aborted) console.error(caught, `\n${rig.logs()}`);
    return { ...about, reason: messageOf(caught).split("\n")[0]! };
  }
}
