import { messageOf } from "../../common/error.ts";
import { asBinary, asText, fill, fillFromText, fromBinary, type Packed } from "../../proto/handover/client/v1/bytes.ts";
import type { GatewayFrame, Message } from "../../proto/handover/client/v1/client.ts";

export function withHead(head: string, rest: Packed): Packed {
  return typeof rest === "string"
    ? head + rest
    : { ...rest, json: head + rest.json, length: head.length + rest.length };
}

/** A call may be sent later, and again after a resume, by when its caller may have reused its arrays. */
export function withOwnBytes(frame: Packed): Packed {
  if (typeof frame === "string") return frame;
  return { ...frame, places: frame.places.map(([path, bytes]) => [path, new Uint8Array(bytes)]) };
}

export function messageFor(frame: Packed, isBinary: boolean | undefined): Message {
  return typeof frame === "string" ? frame : isBinary ? asBinary(frame) : asText(frame, toBase64);
}

/** A message that cannot be read comes out as a `close` frame that says why. */
export function framesOf(message: Message): GatewayFrame[] {
  try {
    if (typeof message !== "string") return [binaryFrameOf(message)];
    const frames = listOf(JSON.parse(message));
    for (const frame of frames) fillFromText(listOf(frame), fromBase64);
    return frames as GatewayFrame[];
  } catch (caught) {
    return [[0, 0, "close", "Malformed", `the server is not a handover gateway: ${messageOf(caught)}`]];
  }
}

function binaryFrameOf(message: Uint8Array): GatewayFrame {
  if (message[0] === 0) {
    const { json, places } = fromBinary(message);
    const frame = listOf(JSON.parse(json));
    fill(frame, places);
    return frame as GatewayFrame;
  }
  for (let at = 0, stream = 0; at < 5; at++) {
    stream += (message[at]! & 127) * 128 ** at;
    if (message[at]! < 128) return [stream, 0, "view", message.subarray(at + 1)];
  }
  throw new Error("a view needs a stream");
}

function listOf(value: unknown): unknown[] {
  if (Array.isArray(value)) return value;
  throw new Error("frames are arrays");
}

// Browsers have no Buffer. Only a gateway of 0.1.0 has the client use base64.

function toBase64(bytes: Uint8Array): string {
  return btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
}

function fromBase64(text: string): Uint8Array {
  return Uint8Array.from(atob(text), (character) => character.charCodeAt(0));
}
