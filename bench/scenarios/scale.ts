import { setTimeout as sleep } from "node:timers/promises";
import { bounded, relative } from "../goals.ts";
import { nowMs } from "../load/time.ts";
import type { Figure } from "../results.ts";
import { Fleet, type Pod, type Sidecar } from "../rig/fleet.ts";
import { Inspector } from "../rig/inspector.ts";
import { timeDrain } from "./drain.ts";
import { figure, KiB, Load, type Scenario, type Trial } from "./scenario.ts";

const smallDrain = figure("Drain of 10,000 idle Actors", "ms");
const largeDrain = figure("Drain of 100,000 idle Actors", "ms");
export const sidecarMemory = figure("Sidecar memory for each idle Actor", "KiB");
export const redisMemory = figure("Redis memory for each Actor of 1 KiB", "KiB");
const fullResident = figure("Resident size of a sidecar with 100,000 Actors", "MiB");
export const idleResident = figure("Resident size of an idle sidecar", "MiB");
const idleCpu = figure("CPU of an idle sidecar", "% of a core");
export const idleStoreCalls = figure("Redis calls of an idle host", "/s");
const idleStoreCpu = figure("CPU of Redis beside one idle host", "% of a core");
export const linkMemory = figure("Sidecar heap for each host that it talks to", "KiB");

async function liveBytes({ child }: Sidecar): Promise<number> {
  const inspector = await Inspector.open(child);
  return inspector.liveBytes().finally(() => inspector.close());
}

/** Fills a host of a fleet of its own, and drains it to a new one. `weigh` runs before and after the filling. */
async function drainIdle(
  trial: Trial,
  actors: number,
  time: Figure,
  weigh?: (fleet: Fleet, source: Pod) => Promise<void>,
): Promise<void> {
  const fleet = await Fleet.start(trial.rig);
  const [source, caller] = await Promise.all([fleet.addHost("a", { inspected: true }), fleet.addCaller()]);
  await weigh?.(fleet, source);
  const load = await Load.open(trial, caller, "idle", { actors });
  await source.sidecar.checkpointed(actors);
  await weigh?.(fleet, source);
  await fleet.addHost("b");
  trial.record(time, (await trial.rig.measured(`drain ${actors}`, () => timeDrain(source))).tookMs);
  await load.finish("b");
  await trial.rig.clear();
}

export const scale: Scenario = {
  name: "scale",
  title: "100,000 Actors against 10,000",
  contenders: {
    async handover(trial) {
      await drainIdle(trial, trial.scaled(10_000), smallDrain);
      const actors = trial.scaled(100_000);
      let empty: { sidecar: number; redis: number } | undefined;
      await drainIdle(trial, actors, largeDrain, async (fleet, { sidecar }) => {
        const { residentMiB } = sidecar.child;
        const bytes = { sidecar: await liveBytes(sidecar), redis: (await fleet.redisUsage()).bytes };
        if (empty === undefined) return void (empty = bytes);
        trial.record(sidecarMemory, (bytes.sidecar - empty.sidecar) / actors / KiB);
        trial.record(redisMemory, (bytes.redis - empty.redis) / actors / KiB);
        trial.record(fullResident, residentMiB);
      });
    },
  },
  goals: [relative(largeDrain, smallDrain, "with 10,000", { atMost: 12 }), bounded(sidecarMemory, { atMost: 1 })],
};

export const idle: Scenario = {
  name: "idle",
  title: "A host with nothing to do",
  contenders: {
    async handover(trial) {
      const fleet = await Fleet.start(trial.rig);
      const { sidecar } = await fleet.addHost("a");
      // V8 gives back what starting took only after some seconds of rest.
      await sleep(trial.scaled(15_000));
      const { residentMiB } = sidecar.child;
      // The first reading of the metrics is itself costly.
      await sidecar.cpuMs();
      const [cpuMs, redis, startedMs] = [await sidecar.cpuMs(), await fleet.redisUsage(), nowMs()];
      // Two renewals of the lease.
      await trial.rig.measured("idle", () => sleep(trial.scaled(6_000)));
      const [laterCpuMs, laterRedis, tookMs] = [await sidecar.cpuMs(), await fleet.redisUsage(), nowMs() - startedMs];
      trial.record(idleResident, residentMiB);
      trial.record(idleCpu, (100 * (laterCpuMs - cpuMs)) / tookMs);
      trial.record(idleStoreCalls, (1000 * (laterRedis.calls - redis.calls)) / tookMs);
      trial.record(idleStoreCpu, (100 * (laterRedis.cpuMs - redis.cpuMs)) / tookMs);
    },
  },
  goals: [bounded(idleResident, { atMost: 90 }), bounded(idleCpu, { atMost: 1 })],
};

export const mesh: Scenario = {
  name: "mesh",
  title: "What one more link costs",
  contenders: {
    async handover(trial) {
      const fleet = await Fleet.start(trial.rig);
      const { sidecar } = await fleet.addHost("a", { inspected: true });
      const link = async (name: string): Promise<void> => {
        const load = await Load.open(trial, await fleet.addCaller(name), name, { actors: 1 });
        await load.finish();
      };
      // The first link also loads and compiles code.
      await link("first");
      const links = trial.scaled(8);
      const before = await liveBytes(sidecar);
      await Promise.all(Array.from({ length: links }, (_, i) => link(`caller${i}`)));
      trial.record(linkMemory, ((await liveBytes(sidecar)) - before) / links / KiB);
    },
  },
};
