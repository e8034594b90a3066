import { limits } from "../common/limits.ts";
import type { ClientFrame } from "../proto/handover/client/v1/client.ts";

const inputLevels = limits.inputNestingLevels;

/** Returns the frame, or what is wrong with it. That text holds nothing of the client's. */
export function parseFrame(text: string): ClientFrame | string {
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
