import type { Verdict } from "../../ledger/index.ts";
import { bareTransfer } from "../floors/index.ts";
import { bounded, versus } from "../goals.ts";
import { nowMs } from "../load/time.ts";
import { backFreeMemory } from "../rig/memory.ts";
import { type Peer, startHandover, startPeer, type System } from "../rig/systems.ts";
import { figure, KiB, Load, type Scenario, type Trial } from "./scenario.ts";

const allAnswer = figure("Stopping a host: until all 10,000 Actors answer again", "ms");
const slowest = figure("Stopping a host: the slowest call", "ms");
const failed = figure("Stopping a host: failed calls", "");
const lost = figure("Stopping a host: Actors that lost their state", "");
const pause = figure("Pause of an Actor, p99", "ms");

const actors = 10_000;

async function openLoad(trial: Trial, { caller }: System): Promise<Load> {
  const load = await Load.open(trial, caller, "stop", { actors: trial.scaled(actors), inFlight: 256 });
  await load.warmUp(1_500);
  await backFreeMemory();
  await load.warmUp(500);
  return load;
}

async function stopHost(trial: Trial, system: System, load: Load): Promise<void> {
  const [timing] = await load.during("stop", async () => {
    const answered = load.allAnswered("a");
    const signalledMs = nowMs();
    const [answeredMs, drain] = await Promise.all([answered, system.terminate("a")]);
    trial.record(allAnswer, answeredMs - signalledMs);
    if (drain !== undefined) trial.record(pause, drain.pauseP99Ms);
  });
  trial.record(slowest, timing.maxMs);
}

function recordHarm(trial: Trial, verdict: Verdict): void {
  const emptied = verdict.violations.filter(({ kind }) => kind === "state-changed").length;
  // About half were on the host that stopped. Far more means that something else went wrong, and the times are unfair.
  if (emptied > 0.75 * trial.scaled(actors)) throw new Error(`${emptied} Actors lost their state, so both hosts did`);
  trial.record(failed, verdict.failed);
  trial.record(lost, emptied);
}

const peer = (name: Peer) => async (trial: Trial) => {
  const system = await startPeer(trial.rig, name, ["a", "b"]);
  const load = await openLoad(trial, system);
  await stopHost(trial, system, load);
  recordHarm(trial, await load.verdict());
};

export const stop: Scenario = {
  name: "stop",
  title: "Stopping one of two hosts under load",
  contenders: {
    async handover(trial) {
      const system = await startHandover(trial.rig, ["a", "b"]);
      const load = await openLoad(trial, system);
      await stopHost(trial, system, load);
      recordHarm(trial, await load.finish("b"));
    },
    async bare(trial) {
      const { totalMs } = await bareTransfer(trial.rig, String(trial.seed), trial.scaled(actors / 2), KiB);
      trial.record(allAnswer, totalMs);
    },
    effect: peer("effect"),
    moleculer: peer("moleculer"),
  },
  goals: [
    versus(allAnswer, "effect", { atMost: 0.2 }),
    versus(slowest, "effect", { atMost: 0.05 }),
    bounded(failed, { atMost: 0 }),
    bounded(lost, { atMost: 0 }),
  ],
  plotted: [allAnswer, slowest, lost],
};
