import { once } from "node:events";
import { WebSocket } from "ws";
import { type Shooter, shootersOf } from "../load/shooters.ts";
import { expose, given } from "../rig/worker.ts";

async function seatPlayer(arena: number, onUpdate: () => void): Promise<Shooter> {
  const socket = new WebSocket(`ws://127.0.0.1:${given<{ port: number }>().port}/${arena}`);
  let last: Buffer = Buffer.alloc(2);
  socket.on("message", (bytes: Buffer) => {
    last = bytes;
    onUpdate();
  });
  await once(socket, "open");
  return {
    steer: ({ dx, dy, angle }) => socket.send(Float32Array.of(dx, dy, angle)),
    ownShip: () => ({ angle: last.readInt16LE(0) / 100 }),
    inSight: () => (last.length - 2) / 4,
  };
}

expose(shootersOf((arena, listeners) => Promise.all(listeners.map((onUpdate) => seatPlayer(arena, onUpdate)))));
