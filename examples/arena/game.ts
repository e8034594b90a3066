import { defineActor, defineSpot, refuse } from "handover";

export interface Point {
  x: number;
  y: number;
}

interface Controls {
  heading: Point;
  coins: number;
}

interface Field {
  tick: number;
  ships: Map<string, Point>;
  /** The coin is at this place of the arena's course. */
  coin: number;
}

export const size = 100;
export const tickMs = 1_000 / 30;
const unitsPerSecond = 30;
const reach = 3;

export const pilot = defineActor({
  type: "pilot",
  state: (): Controls => ({ heading: { x: 0, y: 0 }, coins: 0 }),
  handlers: {
    async enter(self, id: string): Promise<void> {
      self.join(await self.spot(arena, id).getOrCreate());
    },
    leave: (self) => self.leave(),
    steer(self, { x, y }: Point) {
      if (!Number.isFinite(x) || !Number.isFinite(y)) refuse("a heading is two numbers");
      const length = Math.max(1, Math.hypot(x, y));
      self.state.heading = { x: x / length, y: y / length };
    },
    collect: (self) => ++self.state.coins,
  },
});

/** Pilots race for a coin, 30 times a second. The arena and its pilots move as one. */
export const arena = defineSpot({
  type: "arena",
  members: [pilot],
  maxMembers: 8,
  state: (): Field => ({ tick: 0, ships: new Map(), coin: 0 }),
  // Each host can work this out again, so it is never saved or moved.
  local: () => ({ course: plotCourse() }),
  onJoined(self, member) {
    self.state.ships.set(member.id, { x: size / 2, y: size / 2 });
    self.timers.set("step", { everyMs: tickMs, overrun: "catch-up" });
  },
  onLeave(self, member) {
    self.state.ships.delete(member.id);
    if (self.members.size === 0) self.destroy();
  },
  handlers: {
    view: (self) => ({
      tick: self.state.tick,
      coin: self.local.course[self.state.coin],
      ships: [...self.members].map(({ id, state }) => ({ id, coins: state.coins, ...self.state.ships.get(id) })),
    }),
  },
  timers: {
    step(self, tick) {
      const { state, local } = self;
      const distance = (unitsPerSecond * tickMs) / 1_000;
      state.tick = tick.index;
      for (const member of self.members) {
        const ship = state.ships.get(member.id);
        const coin = local.course[state.coin];
        if (ship === undefined || coin === undefined) continue;
        ship.x = clamp(ship.x + member.state.heading.x * distance);
        ship.y = clamp(ship.y + member.state.heading.y * distance);
        if (Math.hypot(ship.x - coin.x, ship.y - coin.y) > reach) continue;
        member.call("collect");
        state.coin = (state.coin + 1) % local.course.length;
      }
    },
  },
});

function clamp(coordinate: number): number {
  return Math.min(size, Math.max(0, coordinate));
}

function plotCourse(): Point[] {
  return Array.from({ length: 64 }, (_, index) => ({
    x: size * (0.5 + 0.4 * Math.cos(index * 2.4)),
    y: size * (0.5 + 0.4 * Math.sin(index * 1.7)),
  }));
}

export const arenaGame = { actors: [pilot], spots: [arena] };
