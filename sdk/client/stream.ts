import type { Address } from "../api/calls.ts";

interface Request {
  readonly madeAt: number;
  resolve(value: unknown): void;
  reject(error: Error): void;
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
  acknowledged: number;
  lastCall: number;
  /** The last call that the client no longer keeps. */
  accepted: number;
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
    acknowledged: 0,
    lastCall: 0,
    accepted: 0,
  };
}
