// How a frame carries bytes. Its value has null wherever it had bytes, and a list of places says what goes where. The list
// is outside the value, so no JSON of a player's can be taken for bytes.
//
//   As text:   the list is the argument after the value, and each place is `[path, base64]`.
//   As binary: 0x00, the frame, 0x00, the list, 0x00, all the bytes. Each place is `[path, length]`.
//
// Every other binary message is a view frame: the stream as a varint, and then the body.
import { type Place, toJsonAndBytes } from "../../../../common/json.ts";

/** A frame that has bytes, before it is known which form it travels in. */
export interface Parcel {
  readonly json: string;
  readonly places: readonly Place[];
  /** The characters of its text form. */
  readonly length: number;
}

export type Packed = string | Parcel;

/**
 * JSON.stringify writes no tab, so the tabs around the list let a gateway find it without reading the value. To any other
 * reader they are white space.
 */
export const listMark = "\t";

/** This is far past every limit. Counting stops here, since many places under one long key would take long. */
const countedLength = 2 ** 26;

const encoder = new TextEncoder();
const decoder = new TextDecoder("utf-8", { fatal: true });

/**
 * The frame that begins with `head` and ends with `value`, which is left out if it is undefined. Its places share
 * the memory of `value`. Throws what is wrong with `value`.
 */
export function pack(head: string, value: unknown, name: string): Packed {
  if (value === undefined) return `${head}]`;
  const places: Place[] = [];
  const json = `${head},${toJsonAndBytes(value, name, places)}]`;
  if (places.length === 0) return json;
  let length = json.length + 4;
  for (const [path, bytes] of places)
    if (length < countedLength) length += JSON.stringify(path).length + 6 + 4 * Math.ceil(bytes.length / 3);
  return { json, places, length };
}

export function asText({ json, places }: Omit<Parcel, "length">, toBase64: (bytes: Uint8Array) => string): string {
  const list = places.map(([path, bytes]) => `[${JSON.stringify(path)},"${toBase64(bytes)}"]`);
  return `${json.slice(0, -1)}${listMark},[${list.join()}]${listMark}]`;
}

export function asBinary({ json, places }: Omit<Parcel, "length">): Uint8Array {
  const head = encoder.encode(`\0${json}\0${JSON.stringify(places.map(([path, { length }]) => [path, length]))}\0`);
  const parts = [head, ...places.map(([, bytes]) => bytes)];
  const message = new Uint8Array(parts.reduce((sum, { length }) => sum + length, 0));
  let at = 0;
  for (const part of parts) {
    message.set(part, at);
    at += part.length;
  }
  return message;
}

/** Takes apart a binary message that begins with 0x00. The places share its memory. Throws what is wrong with it. */
export function fromBinary(message: Uint8Array): Omit<Parcel, "length"> {
  const middle = message.indexOf(0, 1);
  let at = message.indexOf(0, middle + 1) + 1;
  if (middle < 0 || at === 0) throw new Error("a binary message needs three zero bytes");
  let json: string;
  let list: unknown;
  try {
    json = decoder.decode(message.subarray(1, middle)).trimEnd();
    list = JSON.parse(decoder.decode(message.subarray(middle + 1, at - 1)));
  } catch {
    throw new Error("a frame and its places must be JSON in UTF-8");
  }
  const places = readPlaces(list, (length) =>
    typeof length === "number" && length >>> 0 === length ? message.subarray(at, (at += length)) : undefined,
  );
  if (at !== message.length) throw new Error("the lengths must add up to the bytes that follow");
  return { json, places };
}

/** `read` gives a place's bytes, or undefined if its second item is not valid. Throws what is wrong with the list. */
export function readPlaces(list: unknown, read: (item: unknown) => Uint8Array | undefined): Place[] {
  return (Array.isArray(list) ? list : [0]).map((place: unknown) => {
    const bytes = Array.isArray(place) && Array.isArray(place[0]) && read(place[1]);
    if (!bytes) throw new Error("bytes are a list of [path, base64], or of [path, length] if binary");
    return [place[0] as Place[0], bytes];
  });
}

/** Where a frame has its value. The list of places comes next. It is 0 for a kind that has no value. */
export function valueIndex([, , kind]: readonly unknown[]): number {
  return kind === "push" || kind === "reply" || kind === "send" || kind === "request" ? 4 : kind === "login" ? 3 : 0;
}

/** Puts the bytes into a parsed frame's value, each in memory of its own. Throws if a path does not lead to a null. */
export function fill(frame: unknown[], places: readonly Place[]): void {
  for (const [path, bytes] of places) {
    let holder: unknown = frame;
    let key: Place[0][number] = valueIndex(frame);
    for (const step of path) [holder, key] = [partOf(holder, key), step];
    if (partOf(holder, key) !== null) throw new Error("the path of bytes must lead to a null");
    (holder as Record<typeof key, unknown>)[key] = new Uint8Array(bytes);
  }
}

/** `fill`, for a frame that came as text. The frame loses its list. */
export function fillFromText(frame: unknown[], fromBase64: (text: string) => Uint8Array | undefined): void {
  const index = valueIndex(frame);
  if (index === 0 || frame.length <= index + 1) return;
  const [list] = frame.splice(index + 1);
  fill(
    frame,
    readPlaces(list, (item) => (typeof item === "string" ? fromBase64(item) : undefined)),
  );
}

/** Only what the JSON itself holds, so that no path reaches a prototype. */
function partOf(holder: unknown, key: string | number): unknown {
  const isKey = typeof key === (Array.isArray(holder) ? "number" : "string");
  return isKey && holder && Object.hasOwn(holder, key) ? (holder as Record<string, unknown>)[key] : undefined;
}
