import { defineActor, defineEvents, defineSpot, latest, payload, refuse, type SpotSelf } from "handover";
import { z } from "zod";
import { admitAs, playerName } from "../guests.ts";
import { botHeading, fly, middle, plotCourse, type Point, tickMs, touches } from "./rules.ts";

export interface Ship extends Point {
  id: string;
  name: string;
  coins: number;
}

export interface Frame {
  readonly host: string;
  readonly tick: number;
  readonly coin: Point;
  readonly ships: readonly Ship[];
}

interface Controls {
  name: string;
  heading: Point;
  coins: number;
}

interface Field {
  tick: number;
  ships: Map<string, Point>;
  bots: (Ship & { heading: Point })[];
  /** The coin is at this place of the arena's course. */
  coin: number;
}

const events = defineEvents({ frame: latest<Frame>(), turnedAway: payload<string>() });

export const pilot = defineActor({
  type: "pilot",
  state: (): Controls => ({ name: "Pilot", heading: { x: 0, y: 0 }, coins: 0 }),
  handlers: {
    enter(self, id: string): void {
      self.join(self.spot(arena, id), undefined, { orCreate: true });
    },
    leave: (self) => self.leave(),
    rename: (self, name: string) => (self.state.name = name),
    steer(self, { x, y }: Point) {
      if (!Number.isFinite(x) || !Number.isFinite(y)) refuse("a heading is two numbers");
      const length = Math.max(1, Math.hypot(x, y));
      self.state.heading = { x: x / length, y: y / length };
    },
    collect: (self) => ++self.state.coins,
  },
  // `collect` is not listed, so no client can call it.
  client: {
    calls: { enter: z.string().min(1).max(32), rename: playerName, steer: z.object({ x: z.number(), y: z.number() }) },
    graceMs: 10_000,
  },
  onLeft(self, { spot, reason }): void {
    // The arena closed, since its last pilot left just as this pilot joined.
    if (reason === "closed") self.join(self.spot(arena, spot.id), undefined, { orCreate: true });
  },
  onJoinFailed: (self, { error }) => self.push(events.turnedAway, error.code),
  onSessionEnd: (self) => self.destroy(),
});

/** Pilots race for a coin, 30 times a second. The arena and its pilots move as one. */
export const arena = defineSpot({
  type: "arena",
  members: [pilot],
  maxMembers: 8,
  state: (): Field => ({ tick: 0, ships: new Map(), bots: [], coin: 0 }),
  // Each host can compute this value again, so it is never saved or moved.
  local: () => ({ course: plotCourse() }),
  onJoined(self, member) {
    self.state.ships.set(member.id, { ...middle });
    keepStepping(self);
  },
  onLeave(self, member) {
    self.state.ships.delete(member.id);
    if (self.members.size === 0 && self.state.bots.length === 0) self.destroy();
  },
  handlers: {
    addBot(self, name: string): void {
      const { bots } = self.state;
      bots.push({ id: `bot-${bots.length}`, name, coins: 0, ...middle, heading: { x: 0, y: 0 } });
      keepStepping(self);
    },
    view: (self): Frame => frameOf(self),
  },
  timers: {
    step(self, tick): void {
      const { state, local } = self;
      const collects = (ship: Point): boolean => {
        if (!touches(ship, local.course[state.coin]!)) return false;
        state.coin = (state.coin + 1) % local.course.length;
        return true;
      };
      state.tick = tick.index;
      for (const member of self.members) {
        const ship = state.ships.get(member.id);
        if (ship === undefined) continue;
        fly(ship, member.state.heading);
        if (collects(ship)) member.call("collect");
      }
      for (const [number, bot] of state.bots.entries()) {
        bot.heading = botHeading(bot, local.course[state.coin]!, number, state.tick);
        fly(bot, bot.heading);
        if (collects(bot)) bot.coins++;
      }
      if (self.members.size > 0) self.broadcast(events.frame, frameOf(self));
    },
  },
});

type ArenaSelf = SpotSelf<Field, { course: Point[] }, { step: undefined }, typeof pilot>;

function keepStepping(self: ArenaSelf): void {
  self.timers.set("step", { everyMs: tickMs, overrun: "catch-up" });
}

function frameOf({ hostId, state, local, members }: ArenaSelf): Frame {
  const pilots = [...members].map(({ id, state: { name, coins } }) => {
    return { id, name, coins, ...(state.ships.get(id) ?? middle) };
  });
  const bots = state.bots.map(({ id, name, coins, x, y }) => ({ id, name, coins, x, y }));
  return { host: hostId, tick: state.tick, coin: local.course[state.coin]!, ships: [...pilots, ...bots] };
}

export const arenaGame = { actors: [pilot], spots: [arena], events, authenticate: admitAs("pilot") };
