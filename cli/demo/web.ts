import { serveGateway } from "../../gateway/server.ts";
import { problemLog } from "../dev/say.ts";
import { interrupted } from "../interrupt.ts";
import { LocalFleet } from "../local-fleet.ts";
import { GameFleet } from "./game-fleet.ts";
import { createSite } from "./site.ts";
import { heading } from "./text.ts";

/** Serves the example games and their gateway on one port, until it is interrupted. */
export async function runWebDemo(listen: string): Promise<void> {
  const stopping = interrupted();
  const fleet = new LocalFleet(problemLog);
  const { socket } = await fleet.sidecar("gateway");
  const games = await GameFleet.start(fleet, socket);
  const { address } = await serveGateway({ socket, listen, log: problemLog, onRequest: await createSite(games) });
  const notes = ["The hosts run in this process, with TCP between them and an in-memory store.", "Ctrl-C stops it."];
  console.log(
    heading(`Open http://${address}/ to play, and roll the fleet or kill a host under your game.`, ...notes).join("\n"),
  );
  await stopping;
  // The whole fleet is in this process, and none of its state is worth parking.
  process.exit(0);
}
