import { defineActor, defineSpot, select } from "handover";
import { z } from "zod";
import { admitAs, playerName } from "../guests.ts";
import { botHeading, coinAt, fly, middle, type Point, tickMs, touches } from "./rules.ts";

interface Ship extends Point {
  name: string;
  coins: number;
  heading: Point;
  isBot: boolean;
}

const pilot = defineActor({
  type: "pilot",
  state: () => ({}),
  client: { graceMs: 10_000 },
  onSessionEnd: (self) => self.destroy(),
});

/** A member with no client. The arena steers for it. */
export const bot = defineActor({
  type: "bot",
  state: () => ({}),
  handlers: {
    enter(self, { id, name }: { id: string; name: string }): void {
      self.join(self.spot(arena, id), { name }, { orCreate: true });
    },
  },
});

/** Ships race for a coin, 30 times a second. The arena and its members move as one. */
export const arena = defineSpot({
  type: "arena",
  maxMembers: 8,
  closeWhenEmpty: true,
  state: () => ({ ships: new Map<string, Ship>(), coinsTaken: 0 }),
  view: ({ ships, coinsTaken }) => ({
    ships: select(ships, ({ name, coins, x, y }) => ({ name, coins, x, y })),
    coin: coinAt(coinsTaken),
  }),
  precision: { x: 0.1, y: 0.1 },
  client: {
    join: z.object({ name: playerName }),
    create: true,
    calls: { rename: playerName, steer: z.object({ x: z.number(), y: z.number() }) },
  },
  onStart: (self) => self.timers.set("step", { everyMs: tickMs, overrun: "catch-up" }),
  onJoined(self, { id, type }, request) {
    const name = request?.name ?? "Pilot";
    self.state.ships.set(id, { name, coins: 0, ...middle, heading: { x: 0, y: 0 }, isBot: type === "bot" });
  },
  onLeave: (self, { id }) => self.state.ships.delete(id),
  handlers: {
    rename: (self, name: string) => (self.state.ships.get(self.caller.id)!.name = name),
    steer: (self, heading: Point) => (self.state.ships.get(self.caller.id)!.heading = heading),
  },
  timers: {
    step({ state }, tick) {
      for (const [number, ship] of [...state.ships.values()].entries()) {
        const coin = coinAt(state.coinsTaken);
        if (ship.isBot) ship.heading = botHeading(ship, coin, number, tick.index);
        fly(ship, ship.heading);
        if (!touches(ship, coin)) continue;
        ship.coins++;
        state.coinsTaken++;
      }
    },
  },
});

export const arenaGame = { actors: [pilot, bot], spots: [arena], authenticate: admitAs("pilot") };
