import { once } from "node:events";
import { WebSocket } from "ws";
import { type Heard, type Player, playersOf } from "../load/players.ts";
import { expose, given } from "../rig/worker.ts";

const { port } = given<{ port: number }>();

async function seatPlayer(room: string, hear: (heard: Heard) => void): Promise<Player> {
  const socket = new WebSocket(`ws://127.0.0.1:${port}/${room}`);
  const echoes: ((text: string) => void)[] = [];
  socket.on("message", (data: Buffer) => {
    const message = JSON.parse(data.toString()) as Heard[] | string;
    if (typeof message === "string") echoes.shift()!(message);
    else for (const heard of message) hear(heard);
  });
  await once(socket, "open");
  const send = (value: unknown): void => socket.send(JSON.stringify(value));
  return {
    say: send,
    echo(text) {
      send(text);
      return new Promise((resolve) => echoes.push(resolve));
    },
  };
}

expose(playersOf((room, listeners) => Promise.all(listeners.map((hear) => seatPlayer(room, hear)))));
