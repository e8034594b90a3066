import { once } from "node:events";
import { WebSocket } from "ws";
import { inputsOf } from "../load/inputs.ts";
import { expose, given } from "../rig/worker.ts";

expose(
  await inputsOf(async (_seat, hear) => {
    const socket = new WebSocket(`ws://127.0.0.1:${given<{ port: number }>().port}`);
    socket.on("message", (bytes: Buffer) => hear(Number(bytes.toString())));
    await once(socket, "open");
    return (sentMs) => socket.send(String(sentMs));
  }),
);
