/**
 * Bytes of a known length that come in parts. Each part is copied as it comes, so the copying overlaps the wait for the
 * next part, and the part's memory can be used again. Memory that has not been written to costs only addresses, so a
 * false length is harmless.
 */
export class Assembly {
  readonly bytes: Buffer;
  private filled = 0;

  constructor(length: number) {
    this.bytes = Buffer.allocUnsafe(length);
  }

  get isComplete(): boolean {
    return this.filled === this.bytes.length;
  }

  get missing(): Buffer {
    return this.bytes.subarray(this.filled);
  }

  /** Takes as much of `part` as is still missing, and returns how much that was. */
  add(part: Uint8Array): number {
    const taken = part.subarray(0, this.bytes.length - this.filled);
    // A part that was read into `missing` is in place already.
    if (taken.buffer !== this.bytes.buffer || taken.byteOffset !== this.bytes.byteOffset + this.filled)
      this.bytes.set(taken, this.filled);
    this.filled += taken.length;
    return taken.length;
  }
}
