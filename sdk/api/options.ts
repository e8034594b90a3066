import type { HandoverError } from "../../common/error.ts";
import type { Carriable, Registered } from "../codec/index.ts";
import type { Address } from "./calls.ts";
import type { AnyActor, Durability, SpotMode, StateOf } from "./definition.ts";
import type {
  ActorSelf,
  CloseReason,
  Joined,
  LeaveReason,
  Left,
  Member,
  MemberAddress,
  Recovery,
  Undelivered,
} from "./self.ts";
import type { PayloadType, Tick } from "./timers.ts";

type InstanceOf<Classes> = Classes extends { readonly prototype: infer Instance } ? Instance : never;

/** Makes state that the codec is sure to refuse a type error, under the policies that give it to the codec. */
export type CarriableState<State, Chosen, Classes extends Registered> = Chosen extends "preserve" | "pinned"
  ? { readonly state: () => Carriable<State, InstanceOf<Classes>> }
  : unknown;

export type Handlers<Self> = Record<string, (self: Self, payload: never) => unknown>;

export type TimerPayloads<Name extends string, Declared> = {
  [Each in Name]: Each extends keyof Declared ? Declared[Each] : undefined;
};

/** A hook's result is ignored, and a promise is awaited. */
type Hook<Self, Rest extends readonly unknown[] = []> = (self: Self, ...rest: Rest) => unknown;

/** What Actors and Spots have in common. */
export interface ObjectOptions<Self, Type, State, Local, Name extends string, Declared, Own, Args, Chosen, Classes> {
  readonly type: Type;
  readonly state: () => State;
  /** Builds what is never saved, such as a physics world. Put it before the handlers, so that they see its type. */
  readonly local?: (object: Address & { readonly state: NoInfer<State> }) => Local;
  /** Each takes `self` and one payload. */
  readonly handlers?: Own;
  readonly timers?: { readonly [Each in Name]: Hook<Self, [tick: Tick<TimerPayloads<Name, Declared>[Each]>]> };
  /** The payload's type for each timer that has one, as in `{ expire: payload<string>() }`. */
  readonly timerPayloads?: { readonly [Each in keyof Declared]: PayloadType<Declared[Each]> };

  /** "preserve" unless given. */
  readonly policy?: Chosen;
  /** Classes whose instances may be in the state and in payloads, as they are or through `defineClass`. */
  readonly classes?: readonly Classes[];
  /** 1 unless given. */
  readonly stateVersion?: number;
  readonly migrate?: {
    /** By the version that each reads. It takes what that version saved. */
    readonly from?: Readonly<Record<number, (saved: never) => NoInfer<State>>>;
    /** By the version that each writes, for a host that cannot read this one. Checkpoints hold these too. */
    readonly to?: Readonly<Record<number, (state: NoInfer<State>) => unknown>>;
  };
  /** Unless given, "real-time" while a timer of the unit repeats five times a second or more, and else "confirmed". */
  readonly durability?: Durability;
  /** The longest that a change of a "periodic" object waits for its checkpoint. 5 s unless given. */
  readonly checkpointMs?: number;
  /**
   * After this long with no turn, timer or session, the object is parked in the store until its next message. The default
   * is 5 minutes, and never for an object that has members, `local`, or the policy `recreate` or `pinned`.
   */
  readonly idleMs?: number;
  /** A turn that takes longer fails, and the object goes on with its queue. 60 s unless given. */
  readonly turnTimeoutMs?: number;
  /** The most objects of this type on one host. */
  readonly capacity?: number;

  /** Runs for `create` and `getOrCreate`, before `onStart`. It may `refuse`. */
  readonly onCreate?: (self: Self, args: Args) => unknown;
  /** Runs once in a generation, however it began. */
  readonly onStart?: Hook<Self>;
  /** Runs on the new host before any message, after a move or after a time in the store. */
  readonly onArrive?: Hook<Self, [arrival: { readonly cause: "moved" | "parked" }]>;
  /**
   * Runs once when the object comes from another app version, older or newer, after `onArrive` or `onRecover` and before
   * any message. `from` is "unknown" for an object that handover 0.1.0 last ran.
   */
  readonly onVersionChange?: Hook<Self, [change: { readonly from: string }]>;
  /** Runs before any message after a crash. What the object had not confirmed is lost. */
  readonly onRecover?: Hook<Self, [recovery: Recovery]>;
  /** A send of this object can never be delivered, as when its receiver does not exist. */
  readonly onUndelivered?: Hook<Self, [undelivered: Undelivered]>;
  /** Runs when the object leaves this host's memory. */
  readonly onClose?: Hook<Self, [reason: CloseReason]>;
}

export interface ActorHooks<Self> {
  readonly onJoined?: Hook<Self, [joined: Joined]>;
  /** The Actor is still where it was. */
  readonly onJoinFailed?: Hook<Self, [failed: { readonly spot: Address; readonly error: HandoverError }]>;
  /** The Actor is no longer in `left.spot`. When it went straight to another Spot, `onJoined` follows. */
  readonly onLeft?: Hook<Self, [left: Left]>;
}

export interface SpotOptions<Self, Mode extends SpotMode, Of extends AnyActor, Request, Reply> {
  /** "SpotWide" unless given. */
  readonly mode?: Mode;
  /** The Actor types that may join. Any, unless given. Give a function where the two modules import each other. */
  readonly members?: readonly Of[] | (() => readonly Of[]);
  /** A SpotWide Spot then moves only at the end of a turn that called `self.relocationReady().defer()`. */
  readonly selfTimed?: Mode extends "SpotWide" ? boolean : never;

  /** Approves a join, unless it calls `refuse` or returns false. It can still fail, so seat the member in `onJoined`. */
  readonly onJoin?: (self: Self, candidate: MemberAddress<Of>, request: Request) => Reply;
  /** `request` is undefined for a member that joined just before a crash. */
  readonly onJoined?: Hook<Self, [member: Member<Of, Mode>, request: NoInfer<Request> | undefined]>;
  readonly onLeave?: Hook<Self, [member: MemberAddress<Of>, reason: LeaveReason]>;
  /** A move has begun to wait for a safe point. A Spot that is at rest can defer here. */
  readonly onRelocationWaiting?: Hook<Self>;
  /** Runs after each safe point and before the next turn, on whichever host the Spot then is. */
  readonly onRelocationReady?: Hook<Self, [outcome: "continued" | "relocated"]>;
}

type SelfOf<Of extends AnyActor> = Of extends AnyActor ? ActorSelf<StateOf<Of>> & { readonly type: Of["type"] } : never;

/** The callbacks of this host's Entry Spot. They run in the Actor's own turn, and never for a move. */
export interface EntrySpotOptions<Of extends AnyActor> {
  /** The Actor types that the callbacks are for. All, unless given. */
  readonly members?: readonly Of[];
  /** The Actor has started, or has come back from a User Spot. */
  readonly onJoined?: Hook<SelfOf<Of>>;
  /** The Actor has joined a User Spot, or is being destroyed. */
  readonly onLeave?: Hook<SelfOf<Of>>;
}
