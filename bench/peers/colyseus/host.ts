import { Room, Server } from "@colyseus/core";
import { WebSocketTransport } from "@colyseus/ws-transport";
import type { LedgerMessage, Setup } from "../../../ledger/objects.ts";
import { PeerActor, type PeerSettings } from "../../load/peer.ts";
import type { Line } from "../../load/players.ts";
import { expose, given } from "../../rig/worker.ts";

const { name, ports } = given<PeerSettings>();

// Neither room has state to synchronise, so the timer that sends patches would only cost time.

/** Stands for one Actor. */
class ActorRoom extends Room {
  override onCreate({ id }: { id: string }): void {
    this.patchRate = null;
    const actor = new PeerActor(id, name);
    this.onMessage("open", (_client, setup: Setup) => actor.open(setup));
    this.onMessage("record", (_client, message: LedgerMessage) => actor.record(message));
    this.onMessage("audit", () => actor.audit());
  }
}

class ChatRoom extends Room {
  override onCreate(): void {
    this.patchRate = null;
    let lines = 0;
    this.onMessage("say", (_client, { id, text }: Line) => this.broadcast("heard", { id, text, number: ++lines }));
    this.onMessage("echo", (_client, text: string) => text);
  }
}

// One process needs no Redis, and pings would be work that the others are spared.
const server = new Server({
  greet: false,
  transport: new WebSocketTransport({ pingInterval: 0, maxPayload: 2 ** 16 }),
});
server.define("actor", ActorRoom);
server.define("chat", ChatRoom);
await server.listen(ports[name]!, "127.0.0.1");
expose({});
