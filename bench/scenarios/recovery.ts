import { bounded } from "../goals.ts";
import { nowMs } from "../load/time.ts";
import { Fleet } from "../rig/fleet.ts";
import { room, tickMs } from "./rooms.ts";
import { figure, Load, type Scenario } from "./scenario.ts";

const answer = figure("10,000 Actors and 200 rooms answer after their host is found dead", "ms");
const found = figure("From the kill until the host is found dead", "ms");

export const recovery: Scenario = {
  name: "recovery",
  title: "Recovering from a host's death",
  contenders: {
    async handover(trial) {
      const fleet = await Fleet.start(trial.rig);
      const [doomed, caller] = await Promise.all([fleet.addHost("a"), fleet.addCaller()]);
      const load = await Load.open(trial, caller, "recovery", {
        ...room,
        actors: trial.scaled(10_000),
        stateBytes: 1_024,
        rooms: trial.scaled(200),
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
  },
  goals: [bounded(answer, { atMost: 1_000 })],
};
