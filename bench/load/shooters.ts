import { subscribe } from "node:diagnostics_channel";
import type { Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { sum } from "../results.ts";
import { openLoop } from "./loop.ts";
import { type Input, inputOf, playersPerArena, type ShipBody, tickHz } from "./shooter-rules.ts";
import { Stopwatch } from "./time.ts";

/** One client, with a WebSocket and a copy of its view. */
export interface Shooter {
  steer(input: Input): void;
  ownShip(): Pick<ShipBody, "angle"> | undefined;
  inSight(): number;
}

/** Connects an arena's players. Each tells its own listener of every update. */
export type SeatArena = (arena: number, listeners: readonly (() => void)[]) => Promise<Shooter[]>;

/** What one client got, on average. */
export interface Play {
  readonly bytesPerSecond: number;
  readonly updatesPerSecond: number;
  readonly gapP99Ms: number;
  readonly inSight: number;
}

export interface ShootersApi {
  /** Fills arenas up to this count, and says whether any was new. Every player then sends input at the tick rate. */
  fill(arenas: number): Promise<boolean>;
  /** Throws unless every player saw its input take effect. */
  watch(durationMs: number): Promise<Play>;
}

export function shootersOf(seatArena: SeatArena): ShootersApi {
  const sockets: Socket[] = [];
  subscribe("net.client.socket", (message) => sockets.push((message as { socket: Socket }).socket));
  const bytesRead = (): number => sum(sockets.map((socket) => socket.bytesRead));
  const players: Shooter[] = [];
  let gaps = new Stopwatch();
  let stop = (): void => {};

  function listener(): () => void {
    let lastMs = performance.now();
    return () => {
      const atMs = performance.now();
      gaps.record(atMs - lastMs);
      lastMs = atMs;
    };
  }

  return {
    async fill(arenas) {
      if (players.length === arenas * playersPerArena) return false;
      for (let arena = players.length / playersPerArena; arena < arenas; arena++) {
        players.push(...(await seatArena(arena, Array.from({ length: playersPerArena }, listener))));
      }
      stop();
      const count = players.length;
      stop = openLoop(tickHz * count, (i) => players[i % count]!.steer(inputOf(i % count, Math.floor(i / count))));
      return true;
    },
    async watch(durationMs) {
      const angles = players.map((player) => player.ownShip()?.angle);
      const bytesBefore = bytesRead();
      gaps = new Stopwatch();
      await sleep(durationMs);
      const { completed, perSecond, p99Ms } = gaps.read();
      if (players.some((player, i) => player.ownShip()?.angle === angles[i])) {
        throw new Error("a player's ship did not follow its input");
      }
      const updatesPerSecond = perSecond / players.length;
      return {
        bytesPerSecond: ((bytesRead() - bytesBefore) / completed) * updatesPerSecond,
        updatesPerSecond,
        gapP99Ms: p99Ms,
        inSight: sum(players.map((player) => player.inSight())) / players.length,
      };
    },
  };
}
