import type { Classes } from "./classes.ts";
import { earlyShapeTag, inlineRange, Tag } from "./format.ts";
import type { ByteWriter } from "./writer.ts";

/** One walk of the encoder, and how many shapes it has defined. */
export interface Walk {
  readonly id: number;
  shapes: number;
}

interface Definition {
  readonly prototype: object | null;
  readonly keys: readonly string[];
  bytes: Uint8Array | undefined;
  /** The last walk that defined this shape, and the number that it has there. */
  walk: number;
  number: number;
}

const keysPerShape = 64;
const shapesPerFirstKey = 16;
const firstKeysKept = 1_024;
const longestKept = 2 ** 10;

/** The shapes that one codec has written. Every value defines its own, and most values repeat those of earlier ones. */
export class Definitions {
  readonly classes: Classes;
  private readonly byFirstKey = new Map<string | undefined, Definition[]>();

  constructor(classes: Classes) {
    this.classes = classes;
  }

  /** Begins a record. Returns false if it has no shape, and each key has to go before its value. */
  writeHead(out: ByteWriter, walk: Walk, prototype: object | null, keys: readonly string[]): boolean {
    // Only between walks, so that equal values always give equal bytes.
    if (walk.shapes === 0 && this.byFirstKey.size > firstKeysKept) this.byFirstKey.clear();
    const definition = keys.length > keysPerShape ? undefined : this.find(walk, prototype, keys);
    if (definition === undefined) {
      this.writeCount(out, Tag.dictionary, prototype, keys);
      return false;
    }
    if (definition.walk !== walk.id) this.define(out, walk, definition);
    else if (definition.number < inlineRange) out.byte(earlyShapeTag + definition.number);
    else {
      out.byte(Tag.shape);
      out.count(definition.number);
    }
    return true;
  }

  private find(walk: Walk, prototype: object | null, keys: readonly string[]): Definition | undefined {
    let candidates = this.byFirstKey.get(keys[0]);
    if (candidates === undefined) this.byFirstKey.set(keys[0], (candidates = []));
    for (const known of candidates) if (known.prototype === prototype && sameKeys(known.keys, keys)) return known;
    const place =
      candidates.length < shapesPerFirstKey ? candidates.length : candidates.findIndex((old) => old.walk !== walk.id);
    return place < 0 ? undefined : (candidates[place] = { prototype, keys, bytes: undefined, walk: 0, number: 0 });
  }

  private define(out: ByteWriter, walk: Walk, definition: Definition): void {
    const hasRecurred = definition.walk > 0;
    definition.walk = walk.id;
    definition.number = walk.shapes++;
    if (definition.bytes !== undefined) return out.raw(definition.bytes);
    const start = out.size;
    this.writeCount(out, Tag.newShape, definition.prototype, definition.keys);
    for (const key of definition.keys) out.text(key);
    if (hasRecurred && out.size - start <= longestKept) definition.bytes = out.copyFrom(start);
  }

  private writeCount(out: ByteWriter, tag: number, prototype: object | null, keys: readonly string[]): void {
    const name = this.classes.records.byPrototype.get(prototype);
    out.byte(tag);
    if (typeof name === "string") out.text(name);
    else out.byte(name === true ? Tag.true : Tag.null);
    out.count(keys.length);
  }
}

function sameKeys(a: readonly string[], b: readonly string[]): boolean {
  if (a.length !== b.length) return false;
  for (let i = 1; i < a.length; i++) if (a[i] !== b[i]) return false;
  return true;
}
