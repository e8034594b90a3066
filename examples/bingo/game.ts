import { randomInt } from "node:crypto";
import { defineActor, defineSpot, refuse } from "handover";

interface Wallet {
  card: Set<number>;
  wins: number;
}

interface Hall {
  round: number;
  /** Empty between rounds. */
  bag: number[];
  history: { round: number; winners: string[]; hostId: string }[];
}

const balls = 30;
const cardSize = 5;
const drawMs = 1_000;
const breakMs = 3_000;

export const guest = defineActor({
  type: "guest",
  state: (): Wallet => ({ card: new Set(), wins: 0 }),
  handlers: {
    enter(self, id: string): void {
      self.join(self.spot(hall, id));
    },
    deal(self) {
      self.state.card = new Set(shuffled().slice(0, cardSize));
    },
    /** Returns whether this ball completes the card. */
    mark(self, ball: number) {
      const won = self.state.card.delete(ball) && self.state.card.size === 0;
      if (won) self.state.wins++;
      return won;
    },
    wins: (self) => self.state.wins,
  },
});

/** A hall moves only between rounds, so no round is ever paused. */
export const hall = defineSpot({
  type: "hall",
  members: [guest],
  maxMembers: 50,
  selfTimed: true,
  state: (): Hall => ({ round: 0, bag: [], history: [] }),
  onStart(self) {
    self.timers.set("begin", { afterMs: breakMs });
  },
  onJoin(self) {
    if (self.state.bag.length > 0) refuse("a round is under way");
  },
  onRelocationWaiting(self) {
    if (self.state.bag.length === 0) self.relocationReady().defer();
  },
  handlers: {
    status: ({ state, relocation }) => ({
      round: state.round,
      ballsLeft: state.bag.length,
      history: state.history,
      movingAfterRound: relocation !== undefined,
    }),
  },
  timers: {
    begin(self) {
      if (self.members.size === 0) return self.timers.set("begin", { afterMs: breakMs });
      self.state.round++;
      self.state.bag = shuffled();
      for (const member of self.members) member.call("deal");
      self.timers.set("draw", { everyMs: drawMs, overrun: "delay" });
    },
    draw(self) {
      const { round, bag, history } = self.state;
      const ball = bag.pop() ?? 0;
      const winners = [...self.members].filter((member) => member.call("mark", ball)).map(({ id }) => id);
      if (winners.length === 0 && bag.length > 0) return;
      self.state.bag = [];
      self.state.history = [...history.slice(-9), { round, winners, hostId: self.hostId }];
      self.timers.clear("draw");
      self.timers.set("begin", { afterMs: breakMs });
      self.relocationReady().defer();
    },
  },
});

function shuffled(): number[] {
  const bag: number[] = [];
  for (let ball = 1; ball <= balls; ball++) bag.splice(randomInt(ball), 0, ball);
  return bag;
}

export const bingo = { actors: [guest], spots: [hall] };
