import { HandoverError } from "./error.ts";

/** Well within what the JSON readers of game engines take. It also stops a cycle. */
const nestingLevels = 60;

/** Bytes, with the keys and indexes that lead to them from the top of a value. */
export type Place = [path: (string | number)[], bytes: Uint8Array];

/** JSON.stringify, but a value that would come out as something else throws NotSerializable, with its path. */
export function toJson(value: unknown, name: string): string {
  const fault = faultIn(value, 0, undefined);
  if (fault === undefined) return JSON.stringify(value);
  throw new HandoverError("NotSerializable", `${name}${fault}, and only plain JSON can be sent`);
}

/**
 * Like `toJson`, but the value may hold bytes: they are added to `places`, and written as null. It throws a TypeError, so
 * that the browser's client need not bundle HandoverError.
 */
export function toJsonAndBytes(value: unknown, name: string, places: Place[]): string {
  const seen = { hasBytes: false };
  const fault = faultIn(value, 0, seen);
  if (fault === undefined) return JSON.stringify(seen.hasBytes ? withoutBytes(value, [], places) : value);
  throw new TypeError(`${name}${fault}, and a session carries only plain JSON and Uint8Arrays`);
}

/** The path is built on the way out, so that a good value costs no strings. */
function faultIn(value: unknown, level: number, seen: { hasBytes: boolean } | undefined): string | undefined {
  if (typeof value === "number") return Number.isFinite(value) ? undefined : ` is ${value}`;
  if (typeof value === "string" || typeof value === "boolean" || value === null) return undefined;
  if (typeof value !== "object") return value === undefined ? " is undefined" : ` is a ${typeof value}`;
  if (level === nestingLevels) return ` is a cycle, or is nested more than ${nestingLevels} deep`;
  if (Array.isArray(value)) {
    for (let index = 0; index < value.length; index++) {
      const fault = faultIn(value[index], level + 1, seen);
      if (fault !== undefined) return `[${index}]${fault}`;
    }
    return undefined;
  }
  const prototype = Object.getPrototypeOf(value) as object | null;
  // The second test admits a plain object of another realm, such as a frame's.
  if (prototype !== null && prototype !== Object.prototype && Object.getPrototypeOf(prototype) !== null) {
    if (!seen || !isBytes(value)) return ` is a ${value.constructor.name}`;
    seen.hasBytes = true;
    return undefined;
  }
  for (const key in value) {
    const field = (value as Record<string, unknown>)[key];
    const fault = field === undefined ? undefined : faultIn(field, level + 1, seen);
    if (fault !== undefined) return `.${key}${fault}`;
  }
  return undefined;
}

function isBytes(value: object): value is Uint8Array {
  // The tag admits a Buffer, and an array of another realm.
  return (value as Uint8Array)[Symbol.toStringTag] === "Uint8Array";
}

/** A copy of a checked value, with null for its bytes. JSON.stringify would turn a Buffer into a list of numbers. */
function withoutBytes(value: unknown, path: Place[0], places: Place[]): unknown {
  if (typeof value !== "object" || value === null) return value;
  if (isBytes(value)) {
    places.push([path, value]);
    return null;
  }
  const copy = (part: unknown, key: string | number): unknown =>
    typeof part === "object" ? withoutBytes(part, [...path, key], places) : part;
  if (Array.isArray(value)) return value.map(copy);
  return Object.fromEntries(Object.entries(value).map(([key, part]) => [key, copy(part, key)]));
}
