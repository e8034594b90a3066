import {
  bytes,
  flag,
  list,
  map,
  number,
  oneOf,
  optional,
  pair,
  record,
  type Schema,
  text,
  timeAhead,
} from "../../core/schema.ts";
import type { Backlog } from "./backlog.ts";

// What sessions store, and what objects send each other about them. What a gateway sends is in session.proto.

/** The part of an Outlet that moves with its object. */
export interface Kept {
  readonly secret: string;
  readonly graceMs: number;
  readonly backlogBytes: number;
  backlog: Backlog;
  /** The number of the client's last call that has run. */
  handled: number;
  /** Empty while no gateway is attached. */
  gateway: string;
  route: number;
  attempt: number;
  /** When the stream is given up. Infinity while it is open and attached. */
  expiresAt: number;
  /** A "closing" stream has had its last frame, and waits for the client to take it. */
  phase: "open" | "closing" | "lost";
  /** In a room: whose stream it is, and the secret of that Actor's own stream once the Actor has told it. */
  readonly member: string;
  session: string;
  /** In an Actor: how often it has told a PerActor room of this session since a room last confirmed it. */
  unconfirmed: number;
  /** In an Actor: the latest tokens of rooms that its client has been given. */
  followed: string[];
  /** While it follows its room's log of broadcasts: the length of that. */
  logAt?: number;
  /** A ViewForm. Undefined until a gateway that takes views has attached. */
  viewForm?: number;
  /** `onConnect` or `onReconnect` is in mid-turn. */
  isUnadmitted?: boolean;
  /** The client's call that is in mid-turn. */
  running?: number;
  /** In a real-time Actor: the answers that wait for the store, by call. Each gets its frame's number afterwards. */
  owed?: [call: number, text: string][];
  /** After a crash, until its gateway attaches: the number of the checkpoint's last frame. */
  recoveredAt?: number;
  /** Set in a real-time object's checkpoint: the number of the last ordinary push that is left out of it, or 0. */
  omitted?: number;
}

/** A login that `authenticate` has passed and its client has yet to take up. */
export interface Ticket {
  readonly secret: string;
  readonly data: Buffer;
  readonly expiresAt: number;
  /** A later login has been taken up, so this one counts as replaced. */
  isOvertaken: boolean;
}

export interface SavedSessions {
  readonly outlets: Kept[];
  readonly tickets: Ticket[];
  /** The Actor had a session when this checkpoint was taken. */
  readonly wasInSession: boolean;
}

/** `$listen` and `$confirm`. */
export interface Listen {
  readonly member: string;
  /** The secret of the member's own stream, or empty if it has no session. */
  readonly session: string;
}

/** `$follow`. */
export interface Follow {
  readonly session: string;
  readonly token: string;
}

/** `$unfollow`: once `afterMs` has passed, no client will come for the room's stream with this secret. */
export interface Unfollow {
  readonly secret: string;
  readonly afterMs: number;
}

const backlog = record<Backlog>({
  sent: ["sent", number],
  acknowledged: ["acknowledged", number],
  bytes: ["bytes", number],
  numbers: ["numbers", list(number)],
  texts: ["texts", list(text)],
  newest: ["newest", map(pair(number, text))],
});

const kept = record<Kept>({
  secret: ["secret", text],
  graceMs: ["graceMs", number],
  backlogBytes: ["backlogBytes", number],
  backlog: ["backlog", backlog],
  handled: ["handled", number],
  gateway: ["gateway", text],
  route: ["route", number],
  attempt: ["attempt", number],
  expiresAt: ["expiresAt", timeAhead],
  phase: ["phase", oneOf("open", "closing", "lost")],
  member: ["member", text],
  session: ["session", text],
  unconfirmed: ["unconfirmed", number],
  followed: ["followed", list(text)],
  logAt: ["logAt", optional(number)],
  viewForm: ["viewForm", optional(number)],
  isUnadmitted: ["unadmitted", optional(flag)],
  running: ["running", optional(number)],
  owed: ["owed", optional(list(pair(number, text)))],
  recoveredAt: ["recoveredAt", optional(number)],
  omitted: ["omitted", optional(number)],
});

const ticket = record<Ticket>({
  secret: ["secret", text],
  data: ["data", bytes],
  expiresAt: ["expiresAt", timeAhead],
  isOvertaken: ["isOvertaken", flag],
});

export const sessionsSchema: Schema<SavedSessions> = record({
  outlets: ["outlets", list(kept)],
  tickets: ["tickets", list(ticket)],
  wasInSession: ["wasInSession", flag],
});

export const listenSchema: Schema<Listen> = record({ member: ["member", text], session: ["session", text] });
export const followSchema: Schema<Follow> = record({ session: ["session", text], token: ["token", text] });
export const unfollowSchema: Schema<Unfollow> = record({ secret: ["secret", text], afterMs: ["afterMs", number] });
