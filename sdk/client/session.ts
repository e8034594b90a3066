import type { Cancel } from "../../common/clock.ts";
import type { GatewayFrame } from "../../proto/handover/client/v1/client.ts";
import type { Address } from "../api/calls.ts";
import { type ClientEnvironment, GatewayConnection } from "./gateway-connection.ts";
import { CallBuffer } from "./call-buffer.ts";
import { type Caller, type CallerHost, callerOf } from "./caller.ts";
import { backlogTopic, errorTopic, Listeners, rewindTopic, statusTopic } from "./listeners.ts";
import { type JoinOptions, Matchmaker } from "./matchmaking.ts";
import { type SavedSession, savedStream, Shelf } from "./reload.ts";
import { Rooms } from "./rooms.ts";
import { newStream, type ClientStream } from "./stream.ts";
import { type ClientSession, type Game, SessionError, type SessionOptions, type SessionStatus } from "./types.ts";

// A host saves the frames that have no acknowledgement with each change, so one goes after whichever comes first.
const ackAfterMs = 1_000;
const ackAfterFrames = 16;
const ackAfterBytes = 32 * 2 ** 10;
/** How long the end of a session waits for the last pushes of its Actor's rooms. */
const lastPushesMs = 3_000;

/** Logs in, over whatever `environment` dials. */
export async function openSession<Of extends Game = Game>(
  options: SessionOptions,
  environment: ClientEnvironment,
): Promise<ClientSession<Of>> {
  // The session is untyped inside. The game's definitions give it its types.
  return new Promise((resolve, reject) => {
    const session: Session = new Session(options, environment, () => resolve(session as unknown as ClientSession<Of>));
    void session.closed.then(reject);
  });
}

class Session extends Listeners {
  status: SessionStatus = "connected";
  readonly actors: Address[] = [];
  resumed: boolean = false;
  readonly closed: Promise<SessionError>;

  readonly #options: SessionOptions;
  readonly #clock: ClientEnvironment["clock"];
  readonly #connection: GatewayConnection;
  readonly #calls: CallBuffer;
  readonly #callerHost: CallerHost;
  readonly #rooms: Rooms;
  readonly #matchmaker: Matchmaker;
  readonly #onWelcome: () => void;
  readonly #streams = new Map<number, ClientStream>();
  readonly #shelf: Shelf | undefined;
  /** `connect` has resolved. */
  #isOpen = false;
  /** The attempts of the pages that had the session before this one. */
  #earlierAttempts = 0;
  /** After a reload, frames wait here until the session is known to be alive and the app has added its listeners. */
  #held: GatewayFrame[] | undefined;
  readonly #stopWatchingPage: Cancel | undefined;
  #lastStream = 0;
  #cancelAck: Cancel | undefined;
  #unacknowledgedBytes = 0;
  #unacknowledgedFrames = 0;
  /** An Actor's stream has ended the session, and the streams of its rooms have yet to end. */
  #parting: { readonly actor: Address; readonly error: SessionError; readonly cancel: Cancel } | undefined;
  #ending: SessionError | undefined;
  #resolveClosed!: (error: SessionError) => void;

  constructor(options: SessionOptions, environment: ClientEnvironment, onWelcome: () => void) {
    super();
    this.#options = options;
    this.#clock = environment.clock;
    this.#onWelcome = onWelcome;
    this.closed = new Promise((resolve) => (this.#resolveClosed = resolve));
    this.#connection = new GatewayConnection(
      environment,
      {
        dialled: () => {
          if (this.actors.length === 0) this.#connection.send(login);
          for (const stream of this.#streams.values()) this.#attach(stream);
        },
        received: (frame) => this.#receive(frame),
        read: (bytes) => {
          if (this.#isRestoring && this.#isAttached) this.#finishRestoring();
          const isDue = (this.#unacknowledgedBytes += bytes) >= ackAfterBytes;
          if (isDue || this.#unacknowledgedFrames >= ackAfterFrames) this.#acknowledge();
        },
        dropped: () => this.#drop(),
        ended: (error) => this.#end(error),
      },
      options.connectMs ?? 10_000,
    );
    let hasWarned = false;
    this.#calls = new CallBuffer(this.#connection, this.#clock, (calls) => {
      if (this.tell(backlogTopic, calls) || hasWarned) return;
      console.warn(`${calls} calls are waiting to be sent: use sendLatest for input`);
      hasWarned = true;
    });
    this.#callerHost = { calls: this.#calls, now: () => this.#clock.now(), report: (error) => this.#report(error) };
    this.#rooms = new Rooms(this.#callerHost);
    this.#matchmaker = new Matchmaker(this, this.#clock);
    const login = this.#calls.checked('[0,0,"login"', options.credentials, "credentials");
    const { signal } = options;
    const close = (): void => this.close();
    if (signal?.aborted) {
      close();
      return;
    }
    const page = options.resumeAfterReload ? environment.page : undefined;
    this.#shelf = page && new Shelf(page, JSON.stringify(login));
    const saved = this.#shelf?.take();
    if (saved) this.#restore(saved);
    this.#connection.dial();
    this.#stopWatchingPage = this.#shelf?.watch(
      () => {
        // What is stored stays true only if the session says and hears nothing more.
        this.#connection.stop();
        this.#save();
        this.#drop();
      },
      (isTaken) =>
        isTaken ? this.#end(new SessionError("Replaced", "another page has the session")) : this.#connection.dial(),
    );
    signal?.addEventListener("abort", close);
    void this.closed.then(() => signal?.removeEventListener("abort", close));
  }

  get connections(): number {
    return this.#connection.attempt;
  }

  get unanswered(): number {
    return [...this.#streams.values()].reduce((sum, { requests }) => sum + requests.size, this.#matchmaker.waiting);
  }

  get waitingMs(): number {
    const now = this.#clock.now();
    const oldest = Array.from(this.#streams.values(), ({ requests }) => requests.values().next().value?.madeAt ?? now);
    return now - Math.min(now, ...oldest);
  }

  actor(type: string, id?: string): Caller {
    const [stream, another] = [...this.#streams.values()].filter(
      ({ actor, isRoom }) => !isRoom && actor.type === type && (id ?? actor.id) === actor.id,
    );
    if (stream === undefined || another !== undefined) {
      const what = JSON.stringify(id === undefined ? type : `${type}/${id}`);
      throw new SessionError("NotFound", `this session has ${stream ? "more than one" : "no"} Actor ${what}`);
    }
    return { ...stream.actor, ...callerOf(this.#callerHost, stream) };
  }

  room(type: string, id?: string, actor?: Address): Promise<object> {
    return this.#rooms.first(type, id, actor);
  }

  onRoom(type: string, onRoom: (room: object) => void): () => void {
    return this.#rooms.follow({ type, onRoom });
  }

  joinOrCreate(type: string, options?: JoinOptions): Promise<object> {
    return this.#matchmaker.join("match", type, options);
  }

  join(type: string, id: string, options?: JoinOptions): Promise<object> {
    return this.#matchmaker.join("join", type, { ...options, id });
  }

  create(type: string, options?: JoinOptions): Promise<object> {
    return this.#matchmaker.join("create", type, options);
  }

  leave(options?: JoinOptions): Promise<unknown> {
    return this.#matchmaker.request("$leave", undefined, options?.actor);
  }

  watchRooms(type: string, query?: object): Promise<object> {
    return this.#matchmaker.watch(type, query);
  }

  close(): void {
    this.#end(new SessionError("Closed", "the session has been closed"));
  }

  get #isAttached(): boolean {
    return [...this.#streams.values()].every(({ isAttached }) => isAttached);
  }

  get #isRestoring(): boolean {
    return this.#held !== undefined && !this.#isOpen;
  }

  #receive(frame: GatewayFrame): void {
    if (frame[2] === "welcome") return this.#welcome(frame[3]);
    // A background tab's timers may be a minute late, and its messages are not.
    if (frame[2] === "ping") return this.#acknowledge();
    const stream = this.#streams.get(frame[0]);
    if (stream === undefined || this.#ending) return;
    if (this.#held && frame[2] !== "attached") return void this.#held.push(frame);
    if (frame[1] > 0 || frame[2] === "view") {
      stream.received = frame[1] || stream.received;
      this.#unacknowledgedFrames++;
      this.#cancelAck ??= this.#clock.after(ackAfterMs, () => this.#acknowledge());
    }
    switch (frame[2]) {
      case "push":
        return void this.tell(frame[3], frame[4], stream.actor);
      case "view": {
        stream.views++;
        const error = frame[3] instanceof Uint8Array && this.#rooms.receive(stream, frame[3]);
        return error ? this.#end(error) : undefined;
      }
      case "reply":
        stream.requests.get(frame[3])?.resolve(frame[4]);
        return void stream.requests.delete(frame[3]);
      case "fail": {
        const error = new SessionError(frame[4], frame[5]);
        stream.requests.get(frame[3])?.reject(error);
        const isNews = !stream.requests.delete(frame[3]) && frame[3] > stream.heardOf;
        stream.heardOf = Math.max(stream.heardOf, frame[3]);
        return isNews ? this.#report(error) : undefined;
      }
      case "accepted":
        return this.#calls.accept(stream, frame[3]);
      case "attached":
        stream.isAttached = true;
        this.#calls.accept(stream, frame[3]);
        if (!this.#isOpen || !this.#isAttached) return;
        this.#connection.succeeded();
        return this.#setStatus("connected");
      case "room":
        // A real-time Actor that has gone back names its room again.
        if ([...this.#streams.values()].some(({ token }) => token === frame[3])) return;
        return this.#attach(this.#addStream(frame[3], stream.actor, true));
      case "rewound":
        return void this.tell(rewindTopic, stream.actor);
      case "end":
        if (frame[5] === "rewound" && this.tell(rewindTopic, stream.actor)) return;
        if (frame[3] === "Left") {
          this.#streams.delete(stream.id);
          this.#connection.send([stream.id, 0, "leave"]);
          this.#calls.end(stream, this.#rooms.leave(stream));
        } else {
          const error = new SessionError(frame[3], frame[4]);
          if (frame[3] === "Replaced" || frame[3] === "SessionLost") return this.#end(error);
          const end = (): void => this.#end(error);
          this.#parting ??= { actor: stream.actor, error, cancel: this.#clock.after(lastPushesMs, end) };
        }
        return this.#endAfterRooms();
      default: // A void frame, or one from a gateway that is a release ahead.
        return;
    }
  }

  #welcome(actors: readonly (Address & { token: string })[]): void {
    for (const { type, id, token } of actors) {
      const actor = { type, id };
      this.actors.push(actor);
      this.#attach(this.#addStream(token, actor, false));
    }
    this.#open();
  }

  #open(): void {
    this.#isOpen = true;
    this.#connection.succeeded();
    this.#connection.patienceMs = this.#options.resumeMs ?? 60_000;
    this.#onWelcome();
  }

  #addStream(token: string, actor: Address, isRoom: boolean): ClientStream {
    const stream = newStream(++this.#lastStream, token, actor, isRoom);
    this.#streams.set(stream.id, stream);
    return stream;
  }

  #drop(): void {
    this.#calls.rewind(this.#streams.values());
    this.#held &&= [];
    if (this.#isOpen) this.#setStatus("resuming");
  }

  #save(): void {
    if (this.actors.length === 0 || this.#parting) return;
    const streams = [...this.#streams.values()].map((stream) => savedStream(stream, this.actors));
    this.#shelf!.put([this.#earlierAttempts + this.#connection.attempt, this.actors, streams]);
  }

  #restore([attempts, actors, streams]: SavedSession): void {
    this.#earlierAttempts = attempts;
    this.#held = [];
    this.actors.push(...actors);
    for (const [token, actor, isRoom, received, accepted, heardOf] of streams) {
      const stream = Object.assign(this.#addStream(token, actors[actor]!, isRoom), { received, accepted, heardOf });
      // A call can have run although `attached` does not name it, so each number that was sent is used up.
      for (let call = accepted; call < heardOf; call++) this.#calls.add(stream, "send", "$skip", undefined);
    }
  }

  #finishRestoring(): void {
    if (this.#held!.some((frame) => frame[2] === "end" && frame[3] !== "Left")) return this.#logInAfresh();
    this.resumed = true;
    this.#open();
    this.#clock.after(1, () => {
      const held = this.#held!;
      this.#held = undefined;
      for (const frame of held) this.#receive(frame);
    });
  }

  #logInAfresh(): void {
    this.#leave();
    this.#streams.clear();
    this.actors.length = 0;
    this.#held = undefined;
    this.#connection.dial();
  }

  #leave(): void {
    this.#calls.rewind(this.#streams.values());
    for (const stream of this.#streams.values()) {
      this.#connection.send([stream.id, 0, "leave"]);
      this.#calls.end(stream, this.#ending);
    }
    this.#connection.hangUp();
  }

  #attach(stream: ClientStream): void {
    stream.acknowledged = stream.received;
    stream.views = 0;
    this.#connection.send([
      stream.id,
      stream.received,
      "attach",
      stream.token,
      // If two pages have the same stored session, the second must not win it by trying more often.
      this.#earlierAttempts + (this.#isRestoring ? 1 : this.#connection.attempt),
      stream.accepted,
    ]);
  }

  #acknowledge(): void {
    this.#cancelAck?.();
    this.#cancelAck = undefined;
    this.#unacknowledgedBytes = this.#unacknowledgedFrames = 0;
    for (const stream of this.#streams.values()) {
      const { id, received, views } = stream;
      if (stream.acknowledged === received + views) continue;
      stream.acknowledged = received + views;
      this.#connection.send(views > 0 ? [id, received, "ack", views] : [id, received, "ack"]);
    }
  }

  /** A room's stream can lag behind its Actor's, and after a resume it does. */
  #endAfterRooms(): void {
    const parting = this.#parting;
    if (parting && ![...this.#streams.values()].some(({ actor, isRoom }) => isRoom && actor === parting.actor)) {
      this.#end(parting.error);
    }
  }

  #end(cause: SessionError): void {
    if (this.#ending !== undefined) return;
    if (this.#isRestoring) {
      if (cause.code !== "Closed" && cause.code !== "Unreachable") return this.#logInAfresh();
      // The app never had the session, so it stays for the next `connect`.
      this.#connection.hangUp();
      this.#save();
    } else this.#shelf?.take();
    const error = (this.#ending = this.#parting?.error ?? cause);
    this.#parting?.cancel();
    this.#stopWatchingPage?.();
    this.#leave();
    this.#rooms.end(error);
    this.#connection.stop();
    this.#cancelAck?.();
    this.#resolveClosed(error);
    this.#setStatus("closed");
  }

  #setStatus(status: SessionStatus): void {
    if (this.status === status) return;
    this.status = status;
    this.tell(statusTopic, status);
  }

  #report(error: SessionError): void {
    if (!this.tell(errorTopic, error)) console.warn(error);
  }
}
