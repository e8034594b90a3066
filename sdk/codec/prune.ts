import { messageOf } from "../../common/error.ts";
import { limits } from "../../common/limits.ts";
import type { Codec } from "./index.ts";
import { mapValueStep, propertyStep } from "./uncarriable.ts";

export interface Pruned {
  /** A value that the codec carries. It shares all that was sound with the original, which is unchanged. */
  readonly value: unknown;
  /** What was left out, each as its path and the reason. */
  readonly faults: readonly string[];
}

const leftOut = Symbol();
/** Each level costs one more encoding of what is below it, so a fault deeper than this takes its container with it. */
const deepest = Math.min(64, limits.nestingLevels);

/** Finds everything in a value that `codec` refuses, and makes a copy without it. */
export function prune(codec: Codec, root: unknown, rootName: string): Pruned {
  const faults: string[] = [];
  const copies = new Map<unknown, object>();
  const faultIn = (value: unknown, path: string): string | undefined => {
    try {
      codec.encode(value, path);
      return undefined;
    } catch (caught) {
      return messageOf(caught);
    }
  };
  const visit = (value: unknown, path: string, depth: number): unknown => {
    if (copies.has(value)) return copies.get(value);
    const fault = faultIn(value, path);
    if (fault === undefined) return value;
    const copy = depth < deepest ? emptyLike(codec, value) : undefined;
    if (copy === undefined || faultIn(copy, path) !== undefined) return (faults.push(fault), leftOut);
    copies.set(value, copy);
    const keep = (part: unknown, step: string, add: (kept: unknown) => unknown): void => {
      const kept = visit(part, path + step, depth + 1);
      if (kept !== leftOut) add(kept);
    };
    if (copy instanceof Map) {
      [...(value as Map<unknown, unknown>)].forEach(([key, part], index) =>
        keep(key, `.keys()[${index}]`, (kept) =>
          keep(part, mapValueStep(key, index), (entry) => copy.set(kept, entry)),
        ),
      );
    } else if (copy instanceof Set) {
      [...(value as Set<unknown>)].forEach((part, index) =>
        keep(part, `.values()[${index}]`, (kept) => copy.add(kept)),
      );
    } else if (Array.isArray(copy)) {
      copy.length = (value as unknown[]).length;
      (value as unknown[]).forEach((part, index) => keep(part, `[${index}]`, (kept) => (copy[index] = kept)));
    } else {
      for (const key of Reflect.ownKeys(value as object)) {
        const property = Object.getOwnPropertyDescriptor(value, key)!;
        const isPlain = typeof key === "string" && "value" in property && property.enumerable;
        const define = (kept: unknown): unknown =>
          Object.defineProperty(copy, key, { value: kept, writable: true, enumerable: true, configurable: true });
        if (isPlain) keep(property.value, propertyStep(key), define);
        else faults.push(`${path}${propertyStep(key)} is not a plain property, so it cannot be carried`);
      }
    }
    return copy;
  };
  const value = visit(root, rootName, 0);
  return { value: value === leftOut ? undefined : value, faults };
}

function emptyLike(codec: Codec, value: unknown): object | undefined {
  if (typeof value !== "object" || value === null || codec.encodesItself(value)) return undefined;
  const prototype: unknown = Object.getPrototypeOf(value);
  if (value instanceof Error || ArrayBuffer.isView(value)) return undefined;
  if (prototype === Map.prototype) return new Map();
  if (prototype === Set.prototype) return new Set();
  return prototype === Array.prototype ? [] : (Object.create(prototype as object | null) as object);
}
