import { nowMs } from "../load/time.ts";
import { Fleet } from "../rig/fleet.ts";
import { figure, type Scenario } from "./scenario.ts";

export const matchmaking: Scenario = {
  name: "matchmaking",
  title: "Matchmaking, on two hosts",
  contenders: {
    async handover(trial) {
      const { rig } = trial;
      const fleet = await Fleet.start(rig);
      const [caller] = await Promise.all([fleet.addCaller(), fleet.addHost("a"), fleet.addHost("b")]);
      let opened = 0;
      for (const [size, rooms] of [
        ["100 rooms", 100],
        ["100,000 rooms", 100 + trial.scaled(99_900)],
      ] as const) {
        const record = (name: string, unit: string, value: number): void =>
          trial.record(figure(`${name}, ${size}`, unit), value);
        const ms = trial.scaled(1_000);
        await caller.openVenues(opened, rooms);
        opened = rooms;
        await caller.listVenues("usual", 8, ms);
        await caller.matchInTurn(`warm-${rooms}`, trial.scaled(50));
        await caller.rush(`warm-rush-${rooms}`, trial.scaled(1_000));

        const one = await rig.measured(`list ${size}`, () => caller.listVenues("usual", 1, ms));
        record("A list of 20, median", "ms", one.p50Ms);
        record("Lists of 20, 64 in flight", "/s", (await caller.listVenues("usual", 64, ms)).perSecond);
        await caller.listVenues("hardest", 1, 1);
        const [beside, hardest] = await Promise.all([
          caller.listVenues("usual", 1, ms),
          caller.listVenues("hardest", 8, ms),
        ]);
        record("The hardest list, 8 in flight, median", "ms", hardest.p50Ms);
        record("A list of 20 beside those, p99", "ms", beside.p99Ms);

        const matches = await rig.measured(`match ${size}`, () => caller.matchInTurn(`m-${rooms}`, trial.scaled(100)));
        record("`joinOrCreate` until `onJoined`, median", "ms", matches.p50Ms);
        const rushMs = await rig.measured(`rush ${size}`, () => caller.rush(`rush-${rooms}`, trial.scaled(1_000)));
        record("1,000 at once fill 63 new rooms", "ms", rushMs);
      }
      // A fleet's first question builds the index, as the first does after its host has gone.
      await rig.clear();
      const cold = await Fleet.start(rig);
      const [asker] = await Promise.all([cold.addCaller(), cold.addHost("a"), cold.addHost("b")]);
      await asker.openVenues(0, opened);
      const startedMs = nowMs();
      await rig.measured("index", () => asker.listVenues("usual", 1, 1));
      trial.record(figure("Building the index of 100,000 rooms", "ms"), nowMs() - startedMs);
    },
  },
};
