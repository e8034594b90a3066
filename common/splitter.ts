import { Assembly } from "./assembly.ts";

export const headerBytes = 4;
const slabBytes = 64 * 2 ** 10;
/** With less room than this, a read would often have to be followed by another. */
const smallestRead = slabBytes / 4;

/** Cuts a byte stream into bodies, each of which follows its length. The bodies share the memory of the chunks. */
export class Splitter {
  private unfinished: Assembly | undefined;
  private isHeader = true;
  private neededBytes = headerBytes;
  private free: Buffer = Buffer.alloc(0);
  private readonly batchBytes: number;
  private readonly onBody: (body: Uint8Array) => void;

  constructor(batchBytes: number, onBody: (body: Uint8Array) => void) {
    this.batchBytes = batchBytes;
    this.onBody = onBody;
  }

  /** Where the next chunk is best read to, for a socket that lets one choose: a large body then needs no copy. */
  room(): Buffer {
    const missing = this.unfinished?.missing;
    if (missing !== undefined && missing.length >= smallestRead) return missing;
    return this.free.length >= smallestRead ? this.free : (this.free = Buffer.allocUnsafeSlow(slabBytes));
  }

  /** Throws for a body past the limit. */
  add(chunk: Buffer, length: number = chunk.length): void {
    if (chunk === this.free) this.free = chunk.subarray(length);
    for (let at = 0; at < length || this.neededBytes === 0;) {
      const { neededBytes, isHeader } = this;
      let bytes = chunk;
      let start = at;
      if (this.unfinished === undefined && length - at >= neededBytes) at += neededBytes;
      else {
        at += (this.unfinished ??= new Assembly(neededBytes)).add(chunk.subarray(at, length));
        if (!this.unfinished.isComplete) return;
        [bytes, start, this.unfinished] = [this.unfinished.bytes, 0, undefined];
      }
      this.isHeader = !isHeader;
      this.neededBytes = isHeader ? bytes.readUInt32BE(start) : headerBytes;
      if (this.neededBytes > this.batchBytes) throw oversized(this.neededBytes, this.batchBytes);
      if (!isHeader) this.onBody(new Uint8Array(bytes.buffer, bytes.byteOffset + start, neededBytes));
    }
  }
}

export function oversized(bytes: number, batchBytes: number): Error {
  return new Error(`a batch has ${bytes} bytes, and the limit is ${batchBytes}`);
}
