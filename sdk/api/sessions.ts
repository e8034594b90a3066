import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { Address, Directory } from "./calls.ts";
import type { PayloadType } from "./timers.ts";

/** Something that objects push to clients. `defineEvents` makes them. */
export interface ClientEvent<Value = unknown> extends PayloadType<Value> {
  readonly name: string;
}

export type EventValue<Value> = undefined extends Value ? [value?: Value] : [value: Value];

/** What can reach one player's client. */
export interface Pusher {
  /** The client gets each push once and in order. For an Actor with no session, it does nothing. */
  push<Value>(event: ClientEvent<Value>, ...value: EventValue<NoInfer<Value>>): void;
}

export interface Session {
  /** False during the grace period, while pushes wait for the client to resume. */
  readonly connected: boolean;
  /** Ends the session after what has been pushed so far. The client gets the code Kicked with this text. */
  kick(reason?: string): void;
}

/** "expired" is the end of the grace period. "lost" is a crash, or a client that fell behind or broke the protocol. */
export type SessionEnd = "left" | "expired" | "kicked" | "replaced" | "lost";

/** A validator for a handler's input, or `true` for a handler that takes none. */
export type Gate = StandardSchemaV1 | true;

type GateOf<Handler> = Handler extends (self: never, ...rest: infer Rest) => unknown
  ? Rest extends readonly []
    ? true
    : StandardSchemaV1<unknown, Rest[0]>
  : never;

type GateNamed<Own, Name> = Name extends keyof Own ? GateOf<Own[Name]> : never;

/**
 * Makes it a type error to open a handler that does not exist, or to give it input that it does not take. The compiler
 * checks a definition once before it has inferred any handler, and that pass must let everything through.
 */
export type MatchingGates<Own, Open> = [keyof Own] extends [never]
  ? unknown
  : { readonly client?: { readonly calls?: { readonly [Name in keyof Open]: GateNamed<Own, Name> } } };

export interface SessionOptions<Self, Open> {
  /** Lets `authenticate` bind a client to Actors of this type. */
  readonly client?: {
    /** The handlers that the client may call. All others are closed to it. */
    readonly calls?: Open;
    /** How long a session waits for its client to resume. 30 s unless given. */
    readonly graceMs?: number;
    /** What a login does while another client is connected to the Actor. "replace" unless given. */
    readonly secondLogin?: "replace" | "refuse";
    /** The most that may wait for the client's acknowledgement before the session is lost. 4 MiB unless given. */
    readonly backlogBytes?: number;
  };
  /** A session has begun. `data` is what `authenticate` returned with it. */
  onConnect?(self: Self, data: unknown): unknown;
  /** The connection is gone, and the grace period has begun. A move never runs it. */
  readonly onDisconnect?: (self: Self) => unknown;
  readonly onReconnect?: (self: Self) => unknown;
  /** Runs once after each `onConnect`, unless the Actor is destroyed first. */
  readonly onSessionEnd?: (self: Self, reason: SessionEnd) => unknown;
}

export interface RoomAccess<Open, Doors> {
  readonly client?: Doors & {
    /** The handlers that the members' clients may call. `self.caller` is the member. */
    readonly calls?: Open;
  };
}

export interface LoginRequest {
  /** The IP address that connected to the gateway. Behind a proxy it is the proxy's. */
  readonly address: string;
  /** Those of the WebSocket's HTTP request, by their names in lower case. */
  readonly headers: Readonly<Record<string, string | undefined>>;
  readonly fleet: Directory;
}

export interface Admission {
  /** The Actors that this client may call and hear from. Each is started if it does not exist. */
  readonly actors: readonly Address[];
  /** For each Actor's `onConnect`. The client never sees it. */
  readonly data?: unknown;
}

/** Decides who a client is, or calls `refuse`. `credentials` is whatever JSON and bytes the client sent. */
export type Authenticate = (credentials: unknown, request: LoginRequest) => Admission | Promise<Admission>;
