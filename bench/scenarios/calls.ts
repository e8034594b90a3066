import { paddingFor } from "../../ledger/padding.ts";
import { startBareRelay } from "../floors/index.ts";
import { versus } from "../goals.ts";
import type { Timing } from "../load/time.ts";
import { sum } from "../results.ts";
import { type Peer, startHandover, startPeer, type System } from "../rig/systems.ts";
import { timeDurableObjects } from "../rig/workerd.ts";
import { figure, KiB, Load, type Scenario, type Trial } from "./scenario.ts";

const rate = figure("Requests to a remote Actor, 256 in flight", "/s");
const periodicRate = figure("Requests with periodic checkpoints, 256 in flight", "/s");
const busyP99 = figure("Request with 256 in flight, p99", "ms");
const median = figure("One request at a time, median", "µs");
const p99 = figure("One request at a time, p99", "µs");
const storeCalls = figure("Redis calls for 1,000 requests, with leases and checkpoints", "");
export const cpuPerRequest = figure("CPU of both sidecars for one request", "µs");

const actors = 1_000;
const inFlight = 256;
const textLength = 100;
const warmUpMs = 1_500;
const busyMs = 2_500;
const serialMs = 750;

function recordBusy(trial: Trial, timing: Timing): void {
  trial.record(rate, timing.perSecond);
  trial.record(busyP99, timing.p99Ms);
}

function recordSerial(trial: Trial, timing: Timing): void {
  trial.record(median, 1000 * timing.p50Ms);
  trial.record(p99, 1000 * timing.p99Ms);
}

async function openBusy(trial: Trial, { caller }: System): Promise<Load> {
  const busy = await Load.open(trial, caller, "busy", { actors: trial.scaled(actors), inFlight, textLength });
  await busy.warmUp(warmUpMs);
  return busy;
}

async function run(trial: Trial, system: System, timeBusy: (load: Load) => Promise<Timing>): Promise<void> {
  const { caller } = system;
  const busy = await openBusy(trial, system);
  recordBusy(trial, await timeBusy(busy));
  await busy.finish();

  const serial = await Load.open(trial, caller, "serial", { actors: trial.scaled(100), inFlight: 1, textLength });
  await serial.warmUp(warmUpMs / 3);
  recordSerial(trial, await serial.timed("serial", serialMs));
  await serial.finish();
}

const peer = (name: Peer) => async (trial: Trial) =>
  run(trial, await startPeer(trial.rig, name, ["a"]), (load) => load.timed("busy", busyMs));

export const calls: Scenario = {
  name: "calls",
  title: "Requests to a remote Actor",
  contenders: {
    async handover(trial) {
      const system = await startHandover(trial.rig, ["a"]);
      const { fleet } = system;
      const usage = async (): Promise<{ calls: number; cpuMs: number }> => ({
        calls: (await fleet.redisUsage()).calls,
        cpuMs: sum(await Promise.all(fleet.sidecars.map((sidecar) => sidecar.cpuMs()))),
      });
      await run(trial, system, async (load) => {
        const before = await usage();
        const timing = await load.timed("busy", busyMs);
        const after = await usage();
        trial.record(storeCalls, (1000 * (after.calls - before.calls)) / timing.completed);
        trial.record(cpuPerRequest, (1000 * (after.cpuMs - before.cpuMs)) / timing.completed);
        return timing;
      });
      await trial.rig.clear();
      const periodic = await openBusy(trial, await startHandover(trial.rig, ["a"], { durability: "periodic" }));
      trial.record(periodicRate, (await periodic.timed("periodic", busyMs)).perSecond);
      await periodic.finish();
    },
    async bare(trial) {
      const relay = await startBareRelay(trial.rig);
      const call = (callers: number, ms: number): Promise<Timing> => relay.call(callers, textLength, trial.scaled(ms));
      await call(inFlight, warmUpMs);
      recordBusy(trial, await trial.rig.measured("busy", () => call(inFlight, busyMs)));
      await call(1, warmUpMs / 3);
      recordSerial(trial, await trial.rig.measured("serial", () => call(1, serialMs)));
    },
    colyseus: peer("colyseus"),
    effect: peer("effect"),
    moleculer: peer("moleculer"),
    async workerd(trial) {
      const prefix = trial.seed.toString(36);
      const times = { warmUpMs: trial.scaled(warmUpMs), durationMs: trial.scaled(busyMs) };
      const entries = [...paddingFor(prefix, KiB).characters];
      const load = { prefix, objects: trial.scaled(actors), entries, inFlight, textLength, ...times };
      trial.record(rate, await timeDurableObjects(trial.rig, load));
    },
  },
  goals: [
    versus(rate, "colyseus", { atLeast: 2 }),
    versus(rate, "workerd", { atLeast: 5 }),
    versus(periodicRate, "colyseus", { atLeast: 4 }, rate),
  ],
  plotted: [rate, median],
};
