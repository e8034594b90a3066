import { plainCodec } from "../codec/index.ts";

/**
 * The written form of something that the SDK stores in an image or sends to another host. A schema spells out every
 * stored name, so renaming a TypeScript field cannot change a format. The codec turns the written form into bytes.
 */
export interface Schema<Value> {
  /** `now` is the moment from which the written times count, since hosts share no clock. */
  write(value: Value, now: number): unknown;
  /** Throws for something of another kind. */
  read(written: unknown, now: number): Value;
}

function expectKind(isRight: boolean, kind: string, written: unknown): asserts isRight {
  if (!isRight) throw new Error(`it holds a value of the type ${typeof written} where ${kind} belongs`);
}

const asItIs = (value: unknown): unknown => value;

function plain<Value>(kind: string, isRight: (written: unknown) => boolean): Schema<Value> {
  return {
    write: asItIs,
    read(written) {
      expectKind(isRight(written), kind, written);
      return written as Value;
    },
  };
}

export const text: Schema<string> = plain("a string", (written) => typeof written === "string");
export const number: Schema<number> = plain("a number", (written) => typeof written === "number");
export const flag: Schema<boolean> = plain("a boolean", (written) => typeof written === "boolean");
export const bytes: Schema<Buffer> = plain("a Buffer", (written) => written instanceof Buffer);

export function oneOf<const Word extends string>(...words: Word[]): Schema<Word> {
  return plain(words.join(" or "), (written) => words.includes(written as Word));
}

/** A time on this host's clock, written as how long it is until then. */
export const timeAhead: Schema<number> = {
  write: (at, now) => at - now,
  read: (written, now) => now + number.read(written, now),
};

/** A time on this host's clock, written as how long ago it was. */
export const timeAgo: Schema<number> = {
  write: (at, now) => now - at,
  read: (written, now) => now - number.read(written, now),
};

export function optional<Value>(schema: Schema<Value>): Schema<Value | undefined> {
  return {
    write: (value, now) => (value === undefined ? undefined : schema.write(value, now)),
    read: (written, now) => (written === undefined ? undefined : schema.read(written, now)),
  };
}

export function list<Item>(item: Schema<Item>): Schema<Item[]> {
  return {
    write: item.write === asItIs ? asItIs : (items, now) => items.map((each) => item.write(each, now)),
    read(written, now) {
      expectKind(Array.isArray(written), "a list", written);
      return written.map((each) => item.read(each, now));
    },
  };
}

export function pair<First, Second>(first: Schema<First>, second: Schema<Second>): Schema<[First, Second]> {
  return {
    write: (value, now) => [first.write(value[0], now), second.write(value[1], now)],
    read(written, now) {
      expectKind(Array.isArray(written), "a pair", written);
      return [first.read(written[0], now), second.read(written[1], now)];
    },
  };
}

export function map<Entry>(entry: Schema<Entry>): Schema<Map<string, Entry>> {
  return {
    write: (entries, now) => new Map(Array.from(entries, ([key, each]) => [key, entry.write(each, now)])),
    read(written, now) {
      expectKind(written instanceof Map, "a Map", written);
      return new Map(Array.from(written, ([key, each]) => [text.read(key, now), entry.read(each, now)]));
    },
  };
}

/** A set of strings, which is left out while it is empty. */
export const names: Schema<Set<string>> = {
  write: (values) => (values.size === 0 ? undefined : [...values]),
  read: (written, now) => new Set(list(text).read(written ?? [], now)),
};

/** Gives every field of `Value` its written name and its schema. A reader skips the fields that it does not know. */
export function record<Value>(fields: {
  readonly [Field in keyof Required<Value>]: readonly [name: string, schema: Schema<Value[Field]>];
}): Schema<Value> {
  const rows = Object.entries(fields as Record<string, readonly [string, Schema<unknown>]>);
  return {
    write(value, now) {
      const written: Record<string, unknown> = {};
      for (const [field, [name, schema]] of rows) {
        const each = schema.write(value[field as keyof Value], now);
        if (each !== undefined) written[name] = each;
      }
      return written;
    },
    read(written, now) {
      expectKind(typeof written === "object" && written !== null, "a record", written);
      const value: Record<string, unknown> = {};
      for (const [field, [name, schema]] of rows) value[field] = schema.read(Reflect.get(written, name), now);
      return value as Value;
    },
  };
}

/** For the payload of one of the SDK's own messages, which holds durations and no times. */
export function encodeAs<Value>(schema: Schema<Value>, value: Value): Uint8Array {
  return plainCodec.encode(schema.write(value, 0), "payload", { skims: true });
}

export function decodeAs<Value>(schema: Schema<Value>, payload: Uint8Array): Value {
  return schema.read(plainCodec.decode(payload), 0);
}
