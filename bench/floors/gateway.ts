// Stands where the gateway does: WebSockets on one side, and one raw socket on the other.
import { once } from "node:events";
import { type WebSocket, WebSocketServer } from "ws";
import { expose, given } from "../rig/worker.ts";
import { dial, onMessage, type Place, sendMessage } from "./links.ts";

const { port, next } = given<{ port: number; next: Place }>();
const clients: WebSocket[] = [];
const link = dial(next);
onMessage(link, (id, bytes) => clients[id]!.send(bytes));

const server = new WebSocketServer({ host: "127.0.0.1", port }).on("connection", (client) => {
  const id = clients.push(client) - 1;
  client.on("message", (bytes: Buffer) => sendMessage(link, id, bytes));
});
await once(server, "listening");
expose({});
