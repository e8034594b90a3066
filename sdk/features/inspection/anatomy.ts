// Takes any value apart without running a line of the app's: no getter, iterator, `toJSON` or proxy trap.
import { types } from "node:util";

/** Stands for a value that cannot be read, or that JSON cannot hold. */
export class Remark {
  readonly #text: string;

  constructor(text: string) {
    this.#text = text;
  }

  /** For the app's values, since `instanceof` would run a proxy's trap. */
  static is(value: unknown): value is Remark {
    return #text in Object(value);
  }

  get text(): string {
    return this.#text;
  }
}

export interface Anatomy {
  readonly form: "record" | "list" | "map";
  /** Undefined for a plain object or array. */
  readonly className: string | undefined;
  readonly size: number;
  /** Made one at a time, since most of a large collection is never looked at. */
  readonly entries: Iterable<readonly [key: unknown, value: unknown]>;
  /** Looks up one step of a path. Returns nothing if there is no such entry. */
  find?(step: string): [value: unknown] | undefined;
}

const typedArray = Object.getPrototypeOf(Uint8Array.prototype) as object;

/** A value that has no parts comes back as a Remark. */
export function anatomyOf(value: object): Anatomy | Remark {
  if (types.isProxy(value)) return new Remark("a Proxy");
  if (typeof value === "function") return new Remark("a function");
  if (types.isDate(value)) return new Remark(`Date ${new Date(Date.prototype.getTime.call(value)).toJSON()}`);
  if (types.isRegExp(value)) return new Remark(`RegExp ${String(Reflect.get(RegExp.prototype, "source", value))}`);
  const className = classNameOf(value);
  if (types.isMap(value)) {
    const size = Reflect.get(Map.prototype, "size", value) as number;
    const find = (step: string): [unknown] | undefined => {
      const key = [step, Number(step || NaN)].find((each) => Map.prototype.has.call(value, each));
      return key === undefined ? undefined : [Map.prototype.get.call(value, key)];
    };
    return { form: "map", className: className ?? "Map", size, entries: Map.prototype.entries.call(value), find };
  }
  if (types.isSet(value)) {
    const size = Reflect.get(Set.prototype, "size", value) as number;
    return { form: "list", className, size, entries: numbered(Set.prototype.values.call(value)) };
  }
  if (types.isAnyArrayBuffer(value)) return listOf(new Uint8Array(value), className);
  if (Array.isArray(value) || types.isTypedArray(value))
    return listOf(value, className === "Array" ? undefined : className);
  // Reading an error's stack would have it formatted, which an app can take over.
  const keys = types.isNativeError(value)
    ? Object.getOwnPropertyNames(value).filter((key) => key !== "stack")
    : Object.keys(value);
  const find = (step: string): [unknown] | undefined => (keys.includes(step) ? [fieldOf(value, step)] : undefined);
  return { form: "record", className, size: keys.length, entries: fieldsOf(value, keys), find };
}

function listOf(list: object, className: string | undefined): Anatomy {
  const size = Array.isArray(list) ? list.length : (Reflect.get(typedArray, "length", list) as number);
  const find = (step: string): [unknown] | undefined =>
    /^\d+$/.test(step) && Number(step) < size ? [fieldOf(list, Number(step))] : undefined;
  return { form: "list", className, size, entries: fieldsOf(list, upTo(size)), find };
}

function fieldOf(holder: object, key: string | number): unknown {
  const descriptor = Object.getOwnPropertyDescriptor(holder, key);
  if (descriptor === undefined) return new Remark("empty");
  return "value" in descriptor ? descriptor.value : new Remark("a getter");
}

function classNameOf(value: object): string | undefined {
  const ownField = (holder: unknown, key: string): unknown =>
    Object(holder) === holder && !types.isProxy(holder) ? fieldOf(holder as object, key) : undefined;
  const name = ownField(ownField(Object.getPrototypeOf(value), "constructor"), "name");
  return typeof name === "string" && name !== "Object" ? name : undefined;
}

function* fieldsOf(holder: object, keys: Iterable<string | number>): Generator<[string | number, unknown]> {
  for (const key of keys) yield [key, fieldOf(holder, key)];
}

function* numbered(values: Iterable<unknown>): Generator<[number, unknown]> {
  let index = 0;
  for (const value of values) yield [index++, value];
}

function* upTo(end: number): Generator<number> {
  for (let index = 0; index < end; index++) yield index;
}
