import { fromFailure } from "../../common/error.ts";
import { limits } from "../../common/limits.ts";
import type { Run } from "../../proto/gen/handover/app/v1/app_pb.ts";
import { createFailure } from "../../proto/gen/handover/model/v1/model_format.ts";
import type { Call } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { Codec } from "../codec/index.ts";
import { Courier } from "../link/courier.ts";
import type { Receiver } from "../link/errand.ts";
import type { Keeper, SavedCourier } from "../link/keeper.ts";
import { addressOf, decodePayload } from "../link/payload.ts";
import { markChanged } from "./checkpoints.ts";
import { durabilityOf } from "./durability.ts";
import { Attachment, type Feature, imagePart } from "./feature.ts";
import { addChore, runHook } from "./hooks.ts";
import type { LiveObject } from "./object.ts";
import { bytes, decodeAs, encodeAs, flag, list, map, number, record, text } from "./schema.ts";
import { sdkFailure } from "./sdk-failure.ts";

// An object's two ends of exactly-once delivery: the sends that it has made, and the numbers of those that it has run.
// link/courier.ts has the protocol.

const couriers = new Attachment<Courier>();
/** By sender, the number of its last send that has run here. The sender that was heard from last comes last. */
const lastRun = new Attachment<Map<string, number>>();

/** A send that cannot be delivered, until `onUndelivered` has begun. A crash must not lose it, or its refund with it. */
interface Returned {
  readonly key: string;
  readonly handler: string;
  readonly payload: Buffer;
  readonly code: string;
  readonly message: string;
  readonly mayHaveRun: boolean;
}
const returned = new Attachment<Returned[]>();

const returnedSchema = list(
  record<Returned>({
    key: ["key", text],
    handler: ["handler", text],
    payload: ["payload", bytes],
    code: ["code", text],
    message: ["message", text],
    mayHaveRun: ["mayHaveRun", flag],
  }),
);

const courierSchema = record<SavedCourier>({
  id: ["id", text],
  lastSequence: ["lastSequence", number],
  receivers: ["receivers", list(record<Receiver>({ key: ["key", text], toSpot: ["toSpot", flag] }))],
  sends: ["sends", bytes],
});

const numbersSchema = map(number);

const isPeriodic = ({ queue }: LiveObject): boolean => durabilityOf(queue) === "periodic";

const hasReturned = (object: LiveObject): boolean => !!returned.get(object)?.length;

/** Some send of the object has no receipt yet. */
export function owesSends(object: LiveObject): boolean {
  return couriers.get(object)?.hasSends === true;
}

/** It plugs in like a feature. */
export const delivery: Feature = {
  parts: {
    outbox: imagePart(
      courierSchema,
      (object, _now, forMove) => {
        const courier = couriers.get(object);
        return courier?.isEmpty === false && (forMove || !isPeriodic(object)) ? courier.save() : undefined;
      },
      (object, saved) => couriers.set(object, new Courier(object.uplink, keeperOf(object), saved)),
      { isDispensable: (object) => !owesSends(object) },
    ),
    returned: imagePart(
      returnedSchema,
      (object) => (hasReturned(object) ? returned.get(object) : undefined),
      (object, saved) => returned.set(object, saved),
    ),
    lastRun: imagePart(
      numbersSchema,
      (object) => (lastRun.get(object)?.size ? lastRun.get(object) : undefined),
      (object, saved) => lastRun.set(object, saved),
      { isDispensable: () => true },
    ),
  },
  arrived(object, { cause, imported }) {
    // A periodic object has gone on sending since that image, and its receivers may have forgotten the old sends.
    if (cause === "crashed" && isPeriodic(object)) couriers.clear(object);
    if (cause === "crashed" && imported) couriers.get(object)?.takeNewId();
    couriers.get(object)?.resume(cause === "crashed");
    returned.get(object)?.forEach(() => tellOfReturned(object));
  },
  forgotten(object, reason) {
    if (reason === undefined) couriers.get(object)?.outliveKeeper();
    else couriers.get(object)?.close(reason !== "lost");
  },
  isWakeful: (object) => owesSends(object) || hasReturned(object),
};

function keeperOf(object: LiveObject): Keeper {
  const { gate, vitals } = object.services;
  return {
    origin: object.slot,
    isStored: () => !isPeriodic(object),
    isFrozen: () => object.queue.phase === "frozen",
    isForOwnQueue({ key, handler, generation }) {
      const { root, members } = object.queue;
      const receiver = key === root.key ? root : members?.get(key);
      return receiver?.blueprint.handlers.has(handler) === true && [0, receiver.generation].includes(generation);
    },
    hold: (held) => gate.hold(object.queue, held),
    changed: () => markChanged(object),
    onUndeliverable({ key, handler, payload }, { code, message, mayHaveRun }) {
      vitals.undelivered++;
      if (object.blueprint.hooks["onUndelivered"] === undefined || object.blank) return;
      (returned.get(object) ?? returned.set(object, [])).push({
        key,
        handler,
        payload: Buffer.from(payload),
        code,
        message,
        mayHaveRun,
      });
      tellOfReturned(object);
      object.queue.pump();
    },
  };
}

function tellOfReturned(object: LiveObject): void {
  addChore(object, "onUndelivered", (self) => {
    const { key, handler, payload, ...why } = returned.get(object)!.shift()!;
    const to = addressOf(key);
    const codec = object.services.catalogue.codecOf(to.type);
    return runHook(self, "onUndelivered", {
      to,
      handler,
      payload: decodePayload(codec, payload),
      error: fromFailure(createFailure(why)),
    });
  });
}

/** Makes a call of the app's code from an object's turn. */
export function callFrom(object: LiveObject, call: Call, codec: Codec, signal?: AbortSignal): Promise<unknown> {
  const { uplink, gate } = object.services;
  const courier =
    couriers.get(object) ?? (call.wantsReply ? undefined : couriers.set(object, new Courier(uplink, keeperOf(object))));
  if (courier?.takes(call)) return courier.start(call, codec, signal);
  return uplink.calls.start(call, codec, signal, { hold: (held) => gate.hold(object.queue, held) });
}

/** What an object that is being destroyed leaves to its next generation, which a repeated send may start or reach. */
export function legacyOf(object: LiveObject): Uint8Array | undefined {
  const numbers = lastRun.get(object);
  return numbers?.size ? encodeAs(numbersSchema, numbers) : undefined;
}

/** Takes the sends that a destroyed object has left, for the store to keep. */
export function lettersOf(object: LiveObject): Call[] {
  return couriers.get(object)?.leaveLetters() ?? [];
}

export function inherit(object: LiveObject, legacy: Uint8Array): void {
  if (legacy.length > 0) lastRun.set(object, decodeAs(numbersSchema, legacy));
}

export function lastRunOf(object: LiveObject, sender: string): number {
  return sender === "" ? 0 : (lastRun.get(object)?.get(sender) ?? 0);
}

export function setLastRun(object: LiveObject, sender: string, sequence: number): void {
  lastRun.get(object)?.set(sender, sequence);
}

/** Whether a numbered message is to run. Throws OutOfOrder if a send that was ahead of it has not. */
export function admit(object: LiveObject, { sender, sequence, after, handler }: Run): boolean {
  const numbers = lastRun.get(object) ?? lastRun.set(object, new Map());
  const last = numbers.get(sender) ?? 0;
  if (handler === "$forget") {
    if (last <= after) numbers.delete(sender);
    return false;
  }
  if (sequence > 0 && sequence <= last) return false;
  if (after > last) throw sdkFailure("OutOfOrder", object, "has not run an earlier send of the same sender");
  if (sequence === 0) return true;
  numbers.delete(sender);
  numbers.set(sender, sequence);
  // Only a sender that died without a word is never forgotten.
  if (numbers.size > limits.sendersRemembered) numbers.delete(numbers.keys().next().value!);
  return true;
}
