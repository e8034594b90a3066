import type { HandoverError } from "../../common/error.ts";
import type { Call } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { Receiver } from "./errand.ts";
import type { Held } from "./held.ts";

/** The object whose image holds a courier's sends. A courier without one uses the postbag. */
export interface Keeper {
  /** The slot that its calls come from. */
  readonly origin: number;
  /** Whether a send counts as safe once it has passed the gate. */
  isStored(): boolean;
  /** Its image has been taken for a move, and what becomes of a send meanwhile is not in that image. */
  isFrozen(): boolean;
  /** Whether an object of the keeper's own queue will take the call. */
  isForOwnQueue(call: Call): boolean;
  hold(held: Held): void;
  changed(): void;
  onUndeliverable(call: Call, error: HandoverError): void;
}

/** A courier as it goes into an image. */
export interface SavedCourier {
  readonly id: string;
  readonly lastSequence: number;
  /** A `Backlog`, whose outbox has the sends. */
  readonly sends: Buffer;
  /** The receivers that have yet to be told to forget this sender. */
  readonly receivers: Receiver[];
}
