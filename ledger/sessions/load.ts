import { type Clock, type Random, sleep } from "../../common/clock.ts";
import type { BoundActor, ClientSession, SessionError } from "../../sdk/client/index.ts";
import type { ReportViolation, Violation } from "../check/evidence.ts";
import { Account } from "./account.ts";
import type { sessionTypes } from "./objects.ts";

type LedgerSession = ClientSession<typeof sessionTypes>;

export interface SessionWorkload {
  readonly rooms: number;
  readonly playersPerRoom: number;
  readonly tickMs: number;
  /** The mean time between a player's steps. */
  readonly thinkMs: number;
  /** The chance that a step is followed by a join to another room. */
  readonly hopChance: number;
  /** How long the end waits for what is still on its way. */
  readonly patienceMs: number;
}

export const defaultSessionWorkload: SessionWorkload = {
  rooms: 8,
  playersPerRoom: 8,
  tickMs: 200,
  thinkMs: 1_000,
  hopChance: 0.02,
  patienceMs: 60_000,
};

export interface SessionLoadOptions extends Partial<SessionWorkload> {
  readonly connect: (id: string) => Promise<LedgerSession>;
  readonly clock: Clock;
  readonly random: Random;
}

export interface SessionProgress {
  /** Requests that were answered, and ticks that came. */
  replies: number;
  ticks: number;
  joins: number;
  crossHostJoins: number;
  /** Sockets that closed under a session. */
  resumes: number;
  /** Sessions that ended before the run did, by code. */
  readonly ended: Record<string, number>;
  /** A request that is still unanswered counts too. */
  longestRequestMs: number;
  /** Calls that failed, by code. */
  readonly failures: Record<string, number>;
  /** Calls that failed, and steps made while a request was overdue. It stands still while everything works. */
  setbacks: number;
}

export interface SessionVerdict extends SessionProgress {
  /** What no fault excuses: a gap, a repeat or a change of order, in either direction. */
  readonly violations: readonly Violation[];
  /** What only a host's crash excuses: a failed call or join, or a room that never reported its last tick. */
  readonly losses: readonly Violation[];
  /** The fewest changes of host that any player's Actor noticed. */
  readonly fewestMoves: number;
}

const loginsAtOnce = 512;
const overdueMs = 2_000;

/** Clients that log in, join rooms, step and hop, and keep books on both directions of their sessions. */
export class SessionLoad {
  /** Resolves once every player has logged in and tried to join its room. */
  readonly ready: Promise<void>;
  /** The rooms' ids. An even one is SpotWide, and an odd one PerActor. */
  readonly rooms: readonly string[];
  readonly progress: SessionProgress = {
    replies: 0,
    ticks: 0,
    joins: 0,
    crossHostJoins: 0,
    resumes: 0,
    ended: {},
    longestRequestMs: 0,
    failures: {},
    setbacks: 0,
  };
  readonly options: SessionLoadOptions & SessionWorkload;
  readonly violations: Violation[] = [];
  readonly losses: Violation[] = [];
  isReady: boolean = false;
  isStopping: boolean = false;
  readonly #plays: Promise<number>[] = [];

  constructor(options: SessionLoadOptions) {
    this.options = { ...defaultSessionWorkload, ...options };
    const { rooms, playersPerRoom, random } = this.options;
    const prefix = Math.floor(random() * 2 ** 40).toString(36);
    this.rooms = Array.from({ length: rooms }, (_, index) => `${prefix}-r${index}`);
    let next = 0;
    const logInSome = async (): Promise<void> => {
      for (let index = next++; index < rooms * playersPerRoom; index = next++) {
        await this.#logIn(`${prefix}-c${index}`, index % rooms);
      }
    };
    this.ready = Promise.all(Array.from({ length: loginsAtOnce }, logInSome)).then(() => void (this.isReady = true));
  }

  async stop(): Promise<SessionVerdict> {
    this.isStopping = true;
    await this.ready;
    const fewestMoves = Math.min(...(await Promise.all(this.#plays)));
    return { ...this.progress, violations: this.violations, losses: this.losses, fewestMoves };
  }

  noteEnd({ code }: SessionError): void {
    this.progress.ended[code] = (this.progress.ended[code] ?? 0) + 1;
  }

  async #logIn(id: string, room: number): Promise<void> {
    let player: Player;
    try {
      player = new Player(this, await this.options.connect(id), id);
    } catch (caught) {
      return this.noteEnd(caught as SessionError);
    }
    const joining = player.join(room);
    this.#plays.push(joining.then(() => player.play()));
    await joining;
  }
}

class Player {
  readonly #load: SessionLoad;
  readonly #session: LedgerSession;
  readonly #me: BoundActor<(typeof sessionTypes.actors)[number]>;
  readonly #account: Account;
  readonly #lose: ReportViolation;
  /** The room of its latest join. */
  #room = "";
  #isJoining = false;
  /** When each unanswered step was sent. */
  readonly #sentAt: number[] = [];

  constructor(load: SessionLoad, session: LedgerSession, object: string) {
    const { progress, violations, losses } = load;
    const account = new Account((kind, detail) => violations.push({ kind, object, detail }));
    this.#load = load;
    this.#session = session;
    this.#me = session.actor("ledger-client");
    this.#account = account;
    this.#lose = (kind, detail) => losses.push({ kind, object, detail });
    session.on("stepped", (number) => account.onStepped(number));
    session.on("seated", (mark) => account.onSeated(mark));
    session.on("unseated", (mark) => account.onUnseated(mark));
    session.on("frame", (mark) => account.onFrame(mark));
    session.on("tick", (mark) => {
      progress.ticks++;
      account.onTick(mark);
    });
    session.on("joined", ({ hasJoined, hasCrossed }) => {
      this.#isJoining = false;
      if (!hasJoined) return this.#lose("membership", `it could not join ${this.#room}`);
      progress.joins++;
      if (hasCrossed) progress.crossHostJoins++;
      account.expect(this.#room);
    });
    session.onError((error) => this.#fail(error));
    session.onStatus((status) => status === "resuming" && progress.resumes++);
    void session.closed.then((error) => error.code !== "Closed" && load.noteEnd(error));
  }

  async join(index: number): Promise<void> {
    const room = this.#load.rooms[index]!;
    if (this.#isJoining || !this.#account.isDoneWith(room)) return;
    this.#isJoining = true;
    this.#room = room;
    try {
      await this.#me.request("enter", { room, isShared: index % 2 === 0, tickMs: this.#load.options.tickMs });
      await this.#until(() => !this.#isJoining);
    } catch (caught) {
      this.#isJoining = false;
      this.#fail(caught as SessionError, `it could not enter ${room}: `);
    }
  }

  /** Steps until the load stops, and then closes its books. Resolves with how often its Actor moved. */
  async play(): Promise<number> {
    const { clock, random, thinkMs, hopChance, rooms } = this.#load.options;
    while (!this.#load.isStopping && this.#session.status !== "closed") {
      this.#step(random() < 0.5);
      if (this.#load.isReady && random() < hopChance) void this.join(Math.floor(random() * rooms));
      await sleep(clock, 2 * thinkMs * random());
    }
    await this.#until(() => !this.#isJoining);
    this.#me.send("leave");
    await this.#until(() => this.#account.isSquare);
    try {
      const books = await this.#me.request("audit");
      this.#account.close(books, this.#session.connections > 1);
      this.#account.closeVisits(this.#lose);
      return books.moves;
    } catch {
      // The session has ended, and is counted as such.
      return Infinity;
    } finally {
      this.#session.close();
    }
  }

  #step(wantsReply: boolean): void {
    const { options, progress } = this.#load;
    const number = ++this.#account.steps;
    const timeOldest = (): void => {
      const waitedMs = options.clock.now() - (this.#sentAt[0] ?? Infinity);
      progress.longestRequestMs = Math.max(progress.longestRequestMs, waitedMs);
      if (waitedMs > overdueMs) progress.setbacks++;
    };
    timeOldest();
    if (!wantsReply) return void this.#me.send("step", number);
    this.#sentAt.push(options.clock.now());
    this.#me.request("step", number).then(
      (reply) => {
        progress.replies++;
        timeOldest();
        this.#sentAt.shift();
        this.#account.onReply(number, reply);
      },
      (error: SessionError) => {
        this.#sentAt.shift();
        if (this.#session.status !== "closed") this.#fail(error);
      },
    );
  }

  #fail({ code, message }: SessionError, context: string = ""): void {
    const { progress } = this.#load;
    progress.failures[code] = (progress.failures[code] ?? 0) + 1;
    progress.setbacks++;
    this.#lose("failed", context + message);
  }

  async #until(holds: () => boolean): Promise<void> {
    const { clock, patienceMs } = this.#load.options;
    const deadline = clock.now() + patienceMs;
    for (let waitMs = 20; !holds() && this.#session.status !== "closed" && clock.now() < deadline; waitMs *= 1.3) {
      await sleep(clock, waitMs);
    }
  }
}
