import { HandoverError } from "../../common/error.ts";
import { limits } from "../../common/limits.ts";
import type { ByteWriter } from "../codec/writer.ts";
import { type Key, type Kind, Tag, zigzag } from "./format.ts";

/** A value as a client has it. A number is a count of its step. */
export type Cell = undefined | null | boolean | number | string | Uint8Array | Shadow;

/** The server's record of one object or collection in a view, as it was last sent. Many members' views may hold it. */
export class Shadow {
  readonly kind: Kind;
  /** The step of a collection's numbers. */
  readonly step: number;
  /** An array has none, and a Set has nothing else: its cells are undefined. */
  keys: Key[] = [];
  cells: Cell[] = [];
  /** An object's steps, by field. */
  steps: readonly number[] = [];
  /** The app's value that it was last compared with. Undefined if that comparison has not come to its end. */
  source: object | undefined = undefined;
  /** The pass of that comparison, and where the change that it found was written. */
  pass: number = 0;
  writer: ByteWriter | undefined = undefined;
  start: number = 0;
  end: number = 0;

  constructor(kind: Kind, step: number) {
    this.kind = kind;
    this.step = step;
  }
}

/** The difference of two such integers, doubled, is still exact. */
export function isInteger(value: unknown): value is number {
  if (typeof value === "number" && (value | 0) === value) return true;
  return Number.isInteger(value) && Math.abs(value as number) < 2 ** 50;
}

export function writeText(writer: ByteWriter, text: string): void {
  writeBytes(writer, Buffer.from(text));
}

function writeBytes(writer: ByteWriter, bytes: Uint8Array): void {
  writer.count(bytes.length);
  writer.raw(bytes);
}

/**
 * Writes a whole value. Its `model` is the entry before it, which the client has already. `until` bounds the writer's
 * size, since a value that is held in many places is written once for each.
 */
export function writeCell(writer: ByteWriter, cell: Cell, model: Cell, until: number): void {
  if (typeof cell === "number") {
    if (isInteger(cell)) writer.count(Tag.integer + zigzag(cell));
    else writer.float(Tag.float, cell);
  } else if (typeof cell === "string") {
    writer.byte(cell === model ? Tag.likeModel : Tag.text);
    if (cell !== model) writeText(writer, cell);
  } else if (cell instanceof Shadow) {
    writeShadow(writer, cell, model, until);
  } else if (cell instanceof Uint8Array) {
    writer.byte(Tag.bytes);
    writeBytes(writer, cell);
  } else {
    writer.byte(cell === undefined ? Tag.undefined : cell === null ? Tag.null : cell ? Tag.true : Tag.false);
  }
  if (writer.size > until) throw tooLarge();
}

export function tooLarge(): HandoverError {
  return new HandoverError("PayloadTooLarge", `the view has more than ${limits.viewBytes} bytes`);
}

function writeShadow(writer: ByteWriter, { kind, keys, cells }: Shadow, model: Cell, until: number): void {
  if (kind === Tag.object && model instanceof Shadow && model.kind === kind && haveSameKeys(keys, model.keys)) {
    writer.byte(Tag.likeModel);
    for (let index = 0; index < cells.length; index++) writeCell(writer, cells[index], model.cells[index], until);
    return;
  }
  writer.byte(kind);
  writer.count(cells.length);
  for (let index = 0; index < cells.length; index++)
    writeEntry(writer, kind, keys[index], cells[index], index === 0 ? undefined : cells[index - 1], until);
}

export function writeEntry(
  writer: ByteWriter,
  kind: Kind,
  key: Key | undefined,
  cell: Cell,
  model: Cell,
  until: number,
): void {
  if (kind !== Tag.array) writeCell(writer, key, undefined, until);
  if (kind !== Tag.set) writeCell(writer, cell, model, until);
}

export function haveSameKeys(keys: readonly Key[], others: readonly Key[]): boolean {
  return keys === others || (keys.length === others.length && keys.every((key, index) => key === others[index]));
}
