import { startBareGateway } from "../floors/index.ts";
import { versus } from "../goals.ts";
import type { InputsApi } from "../load/inputs.ts";
import { startGame, unlimitedCalls } from "../rig/systems.ts";
import type { Remote } from "../rig/worker.ts";
import { figure, type Scenario, type Trial } from "./scenario.ts";

const median = figure("From an input to its push in a real-time room, median", "µs");
const p99 = figure("From an input to its push, p99", "µs");

async function run(trial: Trial, clients: Remote<InputsApi>): Promise<void> {
  // The compiler needs more calls than the tick rate would bring.
  await clients.time(6, trial.scaled(2_000));
  const { p50Ms, p99Ms } = await trial.rig.measured("inputs", () => clients.time(1, trial.scaled(2_000)));
  trial.record(median, 1000 * p50Ms);
  trial.record(p99, 1000 * p99Ms);
}

export const input: Scenario = {
  name: "input",
  title: "From an input to the push that it causes",
  contenders: {
    handover: async (trial) =>
      run(trial, (await startGame<InputsApi>(trial.rig, "games-host", "input-clients", unlimitedCalls)).clients),
    bare: async (trial) => run(trial, await startBareGateway(trial.rig)),
  },
  goals: [versus(median, "bare", { atMost: 1.25 })],
};
