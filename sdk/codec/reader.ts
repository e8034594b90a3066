import { HandoverError } from "../../common/error.ts";

const utf8 = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });
const char = String.fromCharCode;

export function malformed(why: string): HandoverError {
  return new HandoverError("InvalidArgument", `the bytes are not an encoded value: ${why}`);
}

/** Reads the format's scalars, and never past the end. */
export class Reader {
  private readonly bytes: Uint8Array;
  private readonly view: DataView;
  private at = 0;

  constructor(bytes: Uint8Array) {
    // `bytes` is never a Buffer, or V8 would compile the decoder again when the first image arrives.
    this.bytes =
      bytes.constructor === Uint8Array ? bytes : new Uint8Array(bytes.buffer, bytes.byteOffset, bytes.length);
    this.view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  }

  get left(): number {
    return this.bytes.length - this.at;
  }

  byte(): number {
    const byte = this.bytes[this.at++];
    if (byte === undefined) throw malformed("they end too soon");
    return byte;
  }

  count(): number {
    let value = 0;
    for (let scale = 1; scale < 2 ** 35; scale *= 0x80) {
      const byte = this.byte();
      value += (byte & 0x7f) * scale;
      if (byte < 0x80) return value;
    }
    throw malformed("a count is too long");
  }

  int16(): number {
    return this.view.getInt16(this.take(2), true);
  }

  int32(): number {
    return this.view.getInt32(this.take(4), true);
  }

  float64(): number {
    return this.view.getFloat64(this.take(8), true);
  }

  /** A window on the input, for the caller to copy. */
  window(size: number): Uint8Array {
    return new Uint8Array(this.bytes.buffer, this.bytes.byteOffset + this.take(size), size);
  }

  /** A byte that lies ahead, or 0 past the end. */
  peek(offset: number): number {
    return this.bytes[this.at + offset] ?? 0;
  }

  /** Passes over `expected`, if that is what comes next. */
  skips(expected: Uint8Array): boolean {
    const { bytes, at } = this;
    if (expected.length > this.left) return false;
    for (let i = 0; i < expected.length; i++) if (bytes[at + i] !== expected[i]) return false;
    this.at += expected.length;
    return true;
  }

  copyOfLast(size: number): Uint8Array {
    return new Uint8Array(this.bytes.subarray(this.at - size, this.at));
  }

  ascii(length: number): string {
    // V8 joins longer strings lazily, and whoever used this one would pay for that.
    if (length > 12) return this.utf8(length);
    const { bytes } = this;
    let at = this.take(length);
    let text = "";
    for (; length >= 4; length -= 4, at += 4) text += char(bytes[at]!, bytes[at + 1]!, bytes[at + 2]!, bytes[at + 3]!);
    if (length === 3) return text + char(bytes[at]!, bytes[at + 1]!, bytes[at + 2]!);
    if (length === 2) return text + char(bytes[at]!, bytes[at + 1]!);
    return length === 1 ? text + char(bytes[at]!) : text;
  }

  utf8(size: number): string {
    const window = this.window(size);
    try {
      return utf8.decode(window);
    } catch {
      throw malformed("a string is not UTF-8");
    }
  }

  utf16(length: number): string {
    const units = new Uint16Array(this.window(2 * length).slice().buffer);
    let text = "";
    for (let at = 0; at < length; at += 4096) text += char(...units.subarray(at, at + 4096));
    return text;
  }

  private take(size: number): number {
    const { at } = this;
    if (at + size > this.bytes.length) throw malformed("they end too soon");
    this.at = at + size;
    return at;
  }
}
