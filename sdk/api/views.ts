import type { AnyActor } from "./definition.ts";
import type { MemberAddress } from "./self.ts";

/** What a User Spot shows its members' clients. Both functions run after turns, and must not change the state. */
export interface ViewOptions<State, Of extends AnyActor, Shared, Own> {
  /** What every member sees, as a plain object. It is compared and encoded once for the room. */
  readonly view?: (state: NoInfer<State>) => Shared;
  /** Further fields, which only this member sees. */
  readonly memberView?: (state: NoInfer<State>, member: MemberAddress<NoInfer<Of>>) => Own;
  /** The step to which numbers are rounded: one for all, or by the name of their field, as in `{ x: 0.1 }`. */
  readonly precision?: number | Readonly<Record<string, number>>;
  /** The least time between two updates. Unless given, there is one after each tick, or else after each change. */
  readonly updateMs?: number;
}

/** What one member's client has. */
export type View<Shared, Own> = undefined extends Own
  ? Shared & Partial<NonNullable<Own>>
  : Omit<Shared, keyof Own> & Own;
