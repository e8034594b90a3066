import { closedLoop } from "./loop.ts";
import type { Timing } from "./time.ts";

export const playersPerRoom = 8;

export interface Line {
  readonly id: number;
  readonly text: string;
}

/** A line as the room broadcasts it. `number` counts the room's broadcasts from 1. */
export interface Heard extends Line {
  readonly number: number;
}

/** One client, with a WebSocket of its own. */
export interface Player {
  say(line: Line): void;
  echo(text: string): Promise<unknown>;
}

/** Connects a room's players. Each hands what it hears to its own listener. */
export type SeatRoom = (room: string, listeners: readonly ((heard: Heard) => void)[]) => Promise<Player[]>;

export interface PlayersApi {
  seat(prefix: string, rooms: number): Promise<void>;
  /** Players take turns to speak. A line is complete once everyone in its room has heard it. */
  broadcast(inFlight: number, textLength: number, durationMs: number): Promise<Timing>;
  echo(inFlight: number, textLength: number, durationMs: number): Promise<Timing>;
}

interface Spoken {
  readonly text: string;
  unheard: number;
  readonly resolve: () => void;
}

/** A push that is lost, repeated, changed or out of order ends the process, and so fails the trial. */
export function playersOf(seatRoom: SeatRoom): PlayersApi {
  const rooms: Player[][] = [];
  const spoken = new Map<number, Spoken>();
  let lastId = 0;

  function listener(): (heard: Heard) => void {
    let expected = 0;
    return ({ id, text, number }) => {
      const line = spoken.get(id);
      if (number !== ++expected || line?.text !== text) {
        // Thrown from here, a client library might catch it.
        console.error(`a player heard broadcast ${number} in place of ${expected}, or not what was said`);
        process.exit(1);
      }
      if (--line.unheard > 0) return;
      spoken.delete(id);
      line.resolve();
    };
  }

  const speaker = (turn: number): Player =>
    rooms[turn % rooms.length]![Math.floor(turn / rooms.length) % playersPerRoom]!;
  const textOf = (length: number): string => "".padEnd(length, "the quick brown fox ");

  return {
    async seat(prefix, count) {
      const seat = (i: number): Promise<Player[]> =>
        seatRoom(`${prefix}-${i}`, Array.from({ length: playersPerRoom }, listener));
      // A few rooms at a time, or the logins would overflow the listener's backlog.
      for (let i = 0; i < count; i += 10) {
        rooms.push(...(await Promise.all(Array.from({ length: Math.min(10, count - i) }, (_, j) => seat(i + j)))));
      }
    },
    broadcast(inFlight, textLength, durationMs) {
      const text = textOf(textLength);
      const say = (turn: number): Promise<void> =>
        new Promise((resolve) => {
          spoken.set(++lastId, { text, unheard: playersPerRoom, resolve });
          speaker(turn).say({ id: lastId, text });
        });
      return closedLoop(inFlight, durationMs, say);
    },
    echo(inFlight, textLength, durationMs) {
      const text = textOf(textLength);
      return closedLoop(inFlight, durationMs, async (turn) => {
        if ((await speaker(turn).echo(text)) !== text) throw new Error("a reply was not the text that was sent");
      });
    },
  };
}
