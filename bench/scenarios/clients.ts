import { freePort } from "../../sidecar/store/fixtures/redis-server.ts";
import { versus } from "../goals.ts";
import { type PlayersApi, playersPerRoom } from "../load/players.ts";
import type { Timing } from "../load/time.ts";
import { startGame, startPeer, unlimitedCalls } from "../rig/systems.ts";
import type { Remote } from "../rig/worker.ts";
import { figure, KiB, type Scenario, type Trial } from "./scenario.ts";

const delivered = figure("Room broadcasts delivered, 8 players a room, 100 B", "/s");
const deliveredLarge = figure("Room broadcasts delivered, 8 players a room, 16 KiB", "/s");
const roundTrip = figure("A client's round trip, 100 B, median", "µs");
const roundTripLarge = figure("A client's round trip, 16 KiB, median", "µs");
const requests = figure("Clients' requests, 256 in flight, 100 B", "/s");

async function run(trial: Trial, players: Remote<PlayersApi>): Promise<void> {
  const rooms = trial.scaled(64);
  const time = (how: "broadcast" | "echo", inFlight: number, length: number, ms: number): Promise<Timing> =>
    trial.rig.measured(`${how} ${inFlight} ${length}`, () => players[how](inFlight, length, trial.scaled(ms)));
  await players.seat(trial.seed.toString(36), rooms);
  await players.broadcast(4 * rooms, 100, trial.scaled(1_500));
  trial.record(delivered, playersPerRoom * (await time("broadcast", 4 * rooms, 100, 2_500)).perSecond);
  await players.echo(256, 100, trial.scaled(500));
  trial.record(requests, (await time("echo", 256, 100, 750)).perSecond);
  trial.record(roundTrip, 1000 * (await time("echo", 1, 100, 500)).p50Ms);
  trial.record(roundTripLarge, 1000 * (await time("echo", 1, 16 * KiB, 500)).p50Ms);
  trial.record(deliveredLarge, playersPerRoom * (await time("broadcast", rooms, 16 * KiB, 750)).perSecond);
}

export const clients: Scenario = {
  name: "clients",
  title: "Clients, through the gateway",
  contenders: {
    async handover(trial) {
      await run(trial, (await startGame<PlayersApi>(trial.rig, "chat-host", "chat-clients", unlimitedCalls)).clients);
    },
    async bare(trial) {
      const settings = { port: await freePort() };
      await trial.rig.worker("server", "programs/chat-bare-host.ts", settings);
      await run(trial, (await trial.rig.worker<PlayersApi>("clients", "programs/chat-bare-clients.ts", settings)).api);
    },
    colyseus: async (trial) => run(trial, (await startPeer<PlayersApi>(trial.rig, "colyseus", ["a"])).caller),
  },
  goals: [
    versus(delivered, "colyseus", { atLeast: 2 }),
    versus(deliveredLarge, "colyseus", { atLeast: 2 }),
    versus(requests, "colyseus", { atLeast: 1 }),
  ],
  plotted: [delivered, roundTrip],
};
