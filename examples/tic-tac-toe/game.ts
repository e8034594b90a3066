import { defineActor, defineSpot, preserveStateWith, refuse, type SpotSelf } from "handover";
import { z } from "zod";
import { admitAs, playerName } from "../guests.ts";
import { Board, type Mark, moveMs, other } from "./board.ts";

interface Table {
  board: Board;
  /** A seat with no id is the bot's. */
  seats: Partial<Record<Mark, { id?: string; name: string }>>;
  /** When the time for this move is up. */
  deadline?: number;
  result?: { winner?: Mark; why: "line" | "draw" | "left" | "slow" };
}

const thinkMs = 900;
const closeMs = 5_000;

const player = defineActor({
  type: "player",
  state: () => ({}),
  client: { graceMs: 10_000 },
  onSessionEnd: (self) => self.destroy(),
});

export const game = defineSpot({
  type: "game",
  maxMembers: 2,
  closeWhenEmpty: true,
  state: (): Table => ({ board: new Board(), seats: {} }),
  policy: preserveStateWith({
    capture: (table: Table) => ({ ...table, board: table.board.toString() }),
    restore: (saved) => ({ ...saved, board: new Board(saved.board) }),
  }),
  view: (table) => ({ ...table, board: table.board.toString(), next: table.board.next }),
  // Nobody is matched into a game that is against the bot, and nobody joins one that has begun.
  hidden: ({ seats }) => seats.O !== undefined,
  locked: ({ deadline }) => deadline !== undefined,
  client: {
    join: z.object({ name: playerName }),
    create: z.object({ withBot: z.boolean() }),
    calls: { rename: playerName, place: z.number().int() },
  },
  onCreate(self, { withBot }) {
    if (withBot) self.state.seats.O = { name: "Bot" };
  },
  onJoined(self, { id }, request) {
    const { seats } = self.state;
    seats[seats.X ? "O" : "X"] = { id, name: request?.name ?? "Player" };
    if (seats.O) awaitMove(self);
  },
  onLeave(self, { id }) {
    const { seats, deadline, result } = self.state;
    if (deadline === undefined) delete seats.X;
    else if (!result) finish(self, { winner: other(markOf(self.state, id)), why: "left" });
  },
  handlers: {
    rename: (self, name: string) => (self.state.seats[markOf(self.state, self.caller.id)]!.name = name),
    place(self, cell: number): void {
      const { board, seats, result } = self.state;
      if (result) refuse("the game is over");
      if (!seats.O || seats[board.next]?.id !== self.caller.id) refuse("it is not your turn");
      if (!board.isFree(cell)) refuse("that cell is not free");
      place(self, cell);
    },
  },
  timers: {
    botMove: (self) => place(self, self.state.board.suggest()),
    forfeit: (self) => finish(self, { winner: other(self.state.board.next), why: "slow" }),
    close: (self) => self.destroy(),
  },
});

type GameSelf = SpotSelf<Table, undefined, Record<"botMove" | "forfeit" | "close", undefined>>;

function markOf({ seats }: Table, id: string): Mark {
  return seats.X?.id === id ? "X" : "O";
}

function awaitMove(self: GameSelf): void {
  const { state, timers } = self;
  state.deadline = self.now() + moveMs;
  timers.set("forfeit", { afterMs: moveMs });
  if (state.seats[state.board.next]?.id === undefined) timers.set("botMove", { afterMs: thinkMs });
}

function place(self: GameSelf, cell: number): void {
  const { board } = self.state;
  board.place(cell);
  if (board.result === undefined) awaitMove(self);
  else finish(self, board.result === "draw" ? { why: "draw" } : { winner: board.result, why: "line" });
}

function finish({ state, timers }: GameSelf, result: Table["result"]): void {
  state.result = result;
  timers.clear("forfeit");
  timers.clear("botMove");
  timers.set("close", { afterMs: closeMs });
}

export const ticTacToe = { actors: [player], spots: [game], authenticate: admitAs("player") };
