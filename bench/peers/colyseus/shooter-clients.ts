import type { Room } from "@colyseus/sdk";
import { shootersOf } from "../../load/shooters.ts";
import { expose, given } from "../../rig/worker.ts";
import { Client } from "./sdk.ts";

const client = new Client(`ws://127.0.0.1:${given<{ port: number }>().port}`);

expose(
  shootersOf(async (_arena, listeners) => {
    const first: Room = await client.create("arena");
    const others: Room[] = await Promise.all(listeners.slice(1).map(() => client.joinById(first.roomId)));
    return [first, ...others].map((room, seat) => {
      room.onStateChange(listeners[seat]!);
      return {
        steer: (input) => room.send("steer", input),
        ownShip: () => room.state.ships?.get(room.sessionId),
        inSight: () => room.state.ships.size + room.state.shots.size,
      };
    });
  }),
);
