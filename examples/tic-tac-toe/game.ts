import { defineActor, defineEvents, defineSpot, latest, preserveStateWith, refuse, type SpotSelf } from "handover";
import { z } from "zod";
import { admitAs, playerName } from "../guests.ts";
import { Board, type Mark, sceneMs } from "./board.ts";

export interface View {
  readonly board: string;
  readonly next: Mark;
  readonly seats: Partial<Record<Mark, string>>;
  readonly result: Mark | "draw" | undefined;
}

/** What the players' pages show, ten times a second. */
export interface GameScene extends View {
  readonly id: string;
  readonly host: string;
  readonly names: Partial<Record<Mark, string>>;
  /** The share of the time for this move that is left. */
  readonly clock: number;
}

interface Profile {
  name?: string;
  wins: number;
  mark?: Mark;
  /** Unset if the player's client left during the pairing, and the lobby's `sitDown` started the Actor anew. */
  hasAsked?: true;
}

interface Table {
  board: Board;
  seats: Partial<Record<Mark, string>>;
  result?: Mark | "draw";
}

const moveMs = 30_000;
const closeMs = 5_000;

const events = defineEvents({ scene: latest<GameScene>() });

export const player = defineActor({
  type: "player",
  state: (): Profile => ({ wins: 0 }),
  handlers: {
    play(self): void {
      const table = self.memberOf(game);
      if (table !== undefined && table.state.result === undefined) refuse("finish this game first");
      self.state.hasAsked = true;
      void self.spot(lobby, "main").send("enter", self.id);
    },
    rename: (self, name: string) => (self.state.name = name),
    sitDown(self, seat: { game: string; mark: Mark }): void {
      self.join(self.spot(game, seat.game), seat.mark);
    },
    place(self, cell: number): View {
      const table = self.memberOf(game) ?? refuse("you are not in a game");
      return table.call("place", { player: self.id, cell });
    },
    won: (self) => ++self.state.wins,
    profile: ({ state: { name, wins, mark }, currentSpot }) => ({ name, wins, mark, game: currentSpot?.id }),
  },
  client: { calls: { play: true, rename: playerName, place: z.number().int() }, graceMs: 10_000 },
  async onSessionEnd(self): Promise<void> {
    await self.spot(lobby, "main").send("withdraw", self.id);
    self.destroy();
  },
  onJoined(self, joined): void {
    if (joined.is(game)) self.state.mark = joined.reply.mark;
    // A second `play` on the way to this seat has put the player back in line.
    void self.spot(lobby, "main").send("withdraw", self.id);
  },
  onLeft(self) {
    self.state.mark = undefined;
    if (!self.state.hasAsked) self.destroy();
  },
});

/** Pairs players. As an Instance Spot, it starts on its first message. */
const lobby = defineSpot({
  type: "lobby",
  mode: "Instance",
  state: (): { waiting?: string } => ({}),
  handlers: {
    async enter(self, id: string): Promise<void> {
      const { waiting } = self.state;
      if (waiting === undefined || waiting === id) {
        self.state.waiting = id;
        return;
      }
      const [x, o] = [self.actor(player, waiting), self.actor(player, id)];
      const table = await self.create(game);
      await table.reserve([x, o]);
      self.state.waiting = undefined;
      void x.send("sitDown", { game: table.id, mark: "X" });
      void o.send("sitDown", { game: table.id, mark: "O" });
    },
    withdraw(self, id: string): void {
      if (self.state.waiting === id) self.state.waiting = undefined;
    },
  },
});

export const game = defineSpot({
  type: "game",
  members: [player],
  maxMembers: 2,
  // Its quick `show` timer would make it real-time, and a crash could then take back a move that the players have seen.
  durability: "confirmed",
  state: (): Table => ({ board: new Board(), seats: {} }),
  policy: preserveStateWith({
    capture: (table: Table) => ({ ...table, board: table.board.toString() }),
    restore: (saved) => ({ ...saved, board: new Board(saved.board) }),
  }),
  onStart(self) {
    self.timers.set("close", { afterMs: moveMs });
  },
  onJoin(self, candidate, mark: Mark) {
    if ((self.state.seats[mark] ?? candidate.id) !== candidate.id) refuse(`${mark} is taken`);
    self.state.seats[mark] = candidate.id;
    return { mark };
  },
  onJoined(self) {
    if (self.members.size < 2) return;
    self.timers.clear("close");
    self.timers.set("forfeit", { afterMs: moveMs });
    self.timers.set("show", { everyMs: sceneMs });
  },
  onLeave(self, member) {
    const isPlaying = self.timers.remainingMs("forfeit") !== undefined;
    if (isPlaying) finish(self, self.state.seats.X === member.id ? "O" : "X");
  },
  handlers: {
    place(self, move: { player: string; cell: number }): View {
      const { board, seats, result } = self.state;
      if (result !== undefined) refuse("the game is over");
      if (self.members.size < 2 || seats[board.next] !== move.player) refuse("it is not your turn");
      if (!board.isFree(move.cell)) refuse("that cell is not free");
      board.place(move.cell);
      self.timers.set("forfeit", { afterMs: moveMs });
      if (board.result !== undefined) finish(self, board.result);
      return view(self.state);
    },
    view: (self) => view(self.state),
  },
  timers: {
    forfeit: (self) => finish(self, self.state.board.next === "X" ? "O" : "X"),
    show: (self): void => show(self),
    close: (self) => self.destroy(),
  },
});

type GameSelf = SpotSelf<Table, undefined, { forfeit: undefined; close: undefined }, typeof player>;

function finish(self: GameSelf, result: Mark | "draw"): void {
  self.state.result = result;
  if (result !== "draw") self.members.get(self.state.seats[result] ?? "")?.call("won");
  self.timers.clear("forfeit");
  self.timers.set("close", { afterMs: closeMs });
}

function show(self: GameSelf): void {
  const nameOf = (mark: Mark): string | undefined => self.members.get(self.state.seats[mark] ?? "")?.state.name;
  self.broadcast(events.scene, {
    ...view(self.state),
    id: self.id,
    host: self.hostId,
    names: { X: nameOf("X"), O: nameOf("O") },
    clock: (self.timers.remainingMs("forfeit") ?? 0) / moveMs,
  });
}

function view({ board, seats, result }: Table): View {
  return { board: board.toString(), next: board.next, seats, result };
}

export const ticTacToe = { actors: [player], spots: [lobby, game], events, authenticate: admitAs("player") };
