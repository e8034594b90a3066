import { setTimeout as sleep } from "node:timers/promises";
import { connect } from "../../sdk/client/node.ts";
import { type Heard, type Player, playersOf } from "../load/players.ts";
import { expose, given } from "../rig/worker.ts";
import type { chat } from "./chat.ts";

const { url } = given<{ url: string }>();

function fail(error: Error): void {
  console.error(error);
  process.exit(1);
}

async function seatPlayer(roomId: string, seat: number, hear: (heard: Heard) => void): Promise<Player> {
  const session = await connect<typeof chat>(url, { credentials: { roomId, seat } });
  session.on("heard", hear);
  session.onError(fail);
  void session.closed.then(fail);
  const me = session.actor("chat-player");
  while (!(await me.request("seated"))) await sleep(10);
  return { say: (line) => me.send("say", line), echo: (text) => me.request("echo", text) };
}

expose(playersOf((room, listeners) => Promise.all(listeners.map((hear, seat) => seatPlayer(room, seat, hear)))));
