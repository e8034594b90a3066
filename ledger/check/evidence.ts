import type { Books, MessageSeries } from "../books.ts";

/** An object's own account of itself at the end of a run. */
export interface ObjectAudit {
  readonly books: Books;
  readonly host: string;
  readonly epoch: number;
  /** The object's padding and generation are the ones that it was opened with. */
  readonly intact: boolean;
  /** The object should have a timer. */
  readonly ticking: boolean;
  /** The keys of a room's members, or of the room that a player is in, as the SDK reports them. */
  readonly company: readonly string[];
}

export interface Evidence {
  /** By key. A string is the reason why the object gave no account. */
  readonly audits: ReadonlyMap<string, ObjectAudit | string>;
  /** The callers' streams. Those between objects are in the audits. */
  readonly streams: readonly MessageSeries[];
}

export interface Rules {
  /** Hosts may have crashed, or been cut off. Without this, any failed call and any recovery is a violation. */
  readonly crashes: boolean;
}

export type ViolationKind =
  | "lost"
  | "repeated"
  | "reordered"
  | "ran-unsent"
  | "unanswered"
  | "misanswered"
  | "failed"
  | "tick-repeated"
  | "tick-jumped"
  | "timer-stopped"
  | "two-owners"
  | "stale-owner"
  | "state-changed"
  | "crashed"
  | "membership"
  | "callback"
  | "unaudited";

export interface Violation {
  readonly kind: ViolationKind;
  readonly object: string;
  readonly detail: string;
}

/** Records a violation by one object. */
export type ReportViolation = (kind: ViolationKind, detail: string) => void;
