import type { Packed } from "../../proto/handover/client/v1/bytes.ts";
import type { Address } from "../api/calls.ts";
import type { SessionError } from "./types.ts";

export interface Call {
  readonly handler: string;
  /** The frame without its stream and its number, which is settled only when it is sent. */
  readonly body: Packed;
  readonly bytes: number;
}

interface Request {
  readonly madeAt: number;
  resolve(value: unknown): void;
  reject(error: unknown): void;
}

/** A client's end of the stream from one of its Actors, or from the room that such an Actor is in. */
export interface ClientStream {
  readonly id: number;
  readonly token: string;
  readonly actor: Address;
  readonly isRoom: boolean;
  readonly requests: Map<number, Request>;
  isAttached: boolean;
  received: number;
  /** The view frames that have come over this connection. */
  views: number;
  /** The sum of those two at the last `ack`. */
  acknowledged: number;
  /** The last call that the client no longer keeps. */
  accepted: number;
  /** The calls after that one, in order. */
  readonly calls: Call[];
  /** The last call that need not be sent on this connection any more. */
  sent: number;
  /** The calls after this one are latest-wins and have never been sent, so they can still be replaced. */
  fixed: number;
  /** No failure up to this call is news: it was made before a reload, or a room that went back is repeating itself. */
  heardOf: number;
  /** Why the stream takes no more calls. */
  ending?: SessionError;
}

export function newStream(id: number, token: string, actor: Address, isRoom: boolean): ClientStream {
  return {
    id,
    token,
    actor,
    isRoom,
    requests: new Map(),
    isAttached: false,
    received: 0,
    views: 0,
    acknowledged: 0,
    accepted: 0,
    calls: [],
    sent: 0,
    fixed: 0,
    heardOf: 0,
  };
}

export function lastCallOf({ accepted, calls }: ClientStream): number {
  return accepted + calls.length;
}
