import type { Room } from "@colyseus/sdk";
import { peerCaller, type PeerReach, type PeerSettings } from "../../load/peer.ts";
import { playersOf, type SeatRoom } from "../../load/players.ts";
import { expose, given } from "../../rig/worker.ts";
import { Client } from "./sdk.ts";

const { hosts, ports } = given<PeerSettings>();
const client = new Client(`ws://127.0.0.1:${ports[hosts[0]!]}`);

const reach: PeerReach = (id) => {
  let call: ReturnType<PeerReach> = async (handler, payload) => {
    const room: Room = await client.create("actor", { id });
    call = (...args) => room.request(...args);
    return call(handler, payload);
  };
  return (handler, payload) => call(handler, payload);
};

const seatRoom: SeatRoom = async (_name, listeners) => {
  const first: Room = await client.create("chat");
  const others: Room[] = await Promise.all(listeners.slice(1).map(() => client.joinById(first.roomId)));
  return [first, ...others].map((room, seat) => {
    room.onMessage("heard", listeners[seat]!);
    return { say: (line) => room.send("say", line), echo: (text) => room.request("echo", text) };
  });
};

expose({ ...peerCaller(reach), ...playersOf(seatRoom) });
