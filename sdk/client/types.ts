import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { CallCode, CloseCode, EndCode } from "../../proto/handover/client/v1/client.ts";
import type { Address, Given, HandlerName, ResultOf } from "../api/calls.ts";
import type { AnyActor, AnySpot, Definition, DoorsOf, GatesOf, ViewOf } from "../api/definition.ts";
import type { ListedRoom, MatchOptions, Option, OptionsParameter, RoomQuery } from "../api/matchmaking.ts";
import type { ClientEvent } from "../api/sessions.ts";
import type { LiveView } from "./room-types.ts";

export type SessionCode =
  | Exclude<CloseCode | EndCode, "Elsewhere" | "Unavailable" | "Silent">
  | CallCode
  | "Closed"
  | "Unreachable"
  | "NotSerializable";

/** Why a call failed or a session ended. Branch on `code`. The message may hold a player's text, so show it as text. */
export class SessionError extends Error {
  override readonly name = "SessionError";
  readonly code: SessionCode;

  constructor(code: SessionCode, message: string) {
    super(message);
    this.code = code;
  }
}

/** The type of what the server gives to `serve`. Import it with `import type`, so that no server code is bundled. */
export interface Game {
  readonly actors?: readonly AnyActor[];
  readonly spots?: readonly object[];
  readonly events?: Readonly<Record<string, ClientEvent>>;
}

type ActorsOf<Of extends Game> = NonNullable<Of["actors"]>[number];
type ActorNamed<Of extends Game, Type> = string extends ActorsOf<Of>["type"]
  ? AnyActor
  : Extract<ActorsOf<Of>, { readonly type: Type }>;
export type SpotsOf<Of extends Game> = object extends NonNullable<Of["spots"]>[number]
  ? AnySpot
  : Extract<NonNullable<Of["spots"]>[number], AnySpot>;
export type SpotNamed<Of extends Game, Type> = string extends SpotsOf<Of>["type"]
  ? AnySpot
  : Extract<SpotsOf<Of>, { readonly type: Type }>;
type EventsOf<Of extends Game> = NonNullable<Of["events"]>;
type ValueOf<Event> = Event extends ClientEvent<infer Value> ? Value : never;
type OpenName<Of extends Definition> = keyof GatesOf<Of> & HandlerName<Of>;
type InputOf<Gate> = Gate extends StandardSchemaV1<infer Input, unknown> ? [input: Input] : [];

/** The calls that are open to a client. They run once each and in order, through any move or resume. */
export interface Calls<Gates, Results extends Record<keyof Gates, unknown>> {
  /**
   * Returns the call's number, or 0 if the call was not made. A failure goes to the session's `onError`. After the
   * session has ended it does nothing.
   */
  send<Name extends keyof Gates>(handler: Name, ...input: Given<InputOf<Gates[Name]>>): number;
  /**
   * A send for input of which only the newest matters. It replaces the last one to this handler, if that is still
   * waiting to be sent and no ordinary call has followed it. So it can be called at any rate.
   */
  sendLatest<Name extends keyof Gates>(handler: Name, ...input: Given<InputOf<Gates[Name]>>): number;
  /** A request has no deadline: it gets its reply, or fails when the session ends. */
  request<Name extends keyof Gates>(handler: Name, ...input: Given<InputOf<Gates[Name]>>): Promise<Results[Name]>;
}

type CallsOf<Of extends Definition> = Calls<
  Pick<GatesOf<Of>, OpenName<Of>>,
  { [Name in OpenName<Of>]: Awaited<ResultOf<Of, Name>> }
>;

/** An Actor that the session is bound to. */
export interface BoundActor<Of extends AnyActor = AnyActor> extends Address, CallsOf<Of> {}

/** One stay in a room that has a view or is open to clients. */
export interface Room<Of extends AnySpot = AnySpot> extends Address, CallsOf<Of>, LiveView<ViewOf<Of>> {
  /** Resolves when the stay is over: with Left, or with what ended the session. */
  readonly left: Promise<SessionError>;
}

/** A live list of rooms. */
export interface RoomList<Of extends AnySpot = AnySpot> {
  /** Each change gives a new array. */
  readonly rooms: readonly ListedRoom<Of>[];
  /** Returns how to stop listening. */
  onUpdate(listener: (rooms: readonly ListedRoom<Of>[]) => void): () => void;
  close(): void;
}

/** `actor` is the type of the Actor that joins. It is the session's first unless given. */
type Joining<Options> = OptionsParameter<Options & { readonly actor?: string }>;
type RequestFor<Of extends AnySpot> = Option<"request", DoorsOf<Of>["request"]>;

export type SessionStatus = "connected" | "resuming" | "closed";

export interface SessionOptions {
  /** Any JSON and bytes, for the server's `authenticate`. */
  readonly credentials?: unknown;
  /** Aborting it closes the session. A `connect` that is still under way fails as Closed, and replaces no other login. */
  readonly signal?: AbortSignal;
  /**
   * Keeps the session in `sessionStorage` while the page reloads, so that the next `connect` with the same URL and
   * credentials goes on with it. If that cannot be done, it logs in. `resumed` says which happened.
   */
  readonly resumeAfterReload?: boolean;
  /** How long `connect` may take. 10 s unless given. */
  readonly connectMs?: number;
  /** How long a resume is tried, not counting time asleep. 60 s unless given. */
  readonly resumeMs?: number;
}

/** Each `on` method returns how to stop listening. Add listeners as soon as `connect` resolves, and none misses a push. */
export interface ClientSession<Of extends Game = Game> {
  readonly status: SessionStatus;
  readonly actors: readonly Address[];
  /** The session is the one from before a reload, so `onConnect` has not run again. */
  readonly resumed: boolean;
  /** How many sockets the session has opened or tried to open. */
  readonly connections: number;
  /** The requests that have no reply yet. */
  readonly unanswered: number;
  /** How long the oldest of them has waited, or 0. Replies wait while the server's store is away. */
  readonly waitingMs: number;
  /** Resolves with the reason when the session has ended, which is Closed after `close`. */
  readonly closed: Promise<SessionError>;
  /**
   * `id` is needed only if the session has several Actors of the type. Throws NotFound for an Actor that it does not
   * have.
   */
  actor<Type extends ActorsOf<Of>["type"]>(type: Type, id?: string): BoundActor<ActorNamed<Of, Type>>;
  /** Resolves once an Actor of the session is in such a room and its view has come, which may be at once. */
  room<Type extends SpotsOf<Of>["type"]>(type: Type, id?: string): Promise<Room<SpotNamed<Of, Type>>>;
  /** Runs for each stay in such a room, also for one that has begun already. */
  onRoom<Type extends SpotsOf<Of>["type"]>(
    type: Type,
    listener: (room: Room<SpotNamed<Of, Type>>) => unknown,
  ): () => void;
  /** Joins the first room with a free seat that meets the filter, or else a new one. It stays in a room that meets it. */
  joinOrCreate<Type extends SpotsOf<Of>["type"]>(
    type: Type,
    ...options: Joining<
      MatchOptions<SpotNamed<Of, Type>, DoorsOf<SpotNamed<Of, Type>>["args"], DoorsOf<SpotNamed<Of, Type>>["request"]>
    >
  ): Promise<Room<SpotNamed<Of, Type>>>;
  join<Type extends SpotsOf<Of>["type"]>(
    type: Type,
    id: string,
    ...options: Joining<RequestFor<SpotNamed<Of, Type>>>
  ): Promise<Room<SpotNamed<Of, Type>>>;
  /** Makes a room and joins it. */
  create<Type extends SpotsOf<Of>["type"]>(
    type: Type,
    ...options: Joining<RequestFor<SpotNamed<Of, Type>> & Option<"args", DoorsOf<SpotNamed<Of, Type>>["args"]>>
  ): Promise<Room<SpotNamed<Of, Type>>>;
  /** Resolves once the Actor is in no room. */
  leave(options?: { readonly actor?: string }): Promise<void>;
  /** Resolves once the first list has come. */
  watchRooms<Type extends SpotsOf<Of>["type"]>(
    type: Type,
    query?: RoomQuery<SpotNamed<Of, Type>>,
  ): Promise<RoomList<SpotNamed<Of, Type>>>;
  on<Name extends keyof EventsOf<Of> & string>(
    event: Name,
    listener: (value: ValueOf<EventsOf<Of>[Name]>, to: Address) => void,
  ): () => void;
  onStatus(listener: (status: SessionStatus) => void): () => void;
  /** Takes the failures of sends. Without a listener they go to the console. */
  onError(listener: (error: SessionError) => void): () => void;
  /**
   * A real-time room has gone back by up to a second after a crash, so drop what its last pushes said. `to` is the Actor
   * in that room. Without a listener, a session whose ordinary pushes are undone ends as SessionLost.
   */
  onRewind(listener: (to: Address) => void): () => void;
  /**
   * Calls are made faster than they can be sent or run. While that lasts, the listener hears each second how many are
   * waiting, and then 0. Without a listener a warning goes to the console.
   */
  onBacklog(listener: (calls: number) => void): () => void;
  /** Logs out. Calls that have been sent still run. */
  close(): void;
}
