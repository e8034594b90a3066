const utf8 = new TextDecoder("utf-8", { ignoreBOM: true });

export function check(holds: boolean): asserts holds {
  if (!holds) throw new Error("a view's update is malformed");
}

/** Reads the scalars of an update, and never past its end. The codec's reader is too large for a page. */
export class UpdateReader {
  readonly #bytes: Uint8Array;
  #at = 0;

  constructor(bytes: Uint8Array) {
    this.#bytes = bytes;
  }

  get hasMore(): boolean {
    return this.#at < this.#bytes.length;
  }

  byte(): number {
    check(this.hasMore);
    return this.#bytes[this.#at++]!;
  }

  count(): number {
    for (let value = 0, scale = 1; ; scale *= 0x80) {
      const byte = this.byte();
      check((value += (byte & 0x7f) * scale) < 2 ** 53);
      if (byte < 0x80) return value;
    }
  }

  /** A copy. */
  bytes(size: number = this.count()): Uint8Array {
    check(this.#at + size <= this.#bytes.length);
    return new Uint8Array(this.#bytes.subarray(this.#at, (this.#at += size)));
  }

  text(): string {
    return utf8.decode(this.bytes());
  }
}
