import type { Address } from "../api/calls.ts";
import {
  Change,
  fieldsPerByte,
  fromSteps,
  type Key,
  type Kind,
  moreFields,
  type Precision,
  Op,
  stepOf,
  Tag,
  unzigzag,
  Update,
} from "./format.ts";
import { check, UpdateReader } from "./reader.ts";

/** A value as the server sent it. A number is a count of its step. */
type Cell = undefined | null | boolean | number | string | Uint8Array | Mirror;

/** The client's record of one object or collection. Updates build on this, so a page that writes to `value` breaks nothing. */
class Mirror {
  readonly kind: Kind;
  readonly value: object;
  keys: Key[] = [];
  cells: Cell[] = [];

  constructor(kind: Kind) {
    this.kind = kind;
    this.value = kind === Tag.object ? {} : kind === Tag.array ? [] : kind === Tag.map ? new Map() : new Set();
  }
}

const constants = [undefined, null, false, true];
const exact: Precision = { fields: new Map(), others: 0 };

/** What an update is about. There is no room once the Actor has left it, and a change is about the room before. */
export function readHead(bytes: Uint8Array): { kind: number; room?: Address; reader: UpdateReader } {
  const reader = new UpdateReader(bytes);
  const kind = reader.count();
  check(kind <= Update.failed);
  const isNamed = kind === Update.snapshot || kind === Update.failed;
  return { kind, reader, room: isNamed ? { type: reader.text(), id: reader.text() } : undefined };
}

/** A client's live copy of one view. Its objects keep their identity, also through a snapshot. */
export class ViewCopy {
  tick: number = 0;
  time: number = 0;
  input: number = 0;
  /** The objects and collections of the view that the last update changed, or changed something in. */
  changed: Set<unknown> = new Set();
  readonly #root = new Mirror(Tag.object);
  #precision = exact;
  #reader!: UpdateReader;

  get view(): object {
    return this.#root.value;
  }

  /** Takes the rest of a snapshot or a change. Throws if that is malformed. */
  apply(kind: number, reader: UpdateReader): void {
    const isSnapshot = kind === Update.snapshot;
    this.#reader = reader;
    for (const name of ["tick", "time", "input"] as const)
      this[name] = (isSnapshot ? 0 : this[name]) + unzigzag(reader.count());
    if (isSnapshot) {
      const [others, fields] = [this.#read(undefined, undefined, 0), this.#read(undefined, undefined, 0)];
      check(typeof others === "number" && fields instanceof Mirror && fields.kind === Tag.map);
      this.#precision = { others, fields: fields.value as Map<string, number> };
    }
    // V8 grows a Set that has been cleared in its old generation, which would then need a full collection every second.
    this.changed = new Set();
    const root = this.#root;
    if (isSnapshot || reader.hasMore)
      check(root === (isSnapshot ? this.#read(root, undefined, 0) : this.#change(root, 0)));
    check(!reader.hasMore);
  }

  #change(cell: Cell, step: number): Cell {
    const reader = this.#reader;
    let head = cell instanceof Mirror ? reader.byte() : reader.count();
    if (head === Change.replace) return this.#read(cell, undefined, step);
    if (typeof cell === "number") return cell + unzigzag(head);
    check(cell instanceof Mirror);
    if (head === Change.edit) return this.#edit(cell, step);
    for (let first = 0; ; first += fieldsPerByte, head = reader.byte()) {
      check(cell.kind === Tag.object && head >= Change.fields);
      for (let bit = 0; bit < fieldsPerByte; bit++) if (head & (1 << bit)) this.#changeEntry(cell, first + bit, step);
      if (!(head & moreFields)) return cell;
    }
  }

  #changeEntry(mirror: Mirror, index: number, outer: number): void {
    const { kind, keys, cells } = mirror;
    check(index < cells.length);
    const step = stepOf(this.#precision, kind, keys[index]!, outer);
    const old = cells[index];
    const cell = (cells[index] = this.#change(old, step));
    if (cell !== old) put(mirror, index, step);
    if (this.#differs(old, cell)) this.changed.add(mirror.value);
  }

  #edit(mirror: Mirror, outer: number): Mirror {
    const { kind, keys: oldKeys, cells: oldCells } = mirror;
    const keys: Key[] = [];
    const cells: Cell[] = [];
    let isRearranged = false;
    let cursor = 0;
    let taken = 0;
    for (let isLast = false; !isLast;) {
      const head = this.#reader.count();
      const op = head % 4;
      isLast = head === Op.keep;
      let count = isLast ? oldCells.length - cursor : (head - op) / 4;
      isRearranged ||= op >= Op.insert;
      if (op === Op.jump) cursor += unzigzag(count);
      else if (op === Op.insert) while (count-- > 0) this.#readEntry(kind, keys, cells, outer);
      else {
        check(cursor >= 0 && cursor + count <= oldCells.length && (taken += count) <= oldCells.length);
        for (; count > 0; count--, cursor++) {
          if (op === Op.change) this.#changeEntry(mirror, cursor, outer);
          keys.push(oldKeys[cursor]!);
          cells.push(oldCells[cursor]);
        }
      }
    }
    return isRearranged ? this.#refill(mirror, keys, cells, outer) : mirror;
  }

  /** A whole value. Where `old` is of the same kind it is changed into that value, so the page sees only what differs. */
  #read(old: Cell, model: Cell, step: number): Cell {
    const reader = this.#reader;
    const tag = reader.count();
    if (tag >= Tag.integer) return unzigzag(tag - Tag.integer);
    if (tag < Tag.float) return constants[tag];
    if (tag === Tag.float) return new DataView(reader.bytes(8).buffer).getFloat64(0, true);
    if (tag === Tag.text) return reader.text();
    if (tag === Tag.bytes) {
      const bytes = reader.bytes();
      const isSame =
        old instanceof Uint8Array && old.length === bytes.length && old.every((byte, at) => byte === bytes[at]);
      return isSame ? old : bytes;
    }
    if (tag === Tag.likeModel && typeof model === "string") return model;
    const kind = (tag === Tag.likeModel ? Tag.object : tag) as Kind;
    const mirror = old instanceof Mirror && old.kind === kind ? old : new Mirror(kind);
    const olds = mirror === old ? new Map(old.cells.map((cell, index) => [old.keys[index]!, cell])) : undefined;
    const keys: Key[] = [];
    const cells: Cell[] = [];
    if (tag === Tag.likeModel) {
      check(model instanceof Mirror && model.kind === kind);
      model.keys.forEach((key, index) => {
        keys.push(key);
        cells.push(this.#read(olds?.get(key), model.cells[index], stepOf(this.#precision, kind, key, step)));
      });
    } else for (let count = reader.count(); count > 0; count--) this.#readEntry(kind, keys, cells, step, olds);
    return this.#refill(mirror, keys, cells, step);
  }

  #readEntry(kind: Kind, keys: Key[], cells: Cell[], outer: number, olds?: Map<Key, Cell>): void {
    const key = kind === Tag.array ? keys.length : this.#read(undefined, undefined, 0);
    check(typeof key === "string" || (typeof key === "number" && kind !== Tag.object));
    keys.push(key);
    const step = stepOf(this.#precision, kind, key, outer);
    cells.push(kind === Tag.set ? undefined : this.#read(olds?.get(key), cells.at(-1), step));
  }

  #refill(mirror: Mirror, keys: Key[], cells: Cell[], outer: number): Mirror {
    const { kind, value, keys: oldKeys, cells: oldCells } = mirror;
    mirror.keys = kind === Tag.array ? [...keys.keys()] : keys;
    mirror.cells = cells;
    const isRearranged = keys.length !== oldKeys.length || mirror.keys.some((key, index) => key !== oldKeys[index]);
    if (isRearranged || cells.some((cell, index) => this.#differs(oldCells[index], cell))) this.changed.add(value);
    if (isRearranged) {
      if (kind === Tag.array) (value as unknown[]).length = 0;
      else if (kind !== Tag.object) (value as Set<Key>).clear();
      else for (const key of oldKeys) Reflect.deleteProperty(value, key);
    }
    keys.forEach((key, index) => put(mirror, index, stepOf(this.#precision, kind, key, outer)));
    return mirror;
  }

  #differs(old: Cell, cell: Cell): boolean {
    return !Object.is(old, cell) || (cell instanceof Mirror && this.changed.has(cell.value));
  }
}

function put({ kind, value, keys, cells }: Mirror, index: number, step: number): void {
  const cell = cells[index];
  const key = keys[index]!;
  const entry = cell instanceof Mirror ? cell.value : typeof cell === "number" ? fromSteps(cell, step) : cell;
  if (kind === Tag.map) (value as Map<Key, unknown>).set(key, entry);
  else if (kind === Tag.set) (value as Set<Key>).add(key);
  else if (key !== "__proto__") (value as Record<Key, unknown>)[key] = entry;
  else Object.defineProperty(value, key, { value: entry, enumerable: true, configurable: true });
}
