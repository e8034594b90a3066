import { HandoverError, messageOf, toFailure } from "../../common/error.ts";
import { idOfKey, keyOf, typeOfKey } from "../../common/key.ts";
import { limits } from "../../common/limits.ts";
import { headerBytes, Splitter } from "../../common/splitter.ts";
import { createControlResult } from "../../proto/gen/handover/app/v1/app_format.ts";
import type { Control, ControlResult } from "../../proto/gen/handover/app/v1/app_pb.ts";
import { createResult } from "../../proto/gen/handover/model/v1/model_format.ts";
import { type Call, type Result, Start } from "../../proto/gen/handover/model/v1/model_pb.ts";
import { type Codec, plainCodec } from "../../sdk/codec/index.ts";
import { newCall } from "../../sdk/link/calls.ts";
import { checkedMs, decodePayload } from "../../sdk/link/payload.ts";
import { listHandler, type ListOptions, listRooms } from "../../sdk/link/rooms/list.ts";
import type { Uplink } from "../../sdk/link/uplink.ts";
import type { RelayRoute } from "../../sdk/remote/routes.ts";

// The gateway's side of sdk/remote/. It takes only what a plain caller's references and courier make, and it never
// decodes a payload of the app's, so it needs none of the app's classes.

type Manner = Pick<Call, "start" | "mayRetire" | "wantsReply">;

const ordinary: Manner = { start: Start.UNSPECIFIED, mayRetire: false, wantsReply: true };

/** The messages behind a reference's methods, and the courier's last word to a receiver. */
const builtIn = new Map<string, Manner>([
  ["$create", { start: Start.ALWAYS, mayRetire: true, wantsReply: true }],
  ["$getOrCreate", { start: Start.ALWAYS, mayRetire: true, wantsReply: true }],
  ["$find", { start: Start.NEVER, mayRetire: false, wantsReply: true }],
  ["$destroy", { start: Start.NEVER, mayRetire: true, wantsReply: true }],
  ["$reserve", { start: Start.NEVER, mayRetire: false, wantsReply: true }],
  ["$forget", { start: Start.NEVER, mayRetire: false, wantsReply: false }],
]);

const traceCharacters = 512;
const undecoded: Codec = { ...plainCodec, decode: (bytes) => bytes };

/** The questions in a request's body. Throws InvalidArgument for a body that is malformed, or has too many. */
export function readQuestions<Question>(route: RelayRoute<Question, unknown>, body: Buffer): Question[] {
  const questions: Question[] = [];
  let read = 0;
  try {
    new Splitter(body.length, (bytes) => {
      if (questions.push(route.question.decode(bytes)) > limits.apiCalls) throw new Error("it has too many messages");
      read += headerBytes + bytes.length;
    }).add(body);
    if (read < body.length) throw new Error("it ends within a message");
  } catch (caught) {
    throw new HandoverError("InvalidArgument", `the body is malformed: ${messageOf(caught)}`);
  }
  return questions;
}

/** Makes the call before it returns, so calls keep the order in which they are given. It never rejects. */
export async function relayCall(uplink: Uplink, given: Call, signal: AbortSignal): Promise<Result> {
  try {
    if (given.handler === listHandler) return createResult({ id: given.id, payload: await roomsFor(uplink, given) });
    const payload = (await uplink.calls.start(admitted(given), undecoded, signal)) as Uint8Array | undefined;
    return createResult({ id: given.id, payload });
  } catch (caught) {
    return createResult({ id: given.id, failure: toFailure(caught) });
  }
}

/** Passes on the operations that only read. The others would act on the gateway's own host. It never rejects. */
export async function relayControl({ control }: Uplink, { id, request }: Control): Promise<ControlResult> {
  try {
    if (request.case !== "listObjects" && request.case !== "listHosts")
      throw new HandoverError("InvalidArgument", "the HTTP API offers only a plain caller's operations");
    const response = { case: request.case, value: await control.ask(request) } as ControlResult["response"];
    return createControlResult({ id, response });
  } catch (caught) {
    return createControlResult({ id, response: { case: "failure", value: toFailure(caught) } });
  }
}

async function roomsFor(uplink: Uplink, { key, payload, timeoutMs }: Call): Promise<Uint8Array> {
  const options = decodePayload(plainCodec, payload) as ListOptions;
  return plainCodec.encode(await listRooms(uplink, typeOfKey(key), { ...options, timeoutMs }), "the rooms");
}

function admitted(given: Call): Call {
  const { handler, payload, generation, sender, sequence, after } = given;
  const manner = handler === "" || handler.startsWith("$") ? builtIn.get(handler) : ordinary;
  if (manner === undefined || (manner !== ordinary && sequence > 0))
    throw new HandoverError("UnknownHandler", `no type has the handler ${JSON.stringify(handler)}`);
  if (![generation, sequence, after].every((number) => Number.isSafeInteger(number) && number >= 0))
    throw new HandoverError("InvalidArgument", "a call's numbers must be whole, and not negative");
  if (sender === "" ? sequence + after > 0 || !manner.wantsReply : !/^\w{20}$/.test(sender))
    throw new HandoverError("InvalidArgument", "a numbered call needs the id of its sender");
  if (payload.length > limits.payloadBytes)
    throw new HandoverError("PayloadTooLarge", `the payload has over ${limits.payloadBytes} bytes`);
  if (!given.key.includes("/")) throw new HandoverError("InvalidArgument", "a call needs a type and an id");
  const key = keyOf(typeOfKey(given.key), idOfKey(given.key));
  const call = newCall(key, handler, payload, manner.start, checkedMs("timeoutMs", given.timeoutMs));
  call.wantsReply = manner.wantsReply;
  call.mayRetire = manner.mayRetire;
  call.toSpot = given.toSpot;
  call.generation = generation;
  // With a prefix of its own, a caller cannot number sends in the name of an object.
  call.sender = sender && `api-${sender}`;
  call.sequence = sequence;
  call.after = after;
  if (given.traceparent.length <= traceCharacters) call.traceparent = given.traceparent;
  if (given.tracestate.length <= traceCharacters) call.tracestate = given.tracestate;
  return call;
}
