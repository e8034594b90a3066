import { setTimeout as sleep } from "node:timers/promises";
import type { Workload } from "../../ledger/index.ts";
import { bounded, relative } from "../goals.ts";
import { nowMs } from "../load/time.ts";
import type { Figure } from "../results.ts";
import { Fleet, type Sidecar } from "../rig/fleet.ts";
import { Inspector } from "../rig/inspector.ts";
import { timeDrain } from "./drain.ts";
import { figure, KiB, Load, type Scenario, type Trial } from "./scenario.ts";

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

const quietRooms: Partial<Workload> = { actors: 0, roomMode: "SpotWide", roomTickMs: 0 };

/** What grows tenfold: its name, the smaller count, and the workload that has so many. */
const kinds: readonly [string, number, (count: number) => Partial<Workload>][] = [
  ["Actors", 10_000, (actors) => ({ actors })],
  ["rooms", 200, (rooms) => ({ ...quietRooms, rooms, playersPerRoom: 0 })],
  ["players", 400, (players) => ({ ...quietRooms, rooms: 10, playersPerRoom: Math.ceil(players / 10) })],
];

const timeOf = (count: number, kind: string): Figure =>
  figure(`Drain of ${count.toLocaleString("en")} idle ${kind}`, "ms");
const memoryOf = (count: number, kind: string): Figure =>
  figure(`Memory of sidecar and Redis for ${count.toLocaleString("en")} ${kind}`, "KiB");

interface Cost {
  readonly drainMs: number;
  readonly sidecarKiB: number;
  readonly redisKiB: number;
  readonly residentMiB: number;
}

/** Fills a host of a fleet of its own, weighs what that added, and drains it to a new host. */
async function costOf(trial: Trial, label: string, workload: Partial<Workload>): Promise<Cost> {
  const fleet = await Fleet.start(trial.rig);
  const [source, caller] = await Promise.all([fleet.addHost("a", { inspected: true }), fleet.addCaller()]);
  const weigh = (): Promise<[number, { bytes: number }]> =>
    Promise.all([liveBytes(source.sidecar), fleet.redisUsage()]);
  const [emptySidecar, emptyRedis] = await weigh();
  const load = await Load.open(trial, caller, "idle", workload);
  const { residentMiB } = source.sidecar.child;
  const [[sidecar, redis]] = await Promise.all([weigh(), fleet.addHost("b")]);
  const drainMs = (await trial.rig.measured(label, () => timeDrain(source))).tookMs;
  await load.finish("b");
  await trial.rig.clear();
  return {
    drainMs,
    residentMiB,
    sidecarKiB: (sidecar - emptySidecar) / KiB,
    redisKiB: (redis.bytes - emptyRedis.bytes) / KiB,
  };
}

export const scale: Scenario = {
  name: "scale",
  title: "Ten times the Actors, rooms and players",
  contenders: {
    async handover(trial) {
      for (const [kind, few, workloadOf] of kinds) {
        for (const count of [few, 10 * few]) {
          const made = trial.scaled(count);
          const cost = await costOf(trial, `${count} ${kind}`, workloadOf(made));
          trial.record(timeOf(count, kind), cost.drainMs);
          trial.record(memoryOf(count, kind), cost.sidecarKiB + cost.redisKiB);
          if (kind !== "Actors" || count === few) continue;
          trial.record(sidecarMemory, cost.sidecarKiB / made);
          trial.record(redisMemory, cost.redisKiB / made);
          trial.record(fullResident, cost.residentMiB);
        }
      }
    },
  },
  goals: [
    ...kinds.flatMap(([kind, few]) =>
      [timeOf, memoryOf].map((of) => relative(of(10 * few, kind), of(few, kind), "a tenth:", { atMost: 12 })),
    ),
    bounded(fullResident, { atMost: 200 }),
  ],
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
