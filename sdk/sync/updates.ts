import { hash } from "node:crypto";
import { limits } from "../../common/limits.ts";
import type { Address } from "../api/calls.ts";
import { ByteWriter } from "../codec/writer.ts";
import type { Differ } from "./differ.ts";
import { fromSteps, type Moment, type Precision, stepOf, Tag, Update, zigzag } from "./format.ts";
import { type Cell, Shadow, tooLarge, writeCell, writeText } from "./shadow.ts";

// Whole updates, as a room sends them: in binary, and as JSON for the clients that ask for that.

const out = new ByteWriter();

function begin(kind: number, room?: Address): void {
  out.reset();
  out.byte(kind);
  if (room !== undefined) for (const text of [room.type, room.id]) writeText(out, text);
}

function writeMoment({ tick, time, input }: Moment, last: Moment): void {
  out.count(zigzag(tick - last.tick));
  out.count(zigzag(time - last.time));
  out.count(zigzag(input - last.input));
}

export const noMoment: Moment = { tick: 0, time: 0, input: 0 };

/** There are no bytes if the client would learn nothing from them but the time. */
export function changeUpdate(
  differ: Differ,
  last: { readonly shadow: Shadow; readonly moment: Moment },
  view: object,
  moment: Moment,
): { shadow: Shadow; bytes: Uint8Array | undefined } {
  begin(Update.change);
  writeMoment(moment, last.moment);
  const { size } = out;
  const shadow = differ.compare(last.shadow, view, out);
  return { shadow, bytes: out.size > size || moment.input !== last.moment.input ? out.result() : undefined };
}

/** Equal views give equal bytes, whatever their history. */
export function snapshotUpdate(
  room: Address,
  { fields, others }: Precision,
  shadow: Shadow,
  moment: Moment,
): Uint8Array {
  begin(Update.snapshot, room);
  writeMoment(moment, noMoment);
  const steps = Object.assign(new Shadow(Tag.map, 0), { keys: [...fields.keys()], cells: [...fields.values()] });
  for (const cell of [others, steps, shadow]) writeCell(out, cell, undefined, limits.viewBytes);
  return out.result();
}

/** Undefined for a view that has grown too large for a snapshot. */
export function digestOf(room: Address, precision: Precision, shadow: Shadow): string | undefined {
  try {
    return hash("sha256", snapshotUpdate(room, precision, shadow, noMoment), "base64url").slice(0, 22);
  } catch {
    return undefined;
  }
}

/** Without a room it says that there is none, and with one that its view has failed. */
export function noViewUpdate(room: Address | undefined): Uint8Array {
  begin(room === undefined ? Update.noRoom : Update.failed, room);
  return out.result();
}

export function noViewJson(room: Address | undefined): Uint8Array {
  return Buffer.from(JSON.stringify(room === undefined ? null : { ...room, failed: true }));
}

export function viewJson(room: Address, precision: Precision, shadow: Shadow, moment: Moment): Uint8Array {
  let left = limits.viewBytes;
  const plain = (cell: Cell, step: number): unknown => {
    if (left-- === 0) throw tooLarge();
    if (typeof cell === "number") return fromSteps(cell, step);
    if (cell instanceof Uint8Array) return Buffer.from(cell).toString("base64");
    if (!(cell instanceof Shadow)) return cell;
    const { kind, keys, cells } = cell;
    if (kind === Tag.set) return keys;
    const values = cells.map((each, index) => plain(each, stepOf(precision, kind, keys[index]!, step)));
    return kind === Tag.array ? values : Object.fromEntries(keys.map((key, index) => [key, values[index]]));
  };
  const bytes = Buffer.from(JSON.stringify({ ...room, ...moment, view: plain(shadow, 0) }));
  if (bytes.length > limits.viewBytes) throw tooLarge();
  return bytes;
}
