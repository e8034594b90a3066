import { bareRecovery } from "../floors/index.ts";
import { bounded } from "../goals.ts";
import { nowMs } from "../load/time.ts";
import { Fleet } from "../rig/fleet.ts";
import { room, roomStateBytes, tickMs } from "./rooms.ts";
import { figure, KiB, Load, type Scenario } from "./scenario.ts";

const answer = figure("10,000 Actors and 200 rooms answer after their host is found dead", "ms");
const found = figure("From the kill until the host is found dead", "ms");

const actors = 10_000;
const rooms = 200;

export const recovery: Scenario = {
  name: "recovery",
  title: "Recovering from a host's death",
  contenders: {
    async handover(trial) {
      const fleet = await Fleet.start(trial.rig);
      const [doomed, caller] = await Promise.all([fleet.addHost("a"), fleet.addCaller()]);
      const load = await Load.open(trial, caller, "recovery", {
        ...room,
        actors: trial.scaled(actors),
        stateBytes: KiB,
        rooms: trial.scaled(rooms),
        playersPerRoom: 0,
        roomTickMs: tickMs,
        inFlight: 256,
        crashes: true,
      });
      await fleet.addHost("b");
      await load.warmUp(1_000);
      await trial.rig.measured("recovery", async () => {
        const verdicts = fleet.sidecars.map(({ child }) => {
          const { stdout, stderr } = child.process;
          // `Child.line` polls, which would shorten the figure.
          return new Promise<number>((resolve) => {
            const read = (text: Buffer): void => {
              if (text.includes("marked dead")) resolve(nowMs());
            };
            for (const output of [stdout!, stderr!]) output.on("data", read);
          });
        });
        const answered = load.allAnswered("a");
        const killedMs = nowMs();
        await Promise.all([doomed.sidecar.child.kill(), doomed.child.kill()]);
        const answeredMs = await answered;
        const foundMs = await Promise.race(verdicts);
        trial.record(answer, answeredMs - foundMs);
        trial.record(found, foundMs - killedMs);
      });
      await load.finish("b");
    },
    async bare(trial) {
      const tookMs = await bareRecovery(trial.rig, String(trial.seed), [
        [trial.scaled(actors), KiB],
        [trial.scaled(rooms), roomStateBytes],
      ]);
      trial.record(answer, tookMs);
    },
  },
  goals: [bounded(answer, { atMost: 1_000 })],
};
