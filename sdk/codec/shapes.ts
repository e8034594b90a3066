import type { Builder } from "./builders.ts";
import { inlineRange, shortTextTag } from "./format.ts";
import type { Reader } from "./reader.ts";

/** The prototype and keys that some objects share. */
export interface Shape {
  readonly prototype: object | null;
  readonly keys: readonly string[];
  /** Whether a key is also inherited, as `__proto__` is. Assigning it could run a setter. */
  readonly shadows: boolean;
  uses: number;
  builder: Builder | undefined;
}

const slots = 2 ** 10;
const longestDefinition = 2 ** 10;

/**
 * Shapes by the bytes that define them. Every value defines its own, and for a small one reading those keys again would
 * cost more than all the rest. A definition says where it ends, so input that begins with the same bytes means the same.
 */
export class KnownShapes {
  private readonly known = new Map<number, { readonly definition: Uint8Array; readonly shape: Shape }>();

  /** Passes over a definition that has been seen before. Any other is left to `parse`. */
  read(input: Reader, parse: () => Shape): Shape {
    const slot = slotOf(input);
    const known = this.known.get(slot);
    if (known !== undefined && input.skips(known.definition)) return known.shape;
    const left = input.left;
    const shape = parse();
    const size = left - input.left;
    if (size <= longestDefinition) this.known.set(slot, { definition: input.copyOfLast(size), shape });
    return shape;
  }
}

/** Hashes the length and the first and last character of each key, up to one that is not short ASCII. */
function slotOf(input: Reader): number {
  let at = 1 + Math.max(0, shortLength(input.peek(0)));
  let hash = input.peek(at++);
  for (let left = Math.min(hash, inlineRange); left > 0; left--) {
    const length = shortLength(input.peek(at));
    if (length <= 0) break;
    hash = (hash * 31 + length + 7 * input.peek(at + 1) + 131 * input.peek(at + length)) & 0xfffff;
    at += 1 + length;
  }
  return hash % slots;
}

function shortLength(tag: number): number {
  return tag < shortTextTag + inlineRange ? tag - shortTextTag : -1;
}
