import { HandoverError } from "../../common/error.ts";
import { idOfKey, typeOfKey } from "../../common/key.ts";
import { defaultTimeoutMs, limits } from "../../common/limits.ts";
import type { Address } from "../api/calls.ts";
import type { Codec } from "../codec/index.ts";

export const noBytes: Buffer = Buffer.alloc(0);

/** `undefined` travels as no bytes, which is also what a sidecar's own calls carry. */
export function encodePayload(codec: Codec, value: unknown, name: string): Uint8Array {
  if (value === undefined) return noBytes;
  const bytes = codec.encode(value, name);
  if (bytes.length <= limits.payloadBytes) return bytes;
  throw new HandoverError(
    "PayloadTooLarge",
    `the ${name} has ${bytes.length} bytes, and the limit is ${limits.payloadBytes}`,
  );
}

export function decodePayload(codec: Codec, bytes: Uint8Array): unknown {
  return bytes.length === 0 ? undefined : codec.decode(bytes);
}

/** A payload that is to lie within another value. The codec carries just the bytes of a Buffer, and not its slab. */
export function nestPayload(codec: Codec, value: unknown, name: string): Buffer {
  return Buffer.from(encodePayload(codec, value, name));
}

export function addressOf(key: string): Address {
  return { type: typeOfKey(key), id: idOfKey(key) };
}

/** Throws InvalidArgument for a misspelt option, which would otherwise have no effect and no error. */
export function checkOptions(of: string, options: unknown, known: readonly string[]): void {
  if (options === undefined) return;
  if (typeof options !== "object" || options === null)
    throw new HandoverError("InvalidArgument", `the options of ${of} must be an object`);
  for (const name in options) {
    if (known.includes(name)) continue;
    throw new HandoverError("InvalidArgument", `\`${name}\` is not an option of ${of}, which has ${known.join(", ")}`);
  }
}

/** Throws InvalidArgument unless the wire can hold it as a time that is not "none". */
export function checkedMs(name: string, value: number = defaultTimeoutMs): number {
  if (typeof value === "number" && value > 0 && value <= 0xffff_ffff) return Math.ceil(value);
  throw new HandoverError("InvalidArgument", `\`${name}\` must be above 0 and below 2^32, and is ${String(value)}`);
}
