// The floor of a room: one process on `ws`, JSON, one write for each delivery, and nothing kept for a resume.
import { once } from "node:events";
import { type WebSocket, WebSocketServer } from "ws";
import type { Line } from "../load/players.ts";
import { expose, given } from "../rig/worker.ts";

const rooms = new Map<string | undefined, { readonly sockets: WebSocket[]; lines: number }>();
const server = new WebSocketServer({ host: "127.0.0.1", port: given<{ port: number }>().port });

server.on("connection", (socket, { url }) => {
  const room = rooms.get(url) ?? { sockets: [], lines: 0 };
  rooms.set(url, room);
  room.sockets.push(socket);
  socket.on("message", (data: Buffer) => {
    const said = JSON.parse(data.toString()) as Line | string;
    if (typeof said === "string") return socket.send(JSON.stringify(said));
    const heard = Buffer.from(JSON.stringify({ id: said.id, text: said.text, number: ++room.lines }));
    for (const each of room.sockets) each.send(heard, { binary: false });
  });
});
await once(server, "listening");
expose({});
