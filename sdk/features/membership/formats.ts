import type { LeaveReason, Left } from "../../api/self.ts";
import {
  bytes,
  flag,
  list,
  map,
  names,
  number,
  oneOf,
  optional,
  record,
  type Schema,
  text,
  timeAhead,
} from "../../core/schema.ts";

// What membership stores and sends. The sidecar's own notices are `Membership` in app.proto.

/** An Actor's wish to be in another Spot. A leave is a wish for the Entry Spot, has no deadline, and needs no approval. */
export interface Wish {
  readonly id: string;
  readonly spot: string;
  readonly generation: number;
  readonly request: Buffer;
  /** The arguments that the Spot is created with, if it is missing and may be. */
  readonly creation?: Buffer;
  readonly deadline: number;
  /** The Actor could not see that it is, or is about to be, in that Spot. So finding it there is no failure. */
  readonly mayBeThere?: boolean;
  /** Where the Actor was when it set out. */
  from?: { readonly spot: string };
  failures: number;
  /** Set for a `joinOrCreate`. */
  readonly match?: Match;
  /** Names the call of the client that waits for the outcome. */
  readonly asker?: string;
}

export interface Match {
  /** As JSON. */
  readonly query: string;
  readonly isChecked: boolean;
  /** The arguments for a new room, if the join may make one. */
  readonly args?: Buffer;
  /** The ids of the latest rooms that have turned the join down. */
  readonly avoid: string[];
}

/** What it takes to make a join with `orCreate` again. */
export interface Retry {
  readonly request: Buffer;
  readonly creation: Buffer;
  readonly remainingMs: number;
}

/** `$kick`: a Spot tells a member to go. */
export interface Kick {
  readonly spot: string;
  readonly reason: Left["reason"];
  readonly detail: string;
  /** The member came too late for a closing Spot, and had asked for a new one in that case. */
  readonly retry?: Retry;
  /** The join that began the stay which is to end, if the Spot knows it. */
  readonly joinId?: string;
}

/** All that an Actor has yet to do about its Spot. */
export interface Wishes {
  current?: Wish;
  /** A join that has to wait until the Actor is out of its present Spot. It goes on before `next`. */
  paused?: Wish;
  next?: Wish;
  kick?: Kick;
  /** The Actor has landed in this Spot, which was closing. None of its hooks has heard of that, or will. */
  unwelcomeIn?: string;
}

/** A place kept for an Actor: reserved, or approved and on its way. */
export interface Seat {
  readonly expiresAt: number;
  readonly approved?: {
    readonly joinId: string;
    readonly request: Buffer;
    readonly reply: Buffer;
    readonly creation?: Buffer;
  };
}

export interface SavedRoster {
  /** By key, in the order of joining, each with whether it has been told to go. */
  readonly members: Map<string, boolean>;
  readonly seats: Map<string, Seat>;
  closing: boolean;
  /** Members that landed after the Spot had begun to close. It waits for them to go, and no hook hears of them. */
  readonly unwelcome: Set<string>;
  /** Members that the store does not list, and that have been asked whether they are out. */
  readonly doubted: Set<string>;
  /** In a PerActor Spot, the generation of each member whose `$joined` has named it. */
  generations?: Map<string, number>;
  /** By member, the join that began its stay. */
  joinIds?: Map<string, string>;
}

/** `$approve` and `$match`. */
export interface Application {
  /** For `$match`: the query that the Spot has to meet. */
  readonly query?: string;
  readonly member: string;
  readonly joinId: string;
  readonly request: Buffer;
  readonly creation?: Buffer;
  readonly remainingMs: number;
}

/** The reply to `$approve`. */
export interface Approval {
  readonly generation: number;
  readonly reply: Buffer;
}

/** `$reserve`. */
export interface Reservation {
  readonly members: string[];
  readonly holdMs: number;
}

/** `$release`. */
export type Release = Pick<Application, "member" | "joinId">;

/** `$out`: the answer to `$doubt`, whose payload is the Spot's key. */
export interface Absence {
  readonly member: string;
  readonly reason: LeaveReason;
}

const match = record<Match>({
  query: ["query", text],
  isChecked: ["checked", flag],
  args: ["args", optional(bytes)],
  avoid: ["avoid", list(text)],
});

const wish = record<Wish>({
  id: ["id", text],
  spot: ["spot", text],
  generation: ["generation", number],
  request: ["request", bytes],
  creation: ["creation", optional(bytes)],
  deadline: ["deadline", timeAhead],
  mayBeThere: ["mayBeThere", optional(flag)],
  from: ["from", optional(record({ spot: ["spot", text] }))],
  failures: ["failures", number],
  match: ["match", optional(match)],
  asker: ["asker", optional(text)],
});

const retry = record<Retry>({
  request: ["request", bytes],
  creation: ["creation", bytes],
  remainingMs: ["remainingMs", number],
});

export const kickSchema: Schema<Kick> = record({
  spot: ["spot", text],
  reason: ["reason", oneOf("left", "kicked", "closed")],
  detail: ["detail", text],
  retry: ["retry", optional(retry)],
  joinId: ["joinId", optional(text)],
});

export const wishesSchema: Schema<Wishes> = record({
  current: ["current", optional(wish)],
  paused: ["paused", optional(wish)],
  next: ["next", optional(wish)],
  kick: ["kick", optional(kickSchema)],
  unwelcomeIn: ["unwelcomeIn", optional(text)],
});

const approved = record<NonNullable<Seat["approved"]>>({
  joinId: ["joinId", text],
  request: ["request", bytes],
  reply: ["reply", bytes],
  creation: ["creation", optional(bytes)],
});

export const rosterSchema: Schema<SavedRoster> = record({
  members: ["members", map(flag)],
  seats: [
    "seats",
    map(record<Seat>({ expiresAt: ["expiresAt", timeAhead], approved: ["approved", optional(approved)] })),
  ],
  closing: ["closing", flag],
  unwelcome: ["unwelcome", names],
  doubted: ["doubted", names],
  generations: ["generations", optional(map(number))],
  joinIds: ["joinIds", optional(map(text))],
});

export const staysSchema: Schema<string[]> = list(text);

/** `$suits`. */
export const suitsSchema: Schema<{ member: string; query: string }> = record({
  member: ["member", text],
  query: ["query", text],
});

export const applicationSchema: Schema<Application> = record({
  query: ["query", optional(text)],
  member: ["member", text],
  joinId: ["joinId", text],
  request: ["request", bytes],
  creation: ["creation", optional(bytes)],
  remainingMs: ["remainingMs", number],
});

export const approvalSchema: Schema<Approval> = record({ generation: ["generation", number], reply: ["reply", bytes] });

export const reservationSchema: Schema<Reservation> = record({
  members: ["members", list(text)],
  holdMs: ["holdMs", number],
});

export const releaseSchema: Schema<Release> = record({ member: ["member", text], joinId: ["joinId", text] });

export const leaveReasonSchema: Schema<LeaveReason> = oneOf("left", "kicked", "destroyed", "lost");

export const absenceSchema: Schema<Absence> = record({
  member: ["member", text],
  reason: ["reason", leaveReasonSchema],
});
