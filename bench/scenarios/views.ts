import type { ViewsApi } from "../programs/view-clients.ts";
import { startGame, unlimitedCalls } from "../rig/systems.ts";
import { figure, type Scenario } from "./scenario.ts";

export const views: Scenario = {
  name: "views",
  title: "View updates, through the client",
  contenders: {
    async handover(trial) {
      const { clients } = await startGame<ViewsApi>(trial.rig, "games-host", "view-clients", unlimitedCalls);
      for (const members of [2, 200]) {
        for (const entities of [100, 10_000]) {
          const size = `${entities.toLocaleString("en")} entities and ${members} members`;
          const { p50Ms } = await trial.rig.measured(size, () =>
            clients.time(trial.scaled(entities), trial.scaled(members), trial.scaled(1_000)),
          );
          trial.record(figure(`An update, ${size}, median`, "ms"), p50Ms);
        }
      }
    },
  },
};
