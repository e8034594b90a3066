import type { BinaryReader } from "@bufbuild/protobuf/wire";
import { Writer } from "./writer.ts";

export type { Writer };

/**
 * Generated code for one type of message, for where speed matters. It makes the objects and the bytes that
 * @bufbuild/protobuf makes from the schema, except that it drops unknown fields.
 */
export interface Format<Message> {
  write(out: Writer, message: Message): void;
  /** Fields of bytes share the memory of `bytes`. Throws if they are malformed. */
  decode(bytes: Uint8Array): Message;
}

export const noBytes: Uint8Array = new Uint8Array();

const shared = new Writer();

/** The message's bytes, as a copy. */
export function encode<Message>(format: Format<Message>, message: Message): Uint8Array {
  return Buffer.concat(written(shared, format, message).take());
}

/** The message's bytes, in pieces that share memory with it. Where they are cut depends on the message alone. */
export function encodePieces<Message>(format: Format<Message>, message: Message): Uint8Array[] {
  return written(new Writer(), format, message).take();
}

/**
 * The message's bytes for a socket, in pieces that may be cut anywhere. The number of bytes leads, as 4 bytes
 * big-endian.
 */
export function encodeFramed<Message>(format: Format<Message>, message: Message): Uint8Array[] {
  written(shared, format, message).bigEndian32(shared.length);
  return shared.take();
}

function written<Message>(out: Writer, format: Format<Message>, message: Message): Writer {
  try {
    format.write(out, message);
    return out;
  } catch (caught) {
    out.take();
    throw caught;
  }
}

/** Reads a length, and returns where that many bytes end. */
export function endOf(input: BinaryReader): number {
  return input.uint32() + input.pos;
}

export function skipField(input: BinaryReader, tag: number): void {
  if (tag < 8) throw new Error("a field has the number 0");
  input.skip(tag & 7, tag >>> 3);
}

export function checkEnd(input: BinaryReader, end: number): void {
  if (input.pos !== end) throw new RangeError("a field runs past the end of its message");
}
