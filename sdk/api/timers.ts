interface CommonOptions {
  /** Tells apart several timers of one name, such as one for each player. */
  readonly key?: string;
  /** After a tick that throws, the timer goes on unless this is "stop". The error is logged either way. */
  readonly onError?: "continue" | "stop";
}

interface OnceOptions extends CommonOptions {
  readonly afterMs: number;
  readonly everyMs?: undefined;
}

interface RepeatingOptions extends CommonOptions {
  readonly everyMs: number;
  /** The delay of the first tick. One period unless given. */
  readonly afterMs?: number;
  /** "fixed-rate", the default, keeps to a grid and does not drift. "fixed-delay" counts from the end of each tick. */
  readonly mode?: "fixed-rate" | "fixed-delay";
  /**
   * What a fixed-rate timer does when it is a whole period late. "skip", the default, drops the missed ticks.
   * "catch-up" runs up to `catchUpMax` of them at once and drops the rest. "delay" drops none and shifts the grid.
   */
  readonly overrun?: "skip" | "catch-up" | "delay";
  /** 5 unless given. */
  readonly catchUpMax?: number;
}

export type TimerOptions = OnceOptions | RepeatingOptions;

type Payload<Value> = undefined extends Value ? { readonly payload?: Value } : { readonly payload: Value };

export interface Tick<Value = undefined> {
  /** Counts from 1, and counts skipped ticks too: it is the previous index plus `skipped` plus 1. */
  readonly index: number;
  readonly skipped: number;
  /** When this tick was due, counted from when the timer was set. */
  readonly scheduledMs: number;
  /** The real time since the previous tick began, or since the timer was set. */
  readonly elapsedMs: number;
  readonly key: string;
  readonly payload: Value;
}

/** An object's timers. `Payloads` maps each name to the type of its payload. */
export type Timers<Payloads> = TimerMethods<
  { [Name in keyof Payloads]-?: [name: Name, options: TimerOptions & Payload<Payloads[Name]>] }[keyof Payloads]
>;

// Taking a union lets a helper that knows only some of an object's timers accept its `self`.
interface TimerMethods<Setting extends readonly unknown[]> {
  /**
   * Starts a timer, in place of any with that name and key. A repeating timer that is set again with the same period
   * goes on counting, and takes the other options.
   */
  set(...setting: Setting): void;
  /** Returns whether there was such a timer. */
  clear(name: Setting[0], key?: string): boolean;
  /** The time until the next tick, or undefined if there is no such timer. */
  remainingMs(name: Setting[0], key?: string): number | undefined;
}

declare const carried: unique symbol;

export interface PayloadType<Value> {
  readonly [carried]?: Value;
}

/** Names the type of a timer's payload, for `timerPayloads`. */
export function payload<Value>(): PayloadType<Value> {
  return {};
}
