import { actorType } from "../../ledger/objects.ts";
import { bareTransfer } from "../floors/index.ts";
import { type Median, relative } from "../goals.ts";
import { nowMs } from "../load/time.ts";
import { Fleet } from "../rig/fleet.ts";
import { backFreeMemory } from "../rig/memory.ts";
import { figure, Load, MiB, type Scenario } from "./scenario.ts";

const whole = figure("Move of one 32 MiB Actor", "ms");
const onWire = figure("Of that, between encoding and decoding", "ms");
const size = figure("Its encoded size", "MB");
const slowestBeside = figure("The slowest other call on the link of a 32 MiB move", "ms");
const medianBeside = figure("The median of those calls", "ms");

const stateBytes = 32 * MiB;
const bystanders = 8;

/** The sidecars cannot be timed from outside, so the codec's share is taken to be what it is in the bare transfer. */
function travelRate(median: Median, contender: "handover" | "bare"): number {
  const codecMs = median(whole, "bare") - median(onWire, "bare");
  return (1000 * median(size, "bare")) / (median(whole, contender) - codecMs);
}

export const large: Scenario = {
  name: "large",
  title: "Moving one 32 MiB Actor",
  contenders: {
    async handover(trial) {
      const fleet = await Fleet.start(trial.rig);
      const { api, sidecar } = await fleet.addHost("a");
      const giant = await Load.open(trial, api, "giant", { actors: 0, largeStateBytes: trial.scaled(stateBytes) });
      const others = await Load.open(trial, api, "others", { actors: bystanders, inFlight: 1 });
      await fleet.addHost("b");
      // The source's own app calls these, so its calls share the link with the move.
      await sidecar.checkpointed(1 + bystanders);
      await sidecar.move({ keys: Array.from({ length: bystanders }, (_, i) => `${actorType}/${others.prefix}-a${i}`) });
      await others.warmUp(1_000);
      await backFreeMemory();
      const [beside] = await others.during("move", async () => {
        const startedMs = nowMs();
        await sidecar.move({ keys: [`${actorType}/${giant.prefix}-large`] });
        trial.record(whole, nowMs() - startedMs);
        await others.allAnswered("a");
      });
      trial.record(slowestBeside, beside.maxMs);
      trial.record(medianBeside, beside.p50Ms);
      await others.finish("b");
      await giant.finish("b");
    },
    async bare(trial) {
      const { totalMs, wireMs, bytes } = await bareTransfer(trial.rig, String(trial.seed), 1, trial.scaled(stateBytes));
      trial.record(whole, totalMs);
      trial.record(onWire, wireMs);
      trial.record(size, bytes / 1e6);
    },
  },
  goals: [
    {
      ...figure("A 32 MiB Actor's bytes travel at", "MB/s"),
      ours: (median) => travelRate(median, "handover"),
      theirs: { name: "bare floor", value: (median) => travelRate(median, "bare") },
      bound: { atLeast: 0.5 },
    },
    // A call that was held behind the state would take about as long as the move.
    relative(slowestBeside, whole, "the whole move", { atMost: 0.25 }),
  ],
  plotted: [whole],
};
