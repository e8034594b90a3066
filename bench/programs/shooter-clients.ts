import { type Shooter, shootersOf } from "../load/shooters.ts";
import { expose } from "../rig/worker.ts";
import { enter } from "./games-session.ts";

async function seatPlayer(id: string, arena: number, onUpdate: () => void): Promise<Shooter> {
  const room = await (await enter({ id, type: "arena", room: String(arena) })).room("arena");
  room.onUpdate(onUpdate);
  return {
    steer: (input) => room.sendLatest("steer", input),
    ownShip: () => room.view.ships.get(id),
    inSight: () => room.view.ships.size + room.view.shots.size,
  };
}

// The ids are as long as Colyseus's.
const idOf = (arena: number, seat: number): string => `${arena}-${seat}`.padStart(9, "p");

expose(shootersOf((arena, listeners) => Promise.all(listeners.map((on, i) => seatPlayer(idOf(arena, i), arena, on)))));
