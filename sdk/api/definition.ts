import type { StandardSchemaV1 } from "@standard-schema/spec";

export type SpotMode = "SpotWide" | "PerActor" | "Instance";

/** What a crash can take back. docs/state.md has the three. */
export type Durability = "confirmed" | "real-time" | "periodic";

declare const shape: unique symbol;

/** What the compiler knows of a type. Nothing holds such a value. */
interface Shape {
  readonly state: unknown;
  readonly handlers: object;
  readonly args: unknown;
  readonly gates?: object;
  readonly view?: unknown;
  readonly listing?: object;
  readonly doors?: { readonly request: unknown; readonly args: unknown };
  readonly join: { readonly request: unknown; readonly reply: unknown };
}

interface Untyped extends Shape {
  readonly handlers: Record<string, (self: never, payload: never) => unknown>;
}

export interface ActorDefinition<Type extends string, Known extends Shape> {
  readonly kind: "actor";
  readonly type: Type;
  readonly [shape]: Known;
}

export interface SpotDefinition<Type extends string, Mode extends SpotMode, Known extends Shape> {
  readonly kind: "spot";
  readonly type: Type;
  readonly mode: Mode;
  readonly [shape]: Known;
}

export type AnyActor = ActorDefinition<string, Untyped>;
export type AnySpot = SpotDefinition<string, SpotMode, Untyped>;
export type AnyUserSpot = SpotDefinition<string, "SpotWide" | "PerActor", Untyped>;
export type Definition = AnyActor | AnySpot;

export type StateOf<Of extends Definition> = Of[typeof shape]["state"];
export type ArgsOf<Of extends Definition> = Of[typeof shape]["args"];
export type JoinOf<Of extends Definition> = Of[typeof shape]["join"];
/** A type that is known only by name may have any field. */
export type ListingOf<Of extends Definition> = string extends Of["type"]
  ? Record<string, string | number | boolean | null>
  : NonNullable<Of[typeof shape]["listing"]>;
/** The `request` and `args` that a client gives. */
export type DoorsOf<Of extends Definition> = NonNullable<Of[typeof shape]["doors"]>;
export type ViewOf<Of extends Definition> = Of[typeof shape]["view"];
/** The handlers that are open to clients, each with its validator. */
export type GatesOf<Of extends Definition> = string extends keyof Of[typeof shape]["handlers"]
  ? Record<string, StandardSchemaV1>
  : NonNullable<Of[typeof shape]["gates"]>;
/** A type that is known only by name takes any handler and any payload. */
export type HandlersOf<Of extends Definition> = string extends keyof Of[typeof shape]["handlers"]
  ? Record<string, (self: never, payload: unknown) => unknown>
  : Of[typeof shape]["handlers"];

export interface StateAdapter<State> {
  capture(state: State): unknown;
  restore(saved: unknown): State;
}

export type Policy<State> = "preserve" | "recreate" | "pinned" | StateAdapter<State>;

export interface EntrySpotDefinition {
  readonly kind: "entry";
}
