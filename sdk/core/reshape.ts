import {
  asLikeRecords,
  fieldPath,
  kindChange,
  kindsDiffer,
  readShape,
  type RecordShape,
  type Shape,
  writeShape,
} from "../../common/shape.ts";
import type { Codec } from "../codec/index.ts";
import type { Blueprint } from "./blueprint.ts";
import { kindOf, stateShapeOf } from "./state-shape.ts";

// Fits a state that was saved under another shape, and the same `stateVersion`, to its type's own shape.
//
// A field that the state lacks is either new or deleted, and the recorded shape tells which. So the shape that is recorded
// next also has the fields of other releases, and a field that was deleted before a rollback is not new after it.

type Fields = Record<string, unknown>;
/** The way to a value. Each step is a field, with the class of the record that has it. */
type Path = readonly { readonly name: string; readonly className: string | undefined }[];

/** A field that this release does not know, and the record in which it was restored. */
export interface KeptField {
  readonly path: Path;
  readonly holder: object;
}

export interface Reshaped {
  readonly state: unknown;
  /** The written shape to record from now on. */
  readonly shape: string;
  /** The paths of the fields that got their values from `state()`. */
  readonly filled: readonly string[];
  readonly kept: KeptField[];
}

/** How one recorded shape differs from the type's own. */
interface Plan {
  readonly gained: Path[];
  readonly lost: Path[];
  readonly retyped: { readonly path: Path; readonly from: Shape; readonly to: Shape }[];
  merged: string;
}

const plansKept = 64;
const plans = new WeakMap<Blueprint, Map<string | undefined, Plan>>();

/**
 * Throws if a field has a kind that this release does not expect. `recorded` is undefined for an image that 0.1.0 wrote.
 * Then only top-level fields are filled, since games seldom delete those, and often delete the keys of a nested record.
 */
export function reshape(blueprint: Blueprint, saved: unknown, recorded: string | undefined): Reshaped {
  const { codec } = blueprint;
  const { lost, retyped, merged } = planFor(blueprint, recorded);
  for (const { path, from, to } of retyped) {
    if (!kindsDiffer(kindOf(valueAt(saved, path, codec), codec), to)) continue;
    const advice = `raise \`stateVersion\`, and add \`migrate.from[${blueprint.stateVersion}]\``;
    throw new Error(`${kindChange(nameOf(path), from, to)}; ${advice}`);
  }

  const { state, filled } = withNewFields(blueprint, saved, recorded);
  const kept: KeptField[] = [];
  let shape = merged;
  for (const path of lost) {
    const holder = holderOf(state, path, codec);
    if (holder === undefined) shape = without(shape, path);
    else if (Object.hasOwn(holder, path.at(-1)!.name)) kept.push({ path, holder });
  }
  return { state, shape, filled, kept };
}

/** Gives the fields that the recorded shape lacks their values from `state()`, unless the state has them. */
export function withNewFields(
  blueprint: Blueprint,
  saved: unknown,
  recorded: string | undefined,
): Pick<Reshaped, "state" | "filled"> {
  const { codec } = blueprint;
  let state = saved;
  let first: unknown;
  const filled: string[] = [];
  for (const path of planFor(blueprint, recorded).gained) {
    if (holderOf(state, path, codec) === undefined || has(state, path, codec)) continue;
    first ??= blueprint.firstState();
    if (!has(first, path, codec)) continue;
    state = withField(state as Fields, path, valueAt(first, path, codec));
    filled.push(nameOf(path));
  }
  return { state, filled };
}

/**
 * The shape to record for a state that had `kept` when it was restored. It takes the fields that are gone out of `kept`.
 * Code that replaces a whole record, as at the start of a round, drops the fields that it does not know. Those were not
 * deleted, so they leave the shape, and the release that knows them fills them again.
 */
export function shapeWithKept(shape: string, kept: KeptField[], state: unknown, codec: Codec): string {
  let recorded = shape;
  for (let index = kept.length - 1; index >= 0; index--) {
    const { path, holder } = kept[index]!;
    if (has(state, path, codec)) continue;
    if (holderOf(state, path, codec) !== holder) recorded = without(recorded, path);
    kept.splice(index, 1);
  }
  return recorded;
}

function planFor(blueprint: Blueprint, recorded: string | undefined): Plan {
  let known = plans.get(blueprint);
  if (known === undefined || known.size > plansKept) plans.set(blueprint, (known = new Map()));
  let plan = known.get(recorded);
  if (plan === undefined) {
    const own = stateShapeOf(blueprint).shape;
    const withNoFields = typeof own === "string" ? own : { ...own, fields: new Map() };
    known.set(recorded, (plan = { gained: [], lost: [], retyped: [], merged: "" }));
    plan.merged = writeShape(merge(recorded === undefined ? withNoFields : readShape(recorded), own, [], plan));
  }
  return plan;
}

function merge(from: Shape, to: Shape, path: Path, plan: Plan): Shape {
  if (kindsDiffer(from, to)) plan.retyped.push({ path, from, to });
  const [before, after] = asLikeRecords(from, to) ?? [];
  if (before === undefined || after === undefined) return to;
  const { className } = after;
  const fields = new Map<string, Shape>();
  for (const name of new Set([...after.fields.keys(), ...before.fields.keys()])) {
    const [old, own] = [before.fields.get(name), after.fields.get(name)];
    const inner = [...path, { name, className }];
    if (old === undefined) plan.gained.push(inner);
    if (own === undefined) plan.lost.push(inner);
    fields.set(name, old !== undefined && own !== undefined ? merge(old, own, inner, plan) : (own ?? old!));
  }
  return { className, fields };
}

function without(written: string, path: Path): string {
  const shape = readShape(written);
  let holder = shape as RecordShape;
  for (const { name } of path.slice(0, -1)) holder = holder.fields.get(name) as RecordShape;
  (holder.fields as Map<string, Shape>).delete(path.at(-1)!.name);
  return writeShape(shape);
}

function nameOf(path: Path): string {
  return path.reduce((parent, { name }) => fieldPath(parent, name), "state");
}

/** The record in which the path's last field belongs. Undefined if the game has put something else on the way to it. */
function holderOf(state: unknown, path: Path, codec: Codec): Fields | undefined {
  let value = state;
  for (let step = 0; ; step++) {
    const { name, className } = path[step]!;
    const kind = kindOf(value, codec);
    if (typeof kind === "string" || kind.className !== className) return undefined;
    if (step === path.length - 1) return value as Fields;
    value = Object.hasOwn(value as Fields, name) ? (value as Fields)[name] : undefined;
  }
}

function has(state: unknown, path: Path, codec: Codec): boolean {
  const holder = holderOf(state, path, codec);
  return holder !== undefined && Object.hasOwn(holder, path.at(-1)!.name);
}

function valueAt(state: unknown, path: Path, codec: Codec): unknown {
  if (path.length === 0) return state;
  return has(state, path, codec) ? holderOf(state, path, codec)![path.at(-1)!.name] : undefined;
}

/** A record is changed in place, since others may hold it too. One that is locked gives way to a copy with the same lock. */
function withField(record: Fields, [step, ...rest]: Path, field: unknown): Fields {
  const { name } = step!;
  const value = rest.length === 0 ? field : withField(record[name] as Fields, rest, field);
  if (rest.length > 0 && value === record[name]) return record;
  const property = { value, writable: true, enumerable: true, configurable: true };
  if (Object.isExtensible(record)) return Object.defineProperty(record, name, property);
  const copy = Object.setPrototypeOf({ ...record, [name]: value }, Object.getPrototypeOf(record) as object) as Fields;
  if (Object.isFrozen(record)) return Object.freeze(copy);
  return Object.isSealed(record) ? Object.seal(copy) : Object.preventExtensions(copy);
}
