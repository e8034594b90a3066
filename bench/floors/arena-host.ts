// The floor of the shooter: one process on `ws` runs the rules, and writes each player the places of all that it sees.
import { once } from "node:events";
import { type WebSocket, WebSocketServer } from "ws";
import * as rules from "../load/shooter-rules.ts";
import { expose, given } from "../rig/worker.ts";

const numbers = new Int16Array(4_096);

class Arena {
  readonly #world: rules.World = rules.newWorld();
  readonly #players = new Map<WebSocket, rules.ShipBody>();

  constructor() {
    setInterval(() => this.#tick(), rules.tickMs);
  }

  seat(socket: WebSocket): void {
    const id = String(this.#players.size);
    this.#players.set(
      socket,
      rules.addShip(this.#world, id, (body) => body),
    );
    const ship = this.#world.ships.get(id)!;
    socket.on("message", (bytes: Buffer) => {
      ship.input = { dx: bytes.readFloatLE(0), dy: bytes.readFloatLE(4), angle: bytes.readFloatLE(8) };
    });
  }

  #tick(): void {
    const { ships, shots } = this.#world;
    rules.step(this.#world, rules.plainShots);
    const bodies = [...ships.values(), ...shots.values()].map(({ body }): rules.Point => body);
    for (const [socket, own] of this.#players) {
      let count = 0;
      numbers[count++] = 100 * own.angle;
      for (const body of bodies) {
        if (!rules.isInSight(own, body)) continue;
        numbers[count++] = 10 * body.x;
        numbers[count++] = 10 * body.y;
      }
      socket.send(Buffer.copyBytesFrom(numbers, 0, count));
    }
  }
}

const arenas = new Map<string | undefined, Arena>();
const server = new WebSocketServer({ host: "127.0.0.1", port: given<{ port: number }>().port });
server.on("connection", (socket, { url }) => {
  if (!arenas.has(url)) arenas.set(url, new Arena());
  arenas.get(url)!.seat(socket);
});
await once(server, "listening");
expose({});
