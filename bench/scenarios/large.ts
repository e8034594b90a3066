import { actorType } from "../../ledger/objects.ts";
import { bareTransfer } from "../floors/index.ts";
import { nowMs } from "../load/time.ts";
import { Fleet } from "../rig/fleet.ts";
import { backFreeMemory } from "../rig/memory.ts";
import { figure, Load, MiB, type Scenario } from "./scenario.ts";

const whole = figure("Move of one 32 MiB Actor", "ms");
const onWire = figure("Of the move, the time between encoding and decoding", "ms");
const size = figure("Its encoded size", "MB");
const slowestBeside = figure("The slowest other call on the link of a 32 MiB move", "ms");
const medianBeside = figure("The median of those calls", "ms");

const stateBytes = 32 * MiB;
const bystanders = 8;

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
  plotted: [whole],
};
