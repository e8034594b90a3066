import { systemClock } from "../../common/clock.ts";
import { cheapWorkload, type Load, startLoad, type Verdict, type Workload } from "../../ledger/index.ts";
import { seededRandom } from "../../sdk/testing/seeded-random.ts";
import { Meter, type Reach } from "./meter.ts";
import { nowMs, type Timing } from "./time.ts";

/** Runs the ledger's loads, each known by a name that also begins its ids. */
export interface CallerApi {
  /** Makes the objects, and resolves with how long that took. No call is made until `release`. */
  open(load: string, seed: number, workload: Partial<Workload>): Promise<number>;
  release(load: string): void;
  hold(load: string): void;
  /** Forgets the calls so far. */
  begin(load: string): void;
  read(load: string): Promise<Timing>;
  allAnswered(load: string, ignoredHost: string): Promise<number>;
  stop(load: string): Promise<Verdict>;
}

export function callerOf(reach: Reach): CallerApi {
  const loads = new Map<string, { load: Load; meter: Meter }>();
  const meterOf = (name: string): Meter => loads.get(name)!.meter;
  return {
    async open(name, seed, workload) {
      const meter = new Meter(reach);
      const surroundings = { fleets: [meter.directory], clock: systemClock, random: seededRandom(seed) };
      const startedMs = nowMs();
      const load = startLoad({ ...surroundings, prefix: name, ...cheapWorkload, ...workload });
      loads.set(name, { load, meter });
      await load.ready;
      return nowMs() - startedMs;
    },
    release: (name) => meterOf(name).release(),
    hold: (name) => meterOf(name).hold(),
    begin: (name) => meterOf(name).begin(),
    read: (name) => meterOf(name).read(),
    allAnswered: (name, ignoredHost) => meterOf(name).allAnswered(ignoredHost),
    stop(name) {
      const { load, meter } = loads.get(name)!;
      loads.delete(name);
      const verdict = load.stop();
      meter.release();
      return verdict;
    },
  };
}
