import { fstatSync, readSync } from "node:fs";
import { crc32 } from "node:zlib";
import { HandoverError, messageOf } from "../../../common/error.ts";
import { encode } from "../../../proto/format/index.ts";
import { createFileRecord, FileRecordFormat } from "../../../proto/gen/handover/backup/v1/backup_format.ts";
import type { FileEnd, FileRecord, StoredUnit } from "../../../proto/gen/handover/backup/v1/backup_pb.ts";
import { flawOf } from "../../../sidecar/backup/calls.ts";
import { quoted } from "../text.ts";
import { type ListedUnit, listUnit } from "./import.ts";

// An export's file, format 1: the line "handover export 1", and then records. Each is
//
//   4 bytes   the length of the body
//   4 bytes   the CRC-32 of that length
//   4 bytes   the CRC-32 of the body
//   body      a FileRecord
//
// Numbers are big-endian. Each checksum starts from the record's place in the file, so it also fails for a record that
// has moved. The length has its own, which tells a damaged length from a file that is cut off.

const format = 1;
const opening = "handover export ";
const firstLine = Buffer.from(`${opening}${format}\n`);
const headBytes = 12;
const chunkBytes = 2 ** 20;

const checksum = (bytes: Uint8Array, at: number): number => crc32(bytes, at % 2 ** 32);

/** A file's bytes, in chunks. The end comes only once `units` has ended. */
export function* writeFile(units: Iterable<StoredUnit>, end: Pick<FileEnd, "fleet" | "beganAt">): Generator<Buffer> {
  let [pieces, at, chunkAt]: [Uint8Array[], number, number] = [[firstLine], firstLine.length, 0];
  const add = (record: FileRecord): void => {
    const body = encode(FileRecordFormat, record);
    const head = Buffer.alloc(headBytes);
    head.writeUInt32BE(body.length, 0);
    head.writeUInt32BE(checksum(head.subarray(0, 4), at), 4);
    head.writeUInt32BE(checksum(body, at), 8);
    pieces.push(head, body);
    at += headBytes + body.length;
  };
  for (const value of units) {
    add(createFileRecord({ body: { case: "unit", value } }));
    if (at - chunkAt < chunkBytes) continue;
    yield Buffer.concat(pieces);
    [pieces, chunkAt] = [[], at];
  }
  add(createFileRecord({ body: { case: "end", value: end } }));
  yield Buffer.concat(pieces);
}

export function readAt(descriptor: number, at: number, length: number): Buffer {
  const bytes = Buffer.allocUnsafe(length);
  return bytes.subarray(0, readSync(descriptor, bytes, 0, length, at));
}

/** Checks all of an open file, and lists its units. Throws InvalidArgument with the place of the first flaw. */
export function checkFile(descriptor: number, name: string): { units: ListedUnit[]; end: FileEnd } {
  const { size } = fstatSync(descriptor);
  checkFirstLine(readAt(descriptor, 0, 64), name);
  const units: ListedUnit[] = [];
  const keys = new Set<string>();
  const refusal = (flaw: string, at: number, index: number, detail: string): HandoverError => {
    const after = index === 0 ? "" : `, after the unit of ${quoted(units[index - 1]?.keys[0] ?? "")}`;
    return new HandoverError(
      "InvalidArgument",
      `${name} is ${flaw} in record ${index + 1}, at byte ${at}${after}: ${detail}`,
    );
  };
  const readRecord = (at: number, index: number): { body: FileRecord["body"]; next: number } => {
    const cutOff = (): HandoverError => refusal("cut off", at, index, `it ends at byte ${size}, with no end mark`);
    const damaged = (detail: string): HandoverError => refusal("damaged", at, index, detail);
    const head = readAt(descriptor, at, headBytes);
    if (head.length < headBytes) throw cutOff();
    if (head.readUInt32BE(4) !== checksum(head.subarray(0, 4), at)) throw damaged("the length fails its checksum");
    const next = at + headBytes + head.readUInt32BE(0);
    if (next > size) throw cutOff();
    const body = readAt(descriptor, at + headBytes, head.readUInt32BE(0));
    if (head.readUInt32BE(8) !== checksum(body, at)) throw damaged("the contents fail their checksum");
    try {
      return { body: FileRecordFormat.decode(body).body, next };
    } catch (caught) {
      throw damaged(messageOf(caught));
    }
  };
  // Made apart from the loop, so that it keeps no unit's bytes alive.
  const readerAt = (at: number, index: number) => (): StoredUnit => readRecord(at, index).body.value as StoredUnit;

  for (let at = firstLine.length; ;) {
    const index = units.length;
    const { body, next } = readRecord(at, index);
    if (body.case === "end" && next === size) return { units, end: body.value };
    if (body.case === "end") throw refusal("damaged", at, index, `${size - next} bytes follow the end mark`);
    if (body.case === undefined) throw refusal("damaged", at, index, "it is neither a unit nor the end mark");
    const unit = listUnit(body.value, readerAt(at, index));
    const repeated = unit.keys.find((key) => keys.has(key));
    const flaw = repeated === undefined ? flawOf(body.value) : `${quoted(repeated)} is in an earlier unit too`;
    if (flaw !== undefined) throw refusal("damaged", at, index, flaw);
    for (const key of unit.keys) keys.add(key);
    units.push(unit);
    at = next;
  }
}

function checkFirstLine(start: Buffer, name: string): void {
  if (start.subarray(0, firstLine.length).equals(firstLine)) return;
  const text = start.toString("latin1");
  const stated = new RegExp(`^${opening}(\\d+)\n`).exec(text)?.[1];
  let why = `is not an export, which begins with "${opening}${format}". Unpack it if it is compressed`;
  if (stated !== undefined) why = `has format ${stated}, and this release reads format ${format}`;
  else if (firstLine.toString().startsWith(text)) why = `is cut off at byte ${start.length}, before its first record`;
  else if (text.replaceAll("\0", "").includes(opening))
    why = "is damaged in its first line. It is binary, and may have been saved as text";
  throw new HandoverError("InvalidArgument", `${name} ${why}`);
}
