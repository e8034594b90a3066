import { fromBase64, toBase64 } from "../common/base64.ts";
import { messageOf } from "../common/error.ts";
import { limits } from "../common/limits.ts";
import { asText, fill, fillFromText, fromBinary, valueIndex } from "../proto/handover/client/v1/bytes.ts";
import type { ClientFrame, Message } from "../proto/handover/client/v1/client.ts";

const inputLevels = limits.inputNestingLevels;

/** A client's frame, with the text in which a host gets it. */
export interface Received {
  readonly frame: ClientFrame;
  readonly text: string;
}

/** Returns the message's frame, or what is wrong with it. That text holds nothing of the client's. */
export function readMessage(message: Message): Received | string {
  try {
    return typeof message === "string" ? readText(message) : readBinary(message);
  } catch (caught) {
    return messageOf(caught);
  }
}

function readText(text: string): Received | string {
  const frame = parseFrame(text);
  if (typeof frame === "string") return frame;
  fillFromText(frame, fromBase64);
  return { frame, text };
}

function readBinary(message: Uint8Array): Received | string {
  if (message[0] !== 0) return "a client's binary message must begin with a zero byte";
  const parcel = fromBinary(message);
  const frame = parseFrame(parcel.json);
  if (typeof frame === "string") return frame;
  if (frame.length !== valueIndex(frame) + 1)
    return "a binary message must be a call or a login, and end with its value";
  fill(frame, parcel.places);
  return { frame, text: asText(parcel, toBase64) };
}

function parseFrame(text: string): ClientFrame | string {
  let frame: unknown;
  try {
    frame = JSON.parse(text);
  } catch {
    return "a message must be JSON";
  }
  if (!Array.isArray(frame) || !isNumber(frame[0]) || !isNumber(frame[1])) {
    return "a frame is [stream, number, kind, ...], with whole numbers from 0 to 2^32 - 1";
  }
  if (text.length > 2 * inputLevels && nestsDeeper(frame, inputLevels + 1))
    return `input may be nested ${inputLevels} levels deep`;
  return faultIn(frame) ?? (frame as ClientFrame);
}

function faultIn([stream, , kind, first, second, third]: unknown[]): string | undefined {
  if (stream === 0) return kind === "login" || kind === "pong" ? undefined : "stream 0 takes only login and pong";
  switch (kind) {
    case "send":
    case "request":
      return typeof first === "string" ? undefined : "a call needs the name of a handler";
    case "attach":
      return typeof first === "string" && isNumber(second) && second > 0 && isNumber(third ?? 0)
        ? undefined
        : "attach needs a token and an attempt from 1 up, and may name the last accepted call";
    case "ack":
      return first === undefined || isNumber(first) ? undefined : "ack may name a count of views, as a whole number";
    case "leave":
      return undefined;
    default:
      return "a stream takes only attach, send, request, ack and leave";
  }
}

function nestsDeeper(value: unknown, levels: number): boolean {
  if (typeof value !== "object" || value === null) return false;
  return levels === 0 || Object.values(value).some((part) => nestsDeeper(part, levels - 1));
}

function isNumber(value: unknown): value is number {
  return typeof value === "number" && value >>> 0 === value;
}
