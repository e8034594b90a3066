import type { HandoverError } from "../../common/error.ts";
import type { Address, Directory, Given, HandlerName, PayloadOf, Ref, ResultOf, SpotRef } from "./calls.ts";
import type { AnyActor, AnySpot, AnyUserSpot, ArgsOf, Definition, JoinOf, SpotMode, StateOf } from "./definition.ts";
import type { MatchOptions, OptionsParameter } from "./matchmaking.ts";
import type { ClientEvent, Pusher, Session } from "./sessions.ts";
import type { Timers } from "./timers.ts";

export interface Recovery {
  /** Undefined if the object died before its first checkpoint, and so has begun again from `state()`. */
  readonly checkpointAgeMs: number | undefined;
  /** The message whose turn was cut short after some of it had been confirmed. That turn does not run again. */
  readonly interrupted?: { readonly handler: string; readonly messageId: string };
}

export interface Undelivered {
  readonly to: Address;
  readonly handler: string;
  readonly payload: unknown;
  readonly error: HandoverError;
}

/** How background work ended. */
export type Outcome<Value> =
  { readonly ok: true; readonly value: Value } | { readonly ok: false; readonly error: string };

type Awaiting<Of extends Definition, Name extends HandlerName<Of>> = Extract<PayloadOf<Of, Name>[0], { ok: true }>;

/**
 * An object during one turn. Once the turn has ended, everything but its address throws TurnEnded. A helper that sets
 * timers names them, as in `Self<State, Local, { expire: string }>`.
 */
export interface Self<State = unknown, Local = unknown, Payloads = object> extends Address, Directory {
  /** Changes when the id is destroyed and made again, and never on a move. */
  readonly generation: number;
  /** Rises with every change of owner. Use it to fence writes to your own database. */
  readonly epoch: number;
  readonly hostId: string;
  /** Names this turn's message. A send or a client's call that runs again after a crash has the same id. */
  readonly messageId: string;
  state: State;
  /** Built by the definition's `local` when first read on a host. It is never saved or moved. */
  readonly local: Local;
  readonly timers: Timers<Payloads>;
  /** The latest recovery from a crash, if this generation has had one. */
  readonly recovered: Recovery | undefined;
  /** Like `Date.now()`, but the test kit's clock drives it. */
  now(): number;
  /** Resolves once the store holds the state as it is now. */
  save(): Promise<void>;
  /** Destroys this object after the messages that it has already accepted. */
  destroy(): void;
  /**
   * Runs `work` outside the turn, and calls `handler` with its outcome on whichever host the object then is. If none
   * comes within `timeoutMs` (30 s), as when this host crashes, the handler gets a failure. `type` is the object's
   * own definition.
   */
  background<Of extends Definition, Name extends HandlerName<Of>>(
    type: Of,
    handler: Name,
    work: () => Promise<Awaiting<Of, Name> extends { readonly value: infer Value } ? Value : never>,
    options?: { readonly timeoutMs?: number },
  ): void;
}

/** An object that shares this turn's queue: a member of a SpotWide Spot, or that Spot. */
export interface Neighbour<Of extends Definition> {
  readonly state: Readonly<StateOf<Of>>;
  /** Runs the handler at once, within this turn. The payload and the result are copies, as in any call. */
  call<Name extends HandlerName<Of>>(handler: Name, ...rest: Given<PayloadOf<Of, Name>>): ResultOf<Of, Name>;
}

interface OrCreate {
  /** Creates the Spot if it is missing, outside this turn, and waits out one that is closing. */
  readonly orCreate: true;
}

export type JoinOptions<Args = unknown> = {
  /** 30 s unless given. */
  readonly timeoutMs?: number;
} & (
  | { readonly orCreate?: false }
  | (OrCreate & (undefined extends Args ? { readonly args?: Args } : { readonly args: Args }))
);

export interface ActorSelf<State = unknown, Local = unknown, Payloads = object>
  extends Self<State, Local, Payloads>, Pusher {
  /** Undefined unless a client is bound to this Actor. */
  readonly session: Session | undefined;
  /** The User Spot that this Actor is a member of, or undefined in the Entry Spot. */
  readonly currentSpot: Address | undefined;
  /** That Spot, if it is of this type. */
  memberOf<Of extends AnyUserSpot = AnyUserSpot>(
    type: Of | string,
  ): (SpotRef<Of> & (Of["mode"] extends "SpotWide" ? Neighbour<Of> : unknown)) | undefined;
  /**
   * Asks to join a Spot when this turn ends. It ends in `onJoined` or `onJoinFailed`. Behind a join that is under way
   * one more can wait, and a later one takes its place.
   */
  join<Of extends AnySpot>(
    spot: SpotRef<Of> & (Of["mode"] extends "Instance" ? never : unknown),
    ...rest: Given<[JoinOf<Of>["request"]], [options: JoinOptions<ArgsOf<Of>>]>
  ): void;
  /** Like `join`, for the first room with a free seat that meets the filter, or else for a new one. It is never the Actor's own. */
  joinOrCreate<Of extends AnyUserSpot = AnyUserSpot>(
    type: Of | string,
    ...options: NoInfer<
      OptionsParameter<MatchOptions<Of, ArgsOf<Of>, JoinOf<Of>["request"]> & { readonly timeoutMs?: number }>
    >
  ): void;
  /** Goes back to the Entry Spot when this turn ends. */
  leave(): void;
}

/** The address of a member, or of an Actor that asks to be one. */
export type MemberAddress<Of extends AnyActor> = Of extends AnyActor ? Address & { readonly type: Of["type"] } : never;

export type Member<Of extends AnyActor = AnyActor, Mode extends SpotMode = "SpotWide"> = Of extends AnyActor
  ? Ref<Of> &
      Pusher & { readonly type: Of["type"]; kick(reason?: string): void } & (Mode extends "SpotWide"
        ? Neighbour<Of>
        : unknown)
  : never;

/** In the order of joining. */
export interface Members<Each> extends Iterable<Each> {
  readonly size: number;
  /** Members and kept seats are counted against `maxMembers`. This is what is left. */
  readonly freeSeats: number;
  get(member: string | Address): Each | undefined;
}

export interface SpotSelf<
  State = unknown,
  Local = unknown,
  Payloads = object,
  Of extends AnyActor = AnyActor,
  Mode extends SpotMode = "SpotWide",
> extends Self<State, Local, Payloads> {
  readonly members: Members<Member<Of, Mode>>;
  /** In a handler that `client.calls` opens: the member whose client has called. It throws in any other turn. */
  readonly caller: Member<Of, Mode>;
  /** Pushes to the client of every member. The value is encoded once, and sent once to each gateway. */
  broadcast<Value>(
    event: ClientEvent<Value>,
    ...rest: Given<[NoInfer<Value>], [options: { readonly except?: string | Address }]>
  ): void;
  /** Set while a move waits for this Spot's safe point. */
  readonly relocation: { readonly remainingMs: number } | undefined;
  /** In a `selfTimed` Spot, `defer()` makes the end of this turn a safe point. `onRelocationReady` follows. */
  relocationReady(): { defer(): void };
}

/** The end of a join, as the Actor sees it. */
export interface Joined<Reply = unknown> {
  readonly spot: Address;
  /** What the Spot's `onJoin` returned. */
  readonly reply: Reply;
  /** Narrows `reply`. */
  is<Of extends AnySpot>(type: Of): this is Joined<JoinOf<Of>["reply"]>;
}

/** "lost" is a membership that ended while the Spot was down. */
export type LeaveReason = "left" | "kicked" | "destroyed" | "lost";

export interface Left {
  readonly spot: Address;
  /** "closed" is a Spot that is being destroyed. */
  readonly reason: "left" | "kicked" | "closed";
  /** The text that the Spot gave to `kick`. */
  readonly detail: string;
}

/** Only "destroyed" ends the object. After the others it lives on elsewhere, and this copy can make no calls. */
export type CloseReason = "destroyed" | "moved" | "parked" | "lost";
