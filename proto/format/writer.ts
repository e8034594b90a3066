const slabBytes = 64 * 2 ** 10;
/** From this size on, a piece of its own costs less than a copy. */
const uncopiedBytes = 8 * 2 ** 10;
/** Up to this length, a loop is quicker than a call into Node. */
const shortText = 48;

/**
 * Writes Protocol Buffers from the last byte to the first, so that every length is known by the time it is due and
 * nothing has to be shifted. The output is a list of pieces, in which large byte arrays stand uncopied.
 */
export class Writer {
  private slab = Buffer.allocUnsafeSlow(slabBytes);
  private view = new DataView(this.slab.buffer);
  /** The piece under way is `at` to `end` of the slab. What lies past it has been handed out, and never changes. */
  private at = slabBytes;
  private end = slabBytes;
  private pieces: Uint8Array[] = [];
  private bytesInPieces = 0;

  /** The bytes written so far. */
  get length(): number {
    return this.bytesInPieces + this.end - this.at;
  }

  /** Returns what has been written, in reading order, and starts afresh. */
  take(): Uint8Array[] {
    this.cut();
    const { pieces } = this;
    this.pieces = [];
    this.bytesInPieces = 0;
    return pieces.reverse();
  }

  uint32(value: number): void {
    if (value >>> 0 !== value) throw new RangeError(`${value} is not a uint32`);
    let at = this.claim(value < 0x80 ? 1 : ((38 - Math.clz32(value)) / 7) >>> 0);
    const { slab } = this;
    for (; value > 0x7f; value >>>= 7) slab[at++] = value | 0x80;
    slab[at] = value;
  }

  bool(value: boolean): void {
    this.uint32(value ? 1 : 0);
  }

  double(value: number): void {
    const at = this.claim(8);
    this.view.setFloat64(at, value, true);
  }

  /** For the length in front of a whole message. */
  bigEndian32(value: number): void {
    const at = this.claim(4);
    this.view.setUint32(at, value);
  }

  bytes(value: Uint8Array): void {
    this.raw(value);
    this.uint32(value.length);
  }

  string(value: string): void {
    if (value.length > shortText || !this.triedAscii(value)) this.bytes(Buffer.from(value));
  }

  /** The array must not change afterwards. */
  raw(value: Uint8Array): void {
    if (value.length < uncopiedBytes) {
      const at = this.claim(value.length);
      return this.slab.set(value, at);
    }
    this.cut();
    this.pieces.push(value);
    this.bytesInPieces += value.length;
  }

  private triedAscii(value: string): boolean {
    const { length } = value;
    const at = this.claim(length + 1);
    const { slab } = this;
    let bits = 0;
    slab[at] = length;
    for (let i = 0; i < length; i++) bits |= slab[at + 1 + i] = value.charCodeAt(i);
    if (bits > 0x7f) this.at += length + 1;
    return bits <= 0x7f;
  }

  /** Returns where the next `size` bytes begin. It may replace the slab. */
  private claim(size: number): number {
    if (this.at < size) this.renew();
    return (this.at -= size);
  }

  private renew(): void {
    this.cut();
    this.slab = Buffer.allocUnsafeSlow(slabBytes);
    this.view = new DataView(this.slab.buffer);
    this.at = this.end = slabBytes;
  }

  private cut(): void {
    if (this.at === this.end) return;
    this.pieces.push(this.slab.subarray(this.at, this.end));
    this.bytesInPieces += this.end - this.at;
    this.end = this.at;
  }
}
