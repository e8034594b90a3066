import { randomBytes } from "node:crypto";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { BackendApi } from "../programs/backend.ts";
import { Fleet } from "../rig/fleet.ts";
import { figure, KiB, type Scenario } from "./scenario.ts";

const ways = { json: "JSON request", request: "`connect` request", send: "`connect` send" } as const;
const texts = { "100 B": 100, "64 KiB": 64 * KiB };

export const httpApi: Scenario = {
  name: "http-api",
  title: "Calls through the HTTP API",
  contenders: {
    async handover(trial) {
      const { rig } = trial;
      const fleet = await Fleet.start(rig);
      const [host, door] = await Promise.all([fleet.addSidecar("a"), fleet.addSidecar("gateway")]);
      await rig.worker("a app", "programs/chat-host.ts", { socket: host.socket });
      const tokenFile = join(rig.folder, "token");
      await writeFile(tokenFile, randomBytes(16).toString("hex"));
      const flags = [`--socket=${door.socket}`, "--listen=127.0.0.1:0", "--api=127.0.0.1:0"];
      const gateway = rig.spawn("gateway", [rig.commandPath, "gateway", ...flags, `--token-file=${tokenFile}`]);
      const { apiAddress } = JSON.parse(await gateway.line('"msg":"listening"')) as { apiAddress: string };
      const settings = { url: `http://${apiAddress}`, tokenFile };
      const { api } = await rig.worker<BackendApi>("backend", "programs/backend.ts", settings);
      for (const [way, title] of Object.entries(ways) as [keyof typeof ways, string][]) {
        await api.echo(way, 64, 100, trial.scaled(1_000));
        for (const [size, length] of Object.entries(texts)) {
          const name = `${title}, ${size}`;
          const many = await rig.measured(name, () => api.echo(way, 64, length, trial.scaled(750)));
          trial.record(figure(`${name}, 64 in flight`, "/s"), many.perSecond);
          const one = await rig.measured(`${name}, alone`, () => api.echo(way, 1, length, trial.scaled(400)));
          trial.record(figure(`${name}, alone, median`, "µs"), 1000 * one.p50Ms);
        }
      }
    },
  },
};
