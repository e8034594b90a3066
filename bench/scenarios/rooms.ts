import { setTimeout as sleep } from "node:timers/promises";
import type { Workload } from "../../ledger/index.ts";
import { barePauses, bareTransfer } from "../floors/index.ts";
import { bounded } from "../goals.ts";
import { gapsAcross, gapsWithin, type TickLog } from "../load/ticks.ts";
import { quantile, sum } from "../results.ts";
import { Fleet } from "../rig/fleet.ts";
import { backFreeMemory } from "../rig/memory.ts";
import { type Drain, timeDrain } from "./drain.ts";
import { figure, KiB, Load, MiB, type Scenario, type Trial } from "./scenario.ts";

const pause = figure("Pause of a 30 Hz room of 64 KiB while 200 drain, p99", "ms");
const largePause = figure("Pause of a 30 Hz room of 1 MiB while 20 drain, p99", "ms");
const late = figure("Its first tick after the move is late by, p99", "ms");
const rateBefore = figure("Tick rate before the drain", "Hz");
const rateDuring = figure("Tick rate of the rooms that are not moving", "Hz");
const liveDrain = figure("Drain of the 200 rooms", "ms");
const idleDrain = figure("Drain of 1,000 idle rooms of 64 KiB", "ms");

export const tickMs = 1000 / 30;
export const roomStateBytes = 64 * KiB;
export const room: Partial<Workload> = { actors: 0, roomMode: "SpotWide", roomStateBytes, stateBytes: 0 };

async function drainTicking(
  trial: Trial,
  count: number,
  bytes: number,
): Promise<{ drained: Drain; logs: [TickLog, TickLog] }> {
  const fleet = await Fleet.start(trial.rig);
  const [source, caller] = await Promise.all([fleet.addHost("a"), fleet.addCaller()]);
  // About one call a second for each player.
  const workload = {
    ...room,
    roomStateBytes: bytes,
    rooms: count,
    playersPerRoom: 8,
    roomTickMs: tickMs,
    inFlight: count,
    thinkMs: 110,
  };
  const load = await Load.open(trial, caller, "rooms", workload);
  const target = await fleet.addHost("b");
  await load.warmUp(1_000);
  await backFreeMemory();
  await Promise.all([source.api.watchTicks(), target.api.watchTicks()]);
  await sleep(1_000);
  const drained = await trial.rig.measured("drain", () => timeDrain(source));
  await sleep(500);
  const logs = await Promise.all([source.api.ticks(), target.api.ticks()]);
  await load.finish("b");
  await trial.rig.clear();
  return { drained, logs };
}

export const rooms: Scenario = {
  name: "rooms",
  title: "Draining rooms that tick at 30 Hz",
  contenders: {
    async handover(trial) {
      const { drained, logs } = await drainTicking(trial, trial.scaled(200), roomStateBytes);
      const rate = (fromMs: number, toMs: number): number => {
        const gaps = logs.flatMap((log) => gapsWithin(log, fromMs, toMs));
        return (1000 * gaps.length) / sum(gaps);
      };
      trial.record(pause, drained.pauseP99Ms);
      trial.record(late, quantile(gapsAcross(...logs), 0.99) - tickMs);
      trial.record(rateBefore, rate(drained.startedMs - 900, drained.startedMs - 100));
      trial.record(rateDuring, rate(drained.startedMs, drained.endedMs));
      trial.record(liveDrain, drained.tookMs);
      trial.record(largePause, (await drainTicking(trial, trial.scaled(20), MiB)).drained.pauseP99Ms);
    },
    async bare(trial) {
      const p99 = async (count: number, bytes: number): Promise<number> =>
        quantile(await barePauses(trial.rig, String(trial.seed), trial.scaled(count), bytes), 0.99);
      trial.record(pause, await p99(200, roomStateBytes));
      trial.record(largePause, await p99(20, MiB));
    },
  },
  goals: [bounded(pause, { atMost: 16 }), bounded(largePause, { atMost: 33 })],
};

export const idleRooms: Scenario = {
  name: "idle-rooms",
  title: "Draining 1,000 idle rooms",
  contenders: {
    async handover(trial) {
      const fleet = await Fleet.start(trial.rig);
      const source = await fleet.addHost("a");
      const caller = await fleet.addCaller();
      const count = trial.scaled(1_000);
      const load = await Load.open(trial, caller, "idle", { ...room, rooms: count, playersPerRoom: 0, roomTickMs: 0 });
      await fleet.addHost("b");
      // Each is saved when it is created, and again once it has its state.
      await source.sidecar.checkpointed(2 * count);
      await backFreeMemory();
      trial.record(idleDrain, (await trial.rig.measured("drain", () => timeDrain(source))).tookMs);
      await load.finish("b");
    },
    async bare(trial) {
      const { totalMs } = await bareTransfer(trial.rig, String(trial.seed), trial.scaled(1_000), roomStateBytes);
      trial.record(idleDrain, totalMs);
    },
  },
  plotted: [idleDrain],
};
