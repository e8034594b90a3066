/** The place of a kind in this list is its written form, so kinds are only ever added, and at the end. */
const plainKinds = [
  "anything",
  "number",
  "string",
  "boolean",
  "bigint",
  "array",
  "Map",
  "Set",
  "Date",
  "RegExp",
  "typed array",
  "ArrayBuffer",
] as const;

/** A value whose contents are no part of a shape. "anything" stands for null, undefined, and what is not known. */
export type PlainKind = (typeof plainKinds)[number];

export interface RecordShape {
  /** Set for an instance of a registered class. */
  readonly className: string | undefined;
  readonly fields: ReadonlyMap<string, Shape>;
}

/** The fields of a state, also the nested ones, and their kinds. */
export type Shape = PlainKind | RecordShape;

/**
 * The written form is this digit, and then JSON: a number for a plain kind, an object for a record, and a pair of a name
 * and an object for an instance. `{ gold: 0, bag: { items: [] } }` has the shape `1{"bag":{"items":5},"gold":1}`.
 */
const format = "1";

/** Equal shapes give equal text, whatever the order of their fields. */
export function writeShape(shape: Shape): string {
  return format + JSON.stringify(toJson(shape));
}

/** What this release cannot read counts as "anything", which is never refused. */
export function readShape(written: string): Shape {
  try {
    return written.startsWith(format) ? fromJson(JSON.parse(written.slice(format.length))) : "anything";
  } catch {
    return "anything";
  }
}

function toJson(shape: Shape): unknown {
  if (typeof shape === "string") return plainKinds.indexOf(shape);
  const names = [...shape.fields.keys()].toSorted();
  const fields = Object.fromEntries(names.map((name) => [name, toJson(shape.fields.get(name)!)]));
  return shape.className === undefined ? fields : [shape.className, fields];
}

function fromJson(json: unknown): Shape {
  if (typeof json === "number") return plainKinds[json] ?? "anything";
  const [className, fields] = Array.isArray(json) ? [String(json[0]), json[1] as unknown] : [undefined, json];
  if (typeof fields !== "object" || fields === null) return "anything";
  return { className, fields: new Map(Object.entries(fields).map(([name, each]) => [name, fromJson(each)])) };
}

/** Instances of two classes count as one kind, since a field may hold either of two subclasses. */
export function kindsDiffer(a: Shape, b: Shape): boolean {
  if (a === "anything" || b === "anything") return false;
  if (typeof a === "string" || typeof b === "string") return a !== b;
  return (a.className === undefined) !== (b.className === undefined);
}

/** Both shapes, if they are records of one class, so that their fields can be compared. */
export function asLikeRecords(a: Shape, b: Shape): [RecordShape, RecordShape] | undefined {
  return typeof a !== "string" && typeof b !== "string" && a.className === b.className ? [a, b] : undefined;
}

/** As in "a number". */
export function kindInWords(shape: Shape): string {
  if (typeof shape !== "string")
    return shape.className === undefined ? "a record" : `an instance of ${shape.className}`;
  return shape === "anything" ? shape : `${/^a/i.test(shape) ? "an" : "a"} ${shape}`;
}

export function fieldPath(parent: string, name: string): string {
  return /^[\p{L}_$][\p{L}\d_$]*$/u.test(name) ? `${parent}.${name}` : `${parent}[${JSON.stringify(name)}]`;
}

export function kindChange(path: string, from: Shape, to: Shape): string {
  return `${path} changes from ${kindInWords(from)} to ${kindInWords(to)}`;
}

export interface ShapeChanges {
  /** The paths of the fields that only one of the two shapes has. */
  readonly gained: string[];
  readonly lost: string[];
  /** A clause for each change that needs a migration. */
  readonly conflicts: string[];
  /** Those of them that are changes of kind. */
  readonly retyped: string[];
}

export function compareShapes(from: Shape, to: Shape): ShapeChanges {
  const changes: ShapeChanges = { gained: [], lost: [], conflicts: [], retyped: [] };
  compareAt("state", from, to, changes);
  return changes;
}

function compareAt(path: string, from: Shape, to: Shape, changes: ShapeChanges): void {
  if (kindsDiffer(from, to))
    for (const list of [changes.conflicts, changes.retyped]) list.push(kindChange(path, from, to));
  const [before, after] = asLikeRecords(from, to) ?? [];
  if (before === undefined || after === undefined) return;
  const onlyIn = (one: RecordShape, other: RecordShape): string[] =>
    [...one.fields.keys()].filter((name) => !other.fields.has(name)).map((name) => fieldPath(path, name));
  const [lost, gained] = [onlyIn(before, after), onlyIn(after, before)];
  changes.lost.push(...lost);
  changes.gained.push(...gained);
  if (lost.length > 0 && gained.length > 0)
    changes.conflicts.push(`it loses ${lost.join(", ")} and gains ${gained.join(", ")}, which looks like a rename`);
  for (const [name, field] of before.fields)
    compareAt(fieldPath(path, name), field, after.fields.get(name) ?? "anything", changes);
}
