import type { ByteWriter } from "../codec/writer.ts";
import { Change, type Key, Op, Tag, zigzag } from "./format.ts";
import { type Cell, type Shadow, writeEntry } from "./shadow.ts";

/** Up to this, an operation is one byte, so that its count can be raised where it stands. */
const fullOp = 4 * 31;
/** After so many searches for a key, an index of the keys costs less than more of them. */
const searchesBeforeIndex = 8;
/** How far an array is searched for an element that has shifted. */
const shiftReach = 8;

/** Writes how a collection's new entries are made from its old ones, and gives them to its shadow. */
export class Edit {
  /** The old entry that comes next, unless the edit jumps. */
  cursor: number = 0;
  readonly #writer: ByteWriter;
  readonly #shadow: Shadow;
  readonly #start: number;
  /** The new entries. While they are the old ones in the old order, they stay in the shadow. */
  #keys: Key[] | undefined = undefined;
  #cells: Cell[] | undefined = undefined;
  #unwrittenKeeps = 0;
  /** The last operation that was written, if its count can still be raised. */
  #op: number = Op.keep;
  #opAt = 0;
  #mark = 0;
  #changeAt = 0;
  #searches = 0;
  #index: Map<Key, number> | undefined = undefined;

  constructor(writer: ByteWriter, shadow: Shadow) {
    this.#writer = writer;
    this.#shadow = shadow;
    this.#start = writer.size;
    writer.byte(Change.edit);
  }

  /** The old entry with this key, or -1. */
  find(key: Key): number {
    const { keys } = this.#shadow;
    if (keys[this.cursor] === key) return this.cursor;
    if (keys[this.cursor + 1] === key) return this.cursor + 1;
    if (this.#searches++ < searchesBeforeIndex) return keys.indexOf(key);
    return (this.#index ??= new Map(keys.map((each, index) => [each, index]))).get(key) ?? -1;
  }

  /** The old element that an array's element at `at` follows from, or -1. A `shift` or `splice` then costs a few bytes. */
  match(array: readonly unknown[], at: number): number {
    const { cursor } = this;
    const { cells } = this.#shadow;
    if (cursor >= cells.length) return -1;
    const value = array[at];
    const isRecognisable = typeof value === "string" || typeof value === "object";
    if (!isRecognisable || stemsFrom(cells[cursor], value) || stemsFrom(cells[cursor + 1], array[at + 1]))
      return cursor;
    for (let reach = 1; reach <= shiftReach; reach++) {
      if (stemsFrom(cells[cursor + reach], value)) return cursor + reach;
      if (stemsFrom(cells[cursor], array[at + reach])) return -1;
    }
    return cursor;
  }

  /** Turns to an old entry. The caller writes its change, if it has one, and then calls `endEntry`. */
  beginEntry(index: number): Cell {
    if (index !== this.cursor) this.#jump(index);
    this.#mark = this.#writer.size;
    if (!this.#continues(Op.change)) this.#writeOp(Op.change);
    this.#changeAt = this.#writer.size;
    return this.#shadow.cells[index];
  }

  endEntry(cell: Cell): void {
    const index = this.cursor++;
    const { keys, cells, kind } = this.#shadow;
    if (this.#cells === undefined) cells[index] = cell;
    else {
      this.#cells.push(cell);
      if (kind !== Tag.array) this.#keys!.push(keys[index]!);
    }
    if (this.#writer.size > this.#changeAt) return this.#count(Op.change, this.#changeAt > this.#mark);
    this.#writer.truncate(this.#mark);
    this.#unwrittenKeeps++;
  }

  insert(key: Key, cell: Cell, until: number): void {
    const { kind } = this.#shadow;
    const cells = this.#rearrange();
    const isNew = !this.#continues(Op.insert);
    if (isNew) this.#writeOp(Op.insert);
    this.#changeAt = this.#writer.size;
    this.#count(Op.insert, isNew);
    writeEntry(this.#writer, kind, key, cell, cells.at(-1), until);
    cells.push(cell);
    if (kind !== Tag.array) this.#keys!.push(key);
  }

  /** Leaves nothing written if nothing has changed. Returns whether the keys are others, or in another order. */
  end(): boolean {
    const shadow = this.#shadow;
    if (this.cursor < shadow.cells.length) this.#jump(shadow.cells.length);
    if (this.#writer.size === this.#start + 1) this.#writer.truncate(this.#start);
    else this.#writer.byte(Op.keep);
    if (this.#cells === undefined) return false;
    shadow.keys = this.#keys!;
    shadow.cells = this.#cells;
    return true;
  }

  #continues(op: number): boolean {
    return this.#op === op && this.#unwrittenKeeps === 0;
  }

  #writeOp(op: number): void {
    if (this.#unwrittenKeeps > 0) this.#writer.count(4 * this.#unwrittenKeeps + Op.keep);
    this.#writer.count(op);
  }

  #count(op: number, isNew: boolean): void {
    if (isNew) this.#opAt = this.#changeAt - 1;
    this.#unwrittenKeeps = 0;
    this.#op = this.#writer.increase(this.#opAt, 4) < fullOp ? op : Op.keep;
  }

  #jump(index: number): void {
    this.#rearrange();
    this.#writeOp(4 * zigzag(index - this.cursor) + Op.jump);
    this.#op = Op.jump;
    this.#unwrittenKeeps = 0;
    this.cursor = index;
  }

  #rearrange(): Cell[] {
    this.#keys ??= this.#shadow.keys.slice(0, this.cursor);
    return (this.#cells ??= this.#shadow.cells.slice(0, this.cursor));
  }
}

function stemsFrom(cell: Cell, value: unknown): boolean {
  return value !== undefined && (cell === value || (cell as Shadow | undefined)?.source === value);
}
