import * as format from "./format.ts";

// Bound here for speed, as in the decoder.
const { inlineRange, shortTextTag, smallIntegerTag, Tag } = format;
const utf8 = new TextEncoder();
const initialBytes = 2 ** 14;
const keptBytes = 2 ** 20;
const slabBytes = 2 ** 14;
// V8 keeps a typed array this small on its own heap. A larger one costs a system allocation, unless it shares a slab.
const onHeapBytes = 64;

/** Writes the format's scalars into memory that it uses again for each value. */
export class ByteWriter {
  private bytes = new Uint8Array(initialBytes);
  private view = new DataView(this.bytes.buffer);
  private at = 0;
  private slab = new ArrayBuffer(slabBytes);
  private slabUsed = 0;

  /** What was written. It stays as it is, provided that `reset` comes next. */
  result(): Uint8Array {
    const size = this.at;
    if (size <= onHeapBytes) {
      const copy = new Uint8Array(size);
      for (let i = 0; i < size; i++) copy[i] = this.bytes[i]!;
      return copy;
    }
    // `reset` lets go of memory this large, so it needs no copy.
    if (this.bytes.length > keptBytes) return this.bytes.subarray(0, size);
    if (size > slabBytes / 4) return this.bytes.slice(0, size);
    if (this.slabUsed + size > slabBytes) {
      this.slab = new ArrayBuffer(slabBytes);
      this.slabUsed = 0;
    }
    const copy = new Uint8Array(this.slab, this.slabUsed, size);
    copy.set(new Uint8Array(this.view.buffer, 0, size));
    this.slabUsed += size;
    return copy;
  }

  get size(): number {
    return this.at;
  }

  copyFrom(start: number): Uint8Array {
    return this.bytes.slice(start, this.at);
  }

  /** Takes back all but the first `size` bytes. */
  truncate(size: number): void {
    this.at = size;
  }

  /** Adds to a byte that has been written, and returns the sum. */
  increase(at: number, amount: number): number {
    return (this.bytes[at]! += amount);
  }

  /** Writes again a part of what `source` has written. */
  repeat({ bytes: source }: ByteWriter, start: number, end: number): void {
    if (end - start > onHeapBytes) return this.raw(source.subarray(start, end));
    this.reserve(end - start);
    const { bytes } = this;
    for (let i = start; i < end; i++) bytes[this.at++] = source[i]!;
  }

  reset(): void {
    this.at = 0;
    if (this.bytes.length > keptBytes) this.resize(keptBytes);
  }

  byte(value: number): void {
    this.reserve(1);
    this.bytes[this.at++] = value;
  }

  count(value: number): void {
    this.reserve(8);
    for (; value > 0x7f; value = Math.floor(value / 0x80)) this.bytes[this.at++] = (value & 0x7f) | 0x80;
    this.bytes[this.at++] = value;
  }

  raw(source: Uint8Array): void {
    this.reserve(source.length);
    this.bytes.set(source, this.at);
    this.at += source.length;
  }

  float(tag: number, value: number): void {
    this.reserve(9);
    this.bytes[this.at] = tag;
    this.view.setFloat64(this.at + 1, value, true);
    this.at += 9;
  }

  number(value: number): void {
    if ((value | 0) !== value || Object.is(value, -0)) return this.float(Tag.float64, value);
    this.reserve(5);
    const { bytes, at } = this;
    if (value >= 0 && value < inlineRange) {
      bytes[at] = smallIntegerTag + value;
      this.at = at + 1;
    } else if (value >= -0x8000 && value < 0x8000) {
      bytes[at] = Tag.int16;
      this.view.setInt16(at + 1, value, true);
      this.at = at + 3;
    } else {
      bytes[at] = Tag.int32;
      this.view.setInt32(at + 1, value, true);
      this.at = at + 5;
    }
  }

  text(value: string): void {
    if (value.length < inlineRange && this.triedAscii(value)) return;
    if (value.isWellFormed()) this.utf8(value);
    else this.utf16(value);
  }

  private triedAscii(value: string): boolean {
    const { length } = value;
    this.reserve(length + 1);
    const { bytes } = this;
    let at = this.at;
    bytes[at++] = shortTextTag + length;
    for (let i = 0; i < length; i++) {
      const unit = value.charCodeAt(i);
      if (unit > 0x7f) return false;
      bytes[at++] = unit;
    }
    this.at = at;
    return true;
  }

  private utf8(value: string): void {
    this.reserve(5 + 3 * value.length);
    const { written } = utf8.encodeInto(value, new Uint8Array(this.view.buffer, this.at + 5, 3 * value.length));
    this.bytes[this.at] = Tag.utf8;
    this.view.setUint32(this.at + 1, written, true);
    this.at += 5 + written;
  }

  private utf16(value: string): void {
    this.byte(Tag.utf16);
    this.count(value.length);
    this.reserve(2 * value.length);
    for (let i = 0; i < value.length; i++, this.at += 2) this.view.setUint16(this.at, value.charCodeAt(i), true);
  }

  private reserve(size: number): void {
    if (this.at + size > this.bytes.length) this.resize(2 * (this.at + size));
  }

  private resize(size: number): void {
    const bytes = new Uint8Array(size);
    bytes.set(this.bytes.subarray(0, this.at));
    this.bytes = bytes;
    this.view = new DataView(bytes.buffer);
  }
}
