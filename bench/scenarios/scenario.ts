import { setTimeout as sleep } from "node:timers/promises";
import type { Verdict, Workload } from "../../ledger/index.ts";
import type { Goal } from "../goals.ts";
import type { CallerApi } from "../load/caller.ts";
import type { Timing } from "../load/time.ts";
import type { Contender, Figure } from "../results.ts";
import type { Rig } from "../rig/rig.ts";
import type { Remote } from "../rig/worker.ts";

export const KiB = 2 ** 10;
export const MiB = 2 ** 20;

/** One contender's one run of a scenario. */
export interface Trial {
  readonly rig: Rig;
  /** The same for every contender in a repeat. It chooses the ids, and through them the state. */
  readonly seed: number;
  /** A count or a duration, shrunk by `--scale`. */
  scaled(amount: number): number;
  record(figure: Figure, value: number): void;
}

export interface Scenario {
  readonly name: string;
  readonly title: string;
  readonly contenders: Readonly<Partial<Record<Contender, (trial: Trial) => Promise<void>>>>;
  readonly goals?: readonly Goal[];
  /** The figures to draw. */
  readonly plotted?: readonly Figure[];
}

/** The baseline does handover's work. */
export function workOf({ contenders }: Scenario, contender: Contender): ((trial: Trial) => Promise<void>) | undefined {
  return contenders[contender === "baseline" ? "handover" : contender];
}

export function figure(name: string, unit: string): Figure {
  return { name, unit };
}

/** One of the ledger's loads, in a caller's process. */
export class Load {
  /** Begins every id. */
  readonly prefix: string;
  /** How long it took to make the objects. */
  readonly openedMs: number;
  readonly #trial: Trial;
  readonly #caller: Remote<CallerApi>;

  /** Makes the objects, and no call yet. */
  static async open(trial: Trial, caller: Remote<CallerApi>, name: string, workload: Partial<Workload>): Promise<Load> {
    const prefix = `${name}-${trial.seed.toString(36)}`;
    return new Load(trial, caller, prefix, await caller.open(prefix, trial.seed, workload));
  }

  private constructor(trial: Trial, caller: Remote<CallerApi>, prefix: string, openedMs: number) {
    this.#trial = trial;
    this.#caller = caller;
    this.prefix = prefix;
    this.openedMs = openedMs;
  }

  /** Starts the calls, and gives the compiler and the route caches some time. */
  async warmUp(durationMs: number): Promise<void> {
    await this.#caller.release(this.prefix);
    await sleep(this.#trial.scaled(durationMs));
  }

  /** Times the calls that end while `work` runs. */
  during<Result>(label: string, work: () => Promise<Result>): Promise<[Timing, Result]> {
    return this.#trial.rig.measured(label, async () => {
      await this.#caller.begin(this.prefix);
      const result = await work();
      return [await this.#caller.read(this.prefix), result];
    });
  }

  async timed(label: string, durationMs: number): Promise<Timing> {
    return (await this.during(label, () => sleep(this.#trial.scaled(durationMs))))[0];
  }

  /** Resolves with the moment by which every object has answered from some other host. */
  allAnswered(ignoredHost: string): Promise<number> {
    return this.#caller.allAnswered(this.prefix, ignoredHost);
  }

  verdict(): Promise<Verdict> {
    return this.#caller.stop(this.prefix);
  }

  /** Throws unless the ledger is clean and, if a host is named, every object is there. */
  async finish(host?: string): Promise<Verdict> {
    const verdict = await this.verdict();
    const { violations, hosts } = verdict;
    if (!verdict.clean) {
      throw new Error(`the ledger has ${violations.length} violations: ${JSON.stringify(violations.slice(0, 3))}`);
    }
    if (host !== undefined && Object.keys(hosts).join() !== host) {
      throw new Error(`the objects should all be on ${host}, and are on ${JSON.stringify(hosts)}`);
    }
    return verdict;
  }
}
