import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { Definition, ListingOf } from "./definition.ts";

/** What a field of a listing can hold. `undefined` is listed as null. */
export type ListingValue = string | number | boolean | null;

export type Listing = Readonly<Record<string, ListingValue | undefined>>;

/** The fields that every listed room has. */
export interface RoomFacts {
  readonly id: string;
  readonly members: number;
  /** Null for a room with no limit. */
  readonly maxMembers: number | null;
  readonly locked: boolean;
}

type Published<Value> = undefined extends Value ? Exclude<Value, undefined> | null : Value;

/** A room in a list: its facts, and the fields of its `listing`. */
export type ListedRoom<Of extends Definition> = RoomFacts & {
  readonly [Field in keyof ListingOf<Of>]-?: Published<ListingOf<Of>[Field]>;
};

/** One value, any of several, or a range of numbers with its ends. */
export type Condition<Value> =
  | Value
  | readonly Value[]
  | ([Extract<Value, number>] extends [never] ? never : { readonly min?: number; readonly max?: number });

export interface RoomFilter<Of extends Definition> {
  /** A room has to meet every condition. One that is undefined is no condition. */
  readonly where?: { readonly [Field in keyof ListedRoom<Of>]?: Condition<ListedRoom<Of>[Field]> };
  /** A field, lowest first, or with a minus before it, highest first. */
  readonly orderBy?: `${"" | "-"}${keyof ListedRoom<Of> & string}`;
}

/** Without `orderBy`, the oldest room comes first. */
export interface RoomQuery<Of extends Definition> extends RoomFilter<Of> {
  /** 50 unless given. At most 1,000, and 100 for a client. */
  readonly limit?: number;
}

/** An option that may be left out only if its value may be undefined. */
export type Option<Name extends string, Value> = undefined extends Value
  ? { readonly [Each in Name]?: Value }
  : { readonly [Each in Name]: Value };

/** The last parameter of a function, which may be left out if all of its options may. */
export type OptionsParameter<Options> = Record<never, never> extends Options ? [options?: Options] : [options: Options];

/** `args` go to the `onCreate` of a new room, and `request` to `onJoin`. Without `orderBy`, the fullest room comes first. */
export type MatchOptions<Of extends Definition, Args, Request> = RoomFilter<Of> &
  Option<"args", Args> &
  Option<"request", Request>;

/** Each function has to be quick, and must not change the state. */
export interface MatchmakingOptions<State, Shown> {
  /** Lists the room, with these fields. It has to return the same fields for every state, the first one too. */
  readonly listing?: (state: State) => Shown;
  readonly maxMembers?: number | ((state: State) => number);
  /** While true, a join fails as SpotLocked unless a seat has been reserved for it. The room is still listed. */
  readonly locked?: (state: State) => boolean;
  /** While true, the room is in no list and no match. A join by its id works. */
  readonly hidden?: (state: State) => boolean;
  /** Destroys the room once it has had no member for `afterMs`, or at once. A new room waits 30 s for its first. */
  readonly closeWhenEmpty?: boolean | { readonly afterMs: number };
}

/** A validator, or true where the room needs no value. */
export type Door<Input, Output> = StandardSchemaV1<Input, Output> | NoInfer<undefined extends Output ? true : never>;

/** The keys that matchmaking adds to a room's `client`. */
export interface ClientDoors<Join, Create> {
  /** Lets any client watch the list of these rooms. */
  readonly list?: boolean;
  /** Lets clients join and leave. It is a validator for the `request`, or true if there is none. */
  readonly join?: Join;
  /** Lets clients make rooms. It is a validator for the `args`, or true. It needs `join` and `closeWhenEmpty`. */
  readonly create?: Create;
  /** With `join`, a member leaves when its session ends, unless this is true. */
  readonly keepsSeats?: boolean;
}
