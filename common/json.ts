import { HandoverError } from "./error.ts";

/** Well within what the JSON readers of game engines take. It also stops a cycle. */
const nestingLevels = 60;

/** JSON.stringify, but a value that would come out as something else throws NotSerializable, with its path. */
export function toJson(value: unknown, name: string): string {
  const fault = faultIn(value, 0);
  if (fault === undefined) return JSON.stringify(value);
  throw new HandoverError("NotSerializable", `${name}${fault}, and a session carries only plain JSON`);
}

/** The path is built on the way out, so that a good value costs no strings. */
function faultIn(value: unknown, level: number): string | undefined {
  if (typeof value === "number") return Number.isFinite(value) ? undefined : ` is ${value}`;
  if (typeof value === "string" || typeof value === "boolean" || value === null) return undefined;
  if (typeof value !== "object") return value === undefined ? " is undefined" : ` is a ${typeof value}`;
  if (level === nestingLevels) return ` is a cycle, or is nested more than ${nestingLevels} deep`;
  if (Array.isArray(value)) {
    for (let index = 0; index < value.length; index++) {
      const fault = faultIn(value[index], level + 1);
      if (fault !== undefined) return `[${index}]${fault}`;
    }
    return undefined;
  }
  const prototype = Object.getPrototypeOf(value) as object | null;
  // The second test admits a plain object of another realm, such as a frame's.
  if (prototype !== null && prototype !== Object.prototype && Object.getPrototypeOf(prototype) !== null) {
    return ` is a ${value.constructor.name}`;
  }
  for (const key in value) {
    const field = (value as Record<string, unknown>)[key];
    const fault = field === undefined ? undefined : faultIn(field, level + 1);
    if (fault !== undefined) return `.${key}${fault}`;
  }
  return undefined;
}

/** The end of a frame whose last argument is `value`, which is left out if it is undefined. */
export function lastArgument(value: unknown, name: string): string {
  return value === undefined ? "]" : `,${toJson(value, name)}]`;
}
