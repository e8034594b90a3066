import { join } from "node:path";
import { nowMs } from "../load/time.ts";
import { Fleet } from "../rig/fleet.ts";
import { figure, Load, type Scenario } from "./scenario.ts";

export const backups: Scenario = {
  name: "backups",
  title: "Export and import",
  contenders: {
    async handover(trial) {
      const { rig } = trial;
      for (const actors of [100, 10_000]) {
        const fleet = await Fleet.start(rig, { hasCertificates: false });
        const { api, sidecar } = await fleet.addHost("a");
        const load = await Load.open(trial, api, "backups", { actors: trial.scaled(actors) });
        const time = async (name: string, ...args: string[]): Promise<void> => {
          const flags = [`--file=${join(rig.folder, `${actors}.export`)}`, `--address=${sidecar.address}`];
          const startedMs = nowMs();
          const command = rig.spawn(name, [rig.commandPath, ...args, ...flags]);
          if ((await command.exited) !== 0) throw new Error(`${name} failed: ${command.output}`);
          trial.record(figure(`${name} of ${actors.toLocaleString("en")} Actors of 1 KiB`, "ms"), nowMs() - startedMs);
        };
        await time("Export", "export");
        await time("Import", "import", "--overwrite");
        const { violations } = await load.verdict();
        if (violations.some(({ kind }) => kind === "state-changed")) throw new Error("the import changed a state");
        await rig.clear();
      }
    },
  },
};
