import { asLikeRecords, type PlainKind, type Shape, writeShape } from "../../common/shape.ts";
import type { Codec } from "../codec/index.ts";
import type { Blueprint } from "./blueprint.ts";

// Finds the shape of a type's state by calling its `state()`.

export interface StateShape {
  readonly shape: Shape;
  readonly written: string;
}

/** `state()` may be random, so only what all of these calls agree on counts. */
const samples = 8;
/** A `state()` that is slow, or may allocate memory that only its owner can free, is called this often. */
const costlySamples = 2;
const costlyMs = 100;
/** Every image holds the shape. One that has more fields loses its deepest levels. */
const fieldsMax = 512;
const levelsMax = 8;
/** A nested record with more keys is a dictionary. */
const nestedKeysMax = 128;
/** A number, a date, an id or a host's name. It may be the same in every sample, and differ on the next host. */
const dataKey = /^\d|\d{4}|\d.*[-.:]|[-.:].*\d/;

const builtIns = new Map<unknown, PlainKind>([
  [Array.prototype, "array"],
  [Map.prototype, "Map"],
  [Set.prototype, "Set"],
  [Date.prototype, "Date"],
  [RegExp.prototype, "RegExp"],
  [ArrayBuffer.prototype, "ArrayBuffer"],
]);
const noFields: ReadonlyMap<string, Shape> = new Map();
const known = new WeakMap<Blueprint, StateShape>();

/** "anything" if the codec does not get the state as it is, or if `state()` throws. */
export function stateShapeOf(blueprint: Blueprint): StateShape {
  let found = known.get(blueprint);
  if (found === undefined) {
    const shape = blueprint.hasPlainState ? sample(blueprint) : "anything";
    known.set(blueprint, (found = { shape, written: writeShape(shape) }));
  }
  return found;
}

/** The shape of a value without its fields. */
export function kindOf(value: unknown, codec: Codec): Shape {
  const type = typeof value;
  if (type === "number" || type === "string" || type === "boolean" || type === "bigint") return type;
  if (typeof value !== "object" || value === null) return "anything";
  const prototype = Object.getPrototypeOf(value) as object | null;
  const className = codec.classNames.get(prototype);
  if (className !== undefined || prototype === Object.prototype || prototype === null)
    return { className, fields: noFields };
  return builtIns.get(prototype) ?? (ArrayBuffer.isView(value) ? "typed array" : "anything");
}

function sample({ state, codec }: Blueprint): Shape {
  const startedAt = performance.now();
  const isCostly = (): boolean => codec.hasOwnEncodings || performance.now() - startedAt > costlyMs;
  try {
    let shape = shapeOf(state(), codec);
    for (let taken = 1; taken < samples && !(taken >= costlySamples && isCostly()); taken++)
      shape = commonPart(shape, shapeOf(state(), codec));
    return shape;
  } catch {
    // The first object to start reports the error, if it lasts.
    return "anything";
  }
}

function shapeOf(state: unknown, codec: Codec): Shape {
  for (let levels = levelsMax; levels > 0; levels--) {
    let fieldsLeft = fieldsMax;
    const describe = (value: unknown, holders: readonly unknown[]): Shape => {
      const kind = kindOf(value, codec);
      if (typeof kind === "string" || value instanceof Error || codec.encodesItself(value as object)) return kind;
      const entries = Object.entries(value as object).filter(([name]) => !dataKey.test(name));
      const isDictionary = holders.length > 0 && entries.length > nestedKeysMax;
      if (isDictionary || holders.length === levels || holders.includes(value)) return "anything";
      if ((fieldsLeft -= entries.length) < 0) return "anything";
      return { ...kind, fields: new Map(entries.map(([name, each]) => [name, describe(each, [...holders, value])])) };
    };
    const shape = describe(state, []);
    if (fieldsLeft >= 0) return shape;
  }
  return "anything";
}

function commonPart(a: Shape, b: Shape): Shape {
  const [one, other] = asLikeRecords(a, b) ?? [];
  if (one === undefined || other === undefined) return a === b ? a : "anything";
  const inBoth = [...one.fields].filter(([name]) => other.fields.has(name));
  return { ...one, fields: new Map(inBoth.map(([name, each]) => [name, commonPart(each, other.fields.get(name)!)])) };
}
