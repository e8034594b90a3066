import type { AnyActor } from "./definition.ts";
import type { MemberAddress } from "./self.ts";

/** What a User Spot shows its members' clients. Both functions run after turns, and must not change the state. */
export interface ViewOptions<State, Of extends AnyActor, Shared, Own> {
  /** What every member sees, as a plain object. It is compared and encoded once for the room. */
  readonly view?: (state: NoInfer<State>) => Shared;
  /** Further fields, which only this member sees. */
  readonly memberView?: (state: NoInfer<State>, member: MemberAddress<NoInfer<Of>>) => Own;
  /** The step to which numbers are rounded: one for all, or by the name of their field, as in `{ x: 0.1 }`. */
  readonly precision?: number | NoInfer<{ readonly [Name in FieldName<Shared | Own>]?: number }>;
  /** The least time between two updates. Unless given, there is one after each tick, or else after each change. */
  readonly updateMs?: number;
}

/** What one member's client has. */
export type View<Shared, Own> = undefined extends Own
  ? Shared & Partial<NonNullable<Own>>
  : Omit<Shared, keyof Own> & Own;

type Leaf = string | number | boolean | null | undefined | Uint8Array;
type Unsyncable = bigint | symbol | Function | Date | RegExp | PromiseLike<unknown> | ArrayBuffer | ArrayBufferView;

/** What is directly within a value. */
type Parts<Value> = Value extends Leaf | Unsyncable
  ? never
  : Value extends ReadonlyMap<unknown, infer Entry> | ReadonlySet<infer Entry> | readonly (infer Entry)[]
    ? Entry
    : Value[keyof Value];

/** A value and all that is within it, to a depth that a recursive type cannot pass. */
type Within<Value, Depth extends unknown[] = []> = Depth["length"] extends 8
  ? Value
  : Value | Within<Parts<Value>, [...Depth, unknown]>;

type KeysOf<Value> = unknown extends Value
  ? string
  : Value extends Leaf | Unsyncable | Iterable<unknown>
    ? never
    : keyof Value;

type FieldName<Shown> = KeysOf<Within<Shown>>;

/** Makes a view that is sure to be refused a type error. */
export type SyncableViews<Shown> = [Extract<Exclude<Within<Shown>, Leaf>, Unsyncable>] extends [never]
  ? unknown
  : 0 extends 1 & Within<Shown>
    ? unknown
    : { readonly "a view cannot hold": Extract<Exclude<Within<Shown>, Leaf>, Unsyncable> };
