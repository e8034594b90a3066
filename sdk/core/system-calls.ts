import { HandoverError } from "../../common/error.ts";
import { type Call, Start } from "../../proto/gen/handover/model/v1/model_pb.ts";
import { plainCodec } from "../codec/index.ts";
import { ActionAlarm } from "../link/agenda.ts";
import { hasCode, newCall } from "../link/calls.ts";
import type { Held } from "../link/held.ts";
import { noBytes } from "../link/payload.ts";
import type { LiveObject } from "./object.ts";

// The calls that objects make to each other's `$` handlers, outside any turn.

/** No full mailbox, move or outage lasts this long. */
const patienceMs = 24 * 3_600_000;
const retryMs = { first: 250, longest: 30_000 };

/** A call from `from` to a `$` handler. It starts nothing. */
export function systemCall(from: LiveObject, key: string, toSpot: boolean, handler: string, payload: Uint8Array): Call {
  const call = newCall(key, handler, payload, Start.NEVER, patienceMs);
  call.toSpot = toSpot;
  call.origin = from.slot;
  return call;
}

/** Makes the call once, and fails only by rejecting. */
export async function post(from: LiveObject, call: Call, stillMatters?: () => boolean): Promise<unknown> {
  const { gate, uplink } = from.services;
  if (from.gone) return undefined;
  // The SDK's own bookkeeping stays as it is when a turn is undone, and so do the messages about it.
  const hold = (held: Held): void => {
    const drop = (error: HandoverError): void => held.drop?.(error);
    const release = (): void =>
      stillMatters?.() === false ? drop(new HandoverError("Aborted", "the call no longer matters")) : held.release();
    gate.hold(from.queue, { release, drop }, false);
  };
  return uplink.calls.start(call, plainCodec, undefined, { hold });
}

export interface Persistence {
  /** Asked before it leaves, and before each repeat. Without it, the message matters for as long as its sender is here. */
  readonly stillMatters?: () => boolean;
  /** Runs if the receiver does not exist. */
  readonly onMissing?: () => void;
}

/** Sends a message that is harmless to repeat, and repeats it until it is accepted or its receiver is found missing. */
export function notify(from: LiveObject, call: Call, { stillMatters, onMissing }: Persistence = {}): void {
  const { agenda, clock } = from.uplink;
  const attempt = (waitMs: number): void =>
    void post(from, { ...call }, stillMatters).catch((caught: unknown) => {
      if (from.gone) return;
      if (hasCode(caught, "NotFound", "StaleGeneration", "UnknownType", "WrongType")) return onMissing?.();
      const again = (): unknown => stillMatters?.() !== false && attempt(Math.min(2 * waitMs, retryMs.longest));
      agenda.set(new ActionAlarm(again), clock.now() + waitMs);
    });
  attempt(retryMs.first);
}

/** A call from an object to this generation of itself. */
export function callToSelf(object: LiveObject, handler: string, payload: Uint8Array): Call {
  const call = systemCall(object, object.key, object.blueprint.kind === "spot", handler, payload);
  call.generation = object.generation;
  return call;
}

/** Queues a call that may end the object behind the messages that it has accepted. */
export function retire(object: LiveObject, handler: "$destroy" | "$expire" = "$destroy"): void {
  notify(object, { ...callToSelf(object, handler, noBytes), mayRetire: true });
}
