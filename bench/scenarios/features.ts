// Every other feature, once small and once large.
import { setTimeout as sleep } from "node:timers/promises";
import type { Workload } from "../../ledger/index.ts";
import { gapsWithin } from "../load/ticks.ts";
import { nowMs } from "../load/time.ts";
import { quantile } from "../results.ts";
import { Fleet } from "../rig/fleet.ts";
import { startHandover } from "../rig/systems.ts";
import { figure, KiB, Load, type Scenario } from "./scenario.ts";

const texts = [
  ["100 B", 100],
  ["64 KiB", 64 * KiB],
] as const;
const states = [
  ["1 KiB", KiB],
  ["64 KiB", 64 * KiB],
] as const;

export const saveCpu = figure("CPU of Redis for one save of 1 KiB", "µs");

export const messages: Scenario = {
  name: "messages",
  title: "Each kind of message, 64 in flight, on two hosts",
  contenders: {
    async handover(trial) {
      const { caller, fleet } = await startHandover(trial.rig, ["a", "b"]);
      let loads = 0;
      const time = async (name: string, workload: Partial<Workload>): Promise<number> => {
        const load = await Load.open(trial, caller, `m${loads++}`, { actors: 256, inFlight: 64, ...workload });
        await load.warmUp(loads === 1 ? 1_000 : 250);
        const before = await fleet.redisUsage();
        const { perSecond, completed } = await load.timed(name, 750);
        const after = await fleet.redisUsage();
        trial.record(figure(name, "/s"), perSecond);
        await load.finish();
        return (1000 * (after.cpuMs - before.cpuMs)) / completed;
      };
      for (const [size, textLength] of texts) await time(`Request, ${size}`, { textLength });
      for (const [size, textLength] of texts) await time(`Send, ${size}`, { textLength, mix: { send: 1 } });
      for (const how of ["request", "send"] as const) {
        for (const [size, textLength] of texts) {
          const name = `Actor to Actor ${how}, ${size}`;
          const plan = {
            prefix: `${trial.seed}-${loads++}`,
            how,
            pairs: 64,
            textLength,
            durationMs: trial.scaled(750),
          };
          trial.record(figure(name, "/s"), await trial.rig.measured(name, () => caller.rally(plan)));
        }
      }
      for (const [size, stateBytes] of states) {
        const redisCpu = await time(`Request that awaits a checkpoint of ${size}`, { stateBytes, mix: { save: 1 } });
        if (stateBytes === KiB) trial.record(saveCpu, redisCpu);
      }
    },
  },
};

export const joins: Scenario = {
  name: "joins",
  title: "Joins, on two hosts",
  contenders: {
    async handover(trial) {
      const { caller } = await startHandover(trial.rig, ["a", "b"]);
      await caller.tour({ prefix: "warm", travellers: 32, rooms: 16, stateBytes: KiB, joinsEach: trial.scaled(20) });
      const plans = [
        ["64 Actors of 1 KiB", { travellers: 64, stateBytes: KiB, joinsEach: 40 }],
        ["one Actor of 1 KiB", { travellers: 1, stateBytes: KiB, joinsEach: 200 }],
        ["64 Actors of 64 KiB", { travellers: 64, stateBytes: 64 * KiB, joinsEach: 10 }],
      ] as const;
      for (const [i, [name, plan]] of plans.entries()) {
        const tour = { ...plan, joinsEach: trial.scaled(plan.joinsEach), rooms: 16, prefix: `${trial.seed}-${i}` };
        trial.record(figure(`Joins, ${name}`, "/s"), await trial.rig.measured(name, () => caller.tour(tour)));
      }
    },
  },
};

export const timers: Scenario = {
  name: "timers",
  title: "Timers",
  contenders: {
    async handover(trial) {
      const { api } = await (await Fleet.start(trial.rig)).addHost("a");
      const plans = [
        ["100 Actors at 30 Hz", 100, 1000 / 30],
        ["5,000 Actors at 5 Hz", 5_000, 200],
      ] as const;
      for (const [name, actors, tickMs] of plans) {
        const load = await Load.open(trial, api, `t${actors}`, { actors: trial.scaled(actors), tickMs });
        await api.watchTicks();
        await trial.rig.measured(name, () => sleep(1_500));
        const errors = gapsWithin(await api.ticks(), 0, Infinity).map((gapMs) => Math.abs(gapMs - tickMs));
        await load.finish();
        trial.record(figure(`A period is off by, median, ${name}`, "ms"), quantile(errors, 0.5));
        trial.record(figure(`A period is off by, p99, ${name}`, "ms"), quantile(errors, 0.99));
      }
    },
  },
};

export const lifecycle: Scenario = {
  name: "lifecycle",
  title: "First activation, listing, parking and waking",
  contenders: {
    async handover(trial) {
      for (const [size, stateBytes] of states) {
        const actors = trial.scaled(stateBytes === KiB ? 10_000 : 500);
        const perSecond = (name: string, tookMs: number): void =>
          trial.record(figure(`${name}, ${size}`, "/s"), (1000 * actors) / tookMs);
        const { rig } = trial;
        const fleet = await Fleet.start(rig);
        const [{ sidecar }, caller] = await Promise.all([fleet.addHost("a"), fleet.addCaller()]);
        // A new Redis starts nothing in its first second.
        await (await Load.open(trial, caller, "first", { actors: 1 })).finish();

        const workload = { actors, stateBytes, inFlight: 256 };
        const load = await rig.measured(`activate ${size}`, () => Load.open(trial, caller, "parked", workload));
        perSecond("First activations", load.openedMs);

        if (stateBytes === KiB) {
          const ms = trial.scaled(400);
          const page = await rig.measured("page", () => caller.list(100, 1, Math.min(100, actors + 1), ms));
          trial.record(figure("Listing one page of 100", "ms"), page.p50Ms);
          const all = await rig.measured("listing", () => caller.list(1_000, Infinity, actors + 1, ms));
          trial.record(figure("Listing 10,000 Actors", "ms"), all.p50Ms);
        }

        await rig.measured(`park ${size}`, async () => {
          const startedMs = nowMs();
          const { parked } = await sidecar.admin.shutdown({});
          perSecond("Actors parked", nowMs() - startedMs);
          if (parked <= actors) throw new Error(`only ${parked} of ${actors + 1} Actors were parked`);
        });

        await fleet.addHost("b");
        await rig.measured(`wake ${size}`, async () => {
          const startedMs = nowMs();
          const [answeredMs] = await Promise.all([load.allAnswered("a"), load.warmUp(0)]);
          perSecond("Actors woken", answeredMs - startedMs);
        });
        await load.finish("b");
        await rig.clear();
      }
    },
  },
};

export const start: Scenario = {
  name: "start",
  title: "Starting the programs",
  contenders: {
    async handover(trial) {
      const time = async <Result>(name: string, work: () => Promise<Result>): Promise<Result> => {
        const startedMs = nowMs();
        const result = await work();
        trial.record(figure(name, "ms"), nowMs() - startedMs);
        return result;
      };
      const command = (name: string, args: readonly string[]): Promise<void> =>
        time(name, async () => {
          const child = trial.rig.spawn(name, args);
          if ((await child.exited) !== 0) throw new Error(`${name} failed: ${child.output}`);
        });
      await command("Node, with an empty program", ["--eval", "0"]);
      await command("`handover --help`", [trial.rig.commandPath, "--help"]);
      const fleet = await Fleet.start(trial.rig);
      await fleet.addHost("a");
      const sidecar = await time("`handover sidecar`, until it has enrolled and answers", () => fleet.addSidecar("b"));
      await time("An app, until its host serves", () => fleet.addApp(sidecar, true));
    },
  },
};
