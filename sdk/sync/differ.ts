import { HandoverError } from "../../common/error.ts";
import { limits } from "../../common/limits.ts";
import { ByteWriter } from "../codec/writer.ts";
import { Edit } from "./edit.ts";
import * as format from "./format.ts";
import type { Key, Kind, Precision } from "./format.ts";
import { type Cell, haveSameKeys, isInteger, Shadow, tooLarge, writeCell } from "./shadow.ts";

// Bound here for speed, as in the codec.
const { Change, fieldsPerByte, moreFields, stepOf, Tag, toSteps, zigzag } = format;

/** Past this, an object is a dictionary, and the bits of its fields would outweigh its changes. */
const mostFields = 4 * fieldsPerByte;
const layoutsKept = 16;

/** A pass is synchronous, so all rooms share these. Each level is for the changes found while a value is being built. */
const writers = [new ByteWriter()];
let passes = 0;

/**
 * Compares one room's views with what its members have. A value that several views hold has one shadow, so in a pass it
 * is compared and encoded once, however many members see it. For that, every view that is kept has to be in every pass.
 */
export class Differ {
  readonly precision: Precision;
  /** The present pass and the one before it. No other differ has these numbers. */
  pass: number = 0;
  lastPass: number = 0;
  readonly #shadows = new WeakMap<object, Shadow>();
  readonly #path: Key[] = [];
  #layouts: Pick<Shadow, "keys" | "steps">[] = [];
  #level = 0;
  #writer = writers[0]!;
  #until = 0;

  constructor(precision: Precision) {
    this.precision = precision;
  }

  /** From now on the changes of the last pass are gone. */
  beginPass(): void {
    this.lastPass = this.pass;
    this.pass = ++passes;
    for (const writer of writers) writer.reset();
  }

  /**
   * Returns the shadow of `view`, and appends to `out` how that differs from `old`. Throws for what cannot be synced,
   * and `old` is then of no more use.
   */
  compare(old: Shadow | undefined, view: object, out?: ByteWriter): Shadow {
    this.#level = 0;
    const writer = (this.#writer = writers[0]!);
    const start = writer.size;
    this.#until = start + limits.viewBytes;
    const shadow = old === undefined ? this.#build(view, 0, 0) : this.#change(old, view, 0, 0);
    this.#checkSize();
    out?.repeat(writer, start, writer.size);
    return shadow as Shadow;
  }

  /** Lets other views find the shadow and its fields, even where the app makes them anew for each pass. */
  share(shadow: Shadow): void {
    for (const cell of [shadow, ...shadow.cells]) if (cell instanceof Shadow) this.#shadows.set(cell.source!, cell);
  }

  /** Writes nothing if the value is as the cell has it. Returns the cell that it has from now on. */
  #change(cell: Cell, value: unknown, step: number, depth: number): Cell {
    const writer = this.#writer;
    if (typeof value === "number") {
      const count = toSteps(value, step);
      if (count === cell) return cell;
      if (isInteger(count) && isInteger(cell)) return (writer.count(zigzag(count - cell)), count);
      if (Object.is(count, cell)) return cell;
    } else if (cell instanceof Shadow) {
      const isSame = cell.source === value && value !== undefined;
      if (cell.pass !== this.pass) {
        if (isSame || cell.kind === kindOf(value)) return this.#update(cell, value as object, depth);
      } else if (isSame) {
        writer.repeat(cell.writer!, cell.start, cell.end);
        this.#checkSize();
        return cell;
      }
    } else if (cell === value) return cell;
    else if (cell instanceof Uint8Array && value instanceof Uint8Array && Buffer.compare(cell, value) === 0)
      return cell;
    const next = this.#build(value, step, depth);
    writer.byte(Change.replace);
    writeCell(writer, next, undefined, this.#until);
    return next;
  }

  #update(shadow: Shadow, value: object, depth: number): Shadow {
    const writer = this.#writer;
    this.#checkDepth(depth);
    shadow.pass = this.pass;
    shadow.source = undefined;
    const start = writer.size;
    if (shadow.kind === Tag.object && hasFields(value, shadow.keys)) this.#changeFields(shadow, value, depth);
    else this.#edit(shadow, value, depth);
    shadow.source = value;
    shadow.writer = writer;
    shadow.start = start;
    shadow.end = writer.size;
    return shadow;
  }

  #changeFields({ cells, steps }: Shadow, value: object, depth: number): void {
    const writer = this.#writer;
    const start = writer.size;
    let end = start;
    let lastByteAt = -1;
    let byteAt = -1;
    let index = 0;
    for (const key in value) {
      const bit = index % fieldsPerByte;
      if (bit === 0) {
        byteAt = writer.size;
        writer.byte(Change.fields | moreFields);
      }
      const before = writer.size;
      this.#path[depth] = key;
      cells[index] = this.#change(cells[index], (value as Record<string, unknown>)[key], steps[index]!, depth + 1);
      index++;
      if (writer.size === before) continue;
      writer.increase(byteAt, 1 << bit);
      lastByteAt = byteAt;
      end = writer.size;
    }
    writer.truncate(end);
    if (end > start) writer.increase(lastByteAt, -moreFields);
  }

  #edit(shadow: Shadow, value: object, depth: number): void {
    const { kind } = shadow;
    const edit = new Edit(this.#writer, shadow);
    forEachEntry(kind, value, (entry, key) => {
      const step = this.#enter(shadow, key, depth);
      const index = kind === Tag.array ? edit.match(value as unknown[], key as number) : edit.find(key);
      if (index < 0) edit.insert(key, this.#build(entry, step, depth + 1), this.#until);
      else edit.endEntry(this.#change(edit.beginEntry(index), entry, step, depth + 1));
    });
    if (edit.end()) this.#noteSteps(shadow);
    this.#checkSize();
  }

  #build(value: unknown, step: number, depth: number): Cell {
    if (typeof value === "number") return toSteps(value, step);
    if (typeof value === "string" || typeof value === "boolean" || value === undefined || value === null) return value;
    if (value instanceof Uint8Array) return new Uint8Array(value);
    const kind = kindOf(value);
    if (kind === undefined) throw this.#fault(depth, `is ${describe(value)}`);
    const ownStep = kind === Tag.object ? 0 : step;
    const known = this.#shadows.get(value);
    if (known?.source === value && known.step === ownStep) return this.#bringUpToDate(known, depth);
    this.#checkDepth(depth);
    const shadow = new Shadow(kind, ownStep);
    forEachEntry(kind, value, (entry, key) => {
      shadow.cells.push(this.#build(entry, this.#enter(shadow, key, depth), depth + 1));
      if (kind !== Tag.array) shadow.keys.push(key);
    });
    this.#noteSteps(shadow);
    shadow.source = value;
    shadow.pass = this.pass;
    this.#shadows.set(value, shadow);
    return shadow;
  }

  /** The views that hold the shadow already will want its change, and the one that is gaining it must not have that. */
  #bringUpToDate(shadow: Shadow, depth: number): Shadow {
    if (shadow.pass === this.pass) return shadow;
    const [writer, until] = [this.#writer, this.#until];
    this.#writer = writers[++this.#level] ??= new ByteWriter();
    this.#until = this.#writer.size + limits.viewBytes;
    this.#update(shadow, shadow.source!, depth);
    this.#level--;
    [this.#writer, this.#until] = [writer, until];
    return shadow;
  }

  /** Returns the entry's step. */
  #enter({ kind, step }: Shadow, key: Key, depth: number): number {
    if (typeof key !== "string" && (typeof key !== "number" || Number.isNaN(key)))
      throw this.#fault(depth, `has ${describe(key)} as a key, where only strings and numbers can be`);
    this.#path[depth] = key;
    return stepOf(this.precision, kind, key, step);
  }

  /** Objects with the same fields share one list of them, which keeps a room's shadows small enough for the cache. */
  #noteSteps(shadow: Shadow): void {
    const { kind, keys } = shadow;
    if (kind !== Tag.object) return;
    let layout = this.#layouts.find((each) => haveSameKeys(each.keys, keys));
    if (layout === undefined) {
      layout = { keys, steps: keys.map((key) => stepOf(this.precision, kind, key, 0)) };
      if (keys.length <= mostFields) this.#layouts = [layout, ...this.#layouts.slice(0, layoutsKept - 1)];
    }
    shadow.keys = layout.keys;
    shadow.steps = layout.steps;
  }

  #checkDepth(depth: number): void {
    if (depth >= limits.viewNestingLevels)
      throw this.#fault(Math.min(depth, 8), `is a cycle, or is nested more than ${limits.viewNestingLevels} deep`);
  }

  #checkSize(): void {
    if (this.#writer.size > this.#until) throw tooLarge();
  }

  #fault(depth: number, what: string): HandoverError {
    const path = this.#path
      .slice(0, depth)
      .map((key) => (/^[a-z_]\w*$/i.test(`${key}`) ? `.${key}` : `[${JSON.stringify(key)}]`));
    return new HandoverError(
      "NotSerializable",
      `view${path.join("")} ${what}. A view holds only plain objects, arrays, Maps, Sets, bytes and JSON's values`,
    );
  }
}

export function isPlainObject(value: unknown): value is object {
  return kindOf(value) === Tag.object;
}

function kindOf(value: unknown): Kind | undefined {
  if (typeof value !== "object" || value === null) return undefined;
  const prototype: unknown = Object.getPrototypeOf(value);
  if (prototype === Object.prototype || prototype === null) return Tag.object;
  if (Array.isArray(value)) return Tag.array;
  return prototype === Map.prototype ? Tag.map : prototype === Set.prototype ? Tag.set : undefined;
}

function describe(value: unknown): string {
  if (value === null || value === undefined || typeof value === "number") return String(value);
  return typeof value === "object" ? `an instance of ${value.constructor?.name}` : `a ${typeof value}`;
}

function hasFields(value: object, keys: readonly Key[]): boolean {
  let index = 0;
  for (const key in value) if (key !== keys[index++]) return false;
  return index === keys.length && index <= mostFields;
}

function forEachEntry(kind: Kind, value: object, visit: (entry: unknown, key: Key) => void): void {
  if (kind === Tag.map) (value as Map<Key, unknown>).forEach(visit);
  else if (kind === Tag.set) for (const key of value as Set<Key>) visit(undefined, key);
  else if (kind === Tag.object) for (const key in value) visit((value as Record<string, unknown>)[key], key);
  else for (let index = 0; index < (value as unknown[]).length; index++) visit((value as unknown[])[index], index);
}
