import { nowMs } from "../load/time.ts";
import type { RelocateResponse } from "../../proto/gen/handover/admin/v1/admin_pb.ts";
import { Fleet, type Pod } from "../rig/fleet.ts";
import { figure, Load, type Scenario } from "./scenario.ts";

const time = figure("Drain of 10,000 Actors of 1 KiB under load", "ms");
const pauseMedian = figure("Pause of an Actor, median", "ms");
const pauseP99 = figure("Pause of an Actor, p99", "ms");
const slowest = figure("The slowest call", "ms");

export interface Drain extends RelocateResponse {
  readonly startedMs: number;
  readonly endedMs: number;
  /** As the caller of `Relocate` sees it. */
  readonly tookMs: number;
}

export async function timeDrain({ sidecar }: Pod): Promise<Drain> {
  const startedMs = nowMs();
  const result = await sidecar.relocate();
  const endedMs = nowMs();
  return { ...result, startedMs, endedMs, tookMs: endedMs - startedMs };
}

export const drain: Scenario = {
  name: "drain",
  title: "Draining a host under load",
  contenders: {
    async handover(trial) {
      const fleet = await Fleet.start(trial.rig);
      const [source, caller] = await Promise.all([fleet.addHost("a"), fleet.addCaller()]);
      const load = await Load.open(trial, caller, "drain", { actors: trial.scaled(10_000), inFlight: 256 });
      await fleet.addHost("b");
      await load.warmUp(1_000);
      const [timing, drained] = await load.during("drain", async () => {
        const result = await timeDrain(source);
        // Calls that waited for the last wave end after the drain does.
        await load.allAnswered("a");
        return result;
      });
      await load.finish("b");
      trial.record(time, drained.tookMs);
      trial.record(pauseMedian, drained.pauseP50Ms);
      trial.record(pauseP99, drained.pauseP99Ms);
      trial.record(slowest, timing.maxMs);
    },
  },
};
