import { type Client, Room, Server } from "@colyseus/core";
import { Encoder, type Schema, StateView } from "@colyseus/schema";
import { WebSocketTransport } from "@colyseus/ws-transport";
import * as rules from "../../load/shooter-rules.ts";
import { expose, given } from "../../rig/worker.ts";
import { Ship, Shot, State } from "./shooter-state.ts";

const { port } = given<{ port: number }>();
// One buffer holds the patches of all 16 views.
Encoder.BUFFER_SIZE = 2 ** 17;

class Arena extends Room {
  override state = new State();
  readonly #world = rules.newWorld<InstanceType<typeof Ship>, InstanceType<typeof Shot>>();
  readonly #shots: rules.Shots<InstanceType<typeof Shot>> = {
    add: (id, at) => {
      const body = new Shot(at);
      this.state.shots.set(id, body);
      return body;
    },
    remove: (id) => void this.state.shots.delete(id),
  };

  override onCreate(): void {
    this.onMessage("steer", ({ sessionId }, input: rules.Input) => {
      this.#world.ships.get(sessionId)!.input = input;
    });
    this.setTimestep(() => this.#tick(), rules.tickMs);
    // Each tick sends its own patch, so that no second timer drifts against the first.
    this.patchRate = null;
  }

  override onJoin(client: Client): void {
    client.view = new StateView();
    const body = rules.addShip(this.#world, client.sessionId, (fields) => new Ship(fields));
    this.state.ships.set(client.sessionId, body);
  }

  #tick(): void {
    const { ships, shots } = this.#world;
    rules.step(this.#world, this.#shots);
    // A schema's fields are accessors, so each is read once for all the views.
    const places: (rules.Point & { body: Schema })[] = [];
    for (const entities of [ships, shots])
      for (const { body } of entities.values()) places.push({ x: body.x, y: body.y, body });
    for (const { sessionId, view } of this.clients) {
      const ship = ships.get(sessionId)?.body;
      if (ship === undefined || view === undefined) continue;
      const own = { x: ship.x, y: ship.y };
      for (const place of places) {
        const isSeen = rules.isInSight(own, place);
        if (isSeen === view.has(place.body)) continue;
        if (isSeen) view.add(place.body);
        else view.remove(place.body);
      }
    }
    this.broadcastPatch();
  }
}

const server = new Server({ greet: false, transport: new WebSocketTransport({ pingInterval: 0 }) });
server.define("arena", Arena);
await server.listen(port, "127.0.0.1");
expose({});
