// The floor of a room: one process on `ws`, JSON, and nothing kept for a resume. A room writes to its sockets at most
// once in `gatherMs`, with all that was said meanwhile.
import { once } from "node:events";
import { type WebSocket, WebSocketServer } from "ws";
import type { Heard, Line } from "../load/players.ts";
import { expose, given } from "../rig/worker.ts";

const gatherMs = 5;

class Room {
  readonly sockets: WebSocket[] = [];
  #lines = 0;
  #unsent: Heard[] = [];
  #sentAt = -Infinity;

  say({ id, text }: Line): void {
    if (this.#unsent.push({ id, text, number: ++this.#lines }) > 1) return;
    const waitMs = this.#sentAt + gatherMs - performance.now();
    if (waitMs > 0) setTimeout(() => this.#send(), waitMs);
    else this.#send();
  }

  #send(): void {
    const message = Buffer.from(JSON.stringify(this.#unsent));
    this.#unsent = [];
    this.#sentAt = performance.now();
    for (const socket of this.sockets) socket.send(message, { binary: false });
  }
}

const rooms = new Map<string | undefined, Room>();
const server = new WebSocketServer({ host: "127.0.0.1", port: given<{ port: number }>().port });

server.on("connection", (socket, { url }) => {
  const room = rooms.get(url) ?? new Room();
  rooms.set(url, room);
  room.sockets.push(socket);
  socket.on("message", (data: Buffer) => {
    const said = JSON.parse(data.toString()) as Line | string;
    if (typeof said === "string") socket.send(JSON.stringify(said));
    else room.say(said);
  });
});
await once(server, "listening");
expose({});
