import { defaultTimeoutMs } from "../common/limits.ts";
import type { Address } from "../sdk/index.ts";
import { actorType, roomTypes } from "./objects.ts";

/** The weight of each thing that a caller can do. An action that is left out is never done. */
export interface Mix {
  readonly request?: number;
  readonly send?: number;
  /** Several requests and sends to one object, none awaited before the next is made. */
  readonly burst?: number;
  /** The object sends to its peer. */
  readonly tell?: number;
  /** The Actor awaits a request to its peer. */
  readonly ask?: number;
  /** The object awaits `save()`. */
  readonly save?: number;
  /** The player joins another room. */
  readonly hop?: number;
}

export interface Workload {
  /** Actors that join no room. */
  readonly actors: number;
  readonly rooms: number;
  /** "mixed" is half of each. */
  readonly roomMode: "mixed" | keyof typeof roomTypes;
  readonly playersPerRoom: number;
  readonly stateBytes: number;
  readonly roomStateBytes: number;
  /** Unless 0, there is one more Actor, of this size. */
  readonly largeStateBytes: number;
  /** The period of each Actor's timer. 0 is no timer. */
  readonly tickMs: number;
  readonly roomTickMs: number;
  /** Callers, each of which waits for what it did and then for `thinkMs`. */
  readonly inFlight: number;
  readonly thinkMs: number;
  /** The length of the text in each message, which the reply echoes. */
  readonly textLength: number;
  readonly mix: Mix;
  readonly timeoutMs: number;
  /** Hosts may crash or be cut off. Without this, any failed call and any recovery is a violation. */
  readonly crashes: boolean;
}

export const defaultWorkload: Workload = {
  actors: 1_000,
  rooms: 0,
  roomMode: "mixed",
  playersPerRoom: 8,
  stateBytes: 1_024,
  roomStateBytes: 1_024,
  largeStateBytes: 0,
  tickMs: 1_000,
  roomTickMs: 1_000 / 30,
  inFlight: 64,
  thinkMs: 0,
  textLength: 100,
  mix: { request: 50, send: 15, burst: 5, tell: 15, ask: 10, save: 1, hop: 4 },
  timeoutMs: defaultTimeoutMs,
  crashes: false,
};

/** For benchmarks: the work that peers are given, with every message still checked. */
export const cheapWorkload: Partial<Workload> = { mix: { request: 1 }, tickMs: 0 };

/** One object of a run. */
export interface Role {
  readonly address: Address;
  readonly stateBytes: number;
  readonly tickMs: number;
  readonly peer: Address;
  /** Requests go only up a line of Actors, so no turn ever waits for itself. */
  readonly mayAsk: boolean;
  /** A player's first room. */
  readonly room?: Address;
}

export interface Cast {
  readonly rooms: readonly Role[];
  readonly actors: readonly Role[];
}

export function castFor(workload: Workload, prefix: string): Cast {
  const { stateBytes, largeStateBytes, tickMs, playersPerRoom, roomMode } = workload;
  const actorAt = (name: string): Address => ({ type: actorType, id: `${prefix}-${name}` });
  const line = Array.from({ length: workload.actors }, (_, i) => ({ address: actorAt(`a${i}`), stateBytes }));
  if (largeStateBytes > 0) line.unshift({ address: actorAt("large"), stateBytes: largeStateBytes });
  const actors = line.map((actor, i): Role => {
    return { ...actor, tickMs, peer: line[(i + 1) % line.length]!.address, mayAsk: i + 1 < line.length };
  });

  const rooms: Role[] = [];
  for (let i = 0; i < workload.rooms; i++) {
    const mode = roomMode !== "mixed" ? roomMode : i % 2 === 0 ? "SpotWide" : "PerActor";
    const room = { type: roomTypes[mode], id: `${prefix}-r${i}` };
    const players = Array.from({ length: playersPerRoom }, (_, seat) => actorAt(`p${i * playersPerRoom + seat}`));
    for (const address of players) actors.push({ address, stateBytes, tickMs, peer: room, mayAsk: false, room });
    const { roomStateBytes, roomTickMs } = workload;
    rooms.push({
      address: room,
      stateBytes: roomStateBytes,
      tickMs: roomTickMs,
      peer: players[0] ?? room,
      mayAsk: false,
    });
  }
  return { rooms, actors };
}
