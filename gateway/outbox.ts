import { fromBase64 } from "../common/base64.ts";
import { asBinary, listMark, readPlaces } from "../proto/handover/client/v1/bytes.ts";
import type { Message } from "../proto/handover/client/v1/client.ts";

/** Part of a message: a string with a character for each byte, or bytes that other messages may share. */
export type Piece = string | Uint8Array;

/** A message to a client, whose pieces have `bytes` in all. */
export interface Outgoing {
  readonly isBinary: boolean;
  readonly pieces: Piece[];
  bytes: number;
}

const mark = listMark.charCodeAt(0);
/** The clients of a broadcast share its text, and so they share its binary form. */
const binaryForms = new WeakMap<Uint8Array, Uint8Array>();

/** What has gathered for one client, as the messages of its subprotocol. Text frames in a row make one message. */
export class Outbox {
  bytes: number = 0;
  readonly #isBinary: boolean;
  #messages: Outgoing[] = [];
  /** The last message, if it is text. Its list is still open. */
  #text: Outgoing | undefined = undefined;

  constructor(isBinary: boolean) {
    this.#isBinary = isBinary;
  }

  /** `head` and `rest` make one frame's JSON. */
  add(head: string, rest: Uint8Array): void {
    const binary = this.#isBinary && rest[rest.length - 2] === mark ? binaryFormOf(rest) : undefined;
    if (binary === undefined) this.#addText(head, rest);
    else this.#addBinary(`\0${head}`, binary);
  }

  addView(stream: number, body: Uint8Array): void {
    if (this.#isBinary) return this.#addBinary(varint(stream), body);
    const text = this.#addText(`[${stream},0,"view",`, body);
    text.pieces.push("]");
    text.bytes++;
    this.bytes++;
  }

  take(): Outgoing[] {
    const messages = this.#messages;
    this.#endText();
    this.#messages = [];
    this.bytes = 0;
    return messages;
  }

  #addText(head: string, rest: Uint8Array): Outgoing {
    const bytes = 1 + head.length + rest.length;
    this.bytes += bytes;
    if (this.#text === undefined) {
      this.#messages.push((this.#text = { isBinary: false, pieces: ["[", head, rest], bytes }));
    } else {
      this.#text.pieces.push(",", head, rest);
      this.#text.bytes += bytes;
    }
    return this.#text;
  }

  #endText(): void {
    if (this.#text === undefined) return;
    this.#text.pieces.push("]");
    this.#text.bytes++;
    this.#text = undefined;
  }

  #addBinary(head: string, rest: Uint8Array): void {
    const bytes = head.length + rest.length;
    this.#endText();
    this.#messages.push({ isBinary: true, pieces: [head, rest], bytes });
    this.bytes += bytes;
  }
}

/** The message as its client gets it. */
export function joined({ isBinary, pieces }: Outgoing): Message {
  const whole = Buffer.concat(
    pieces.map((piece) => (typeof piece === "string" ? Buffer.from(piece, "latin1") : piece)),
  );
  return isBinary ? new Uint8Array(whole) : whole.toString();
}

/** The binary message for a host's text, without the zero byte that begins it. Only the list of places is parsed. */
function binaryFormOf(rest: Uint8Array): Uint8Array | undefined {
  let binary = binaryForms.get(rest);
  if (binary !== undefined) return binary;
  const text = Buffer.from(rest.buffer, rest.byteOffset, rest.length);
  const at = text.indexOf(mark);
  try {
    const list: unknown = JSON.parse(text.toString("utf8", at + 2, text.length - 2));
    const places = readPlaces(list, (item) => fromBase64(item as string));
    binary = asBinary({ json: `${text.toString("utf8", 0, at)}]`, places }).subarray(1);
  } catch {
    // What a faulty host wrote goes on as text, to trouble only its own clients.
    return undefined;
  }
  binaryForms.set(rest, binary);
  return binary;
}

/** Seven bits to a byte, the lowest first. The top bit says that another byte follows. */
function varint(number: number): string {
  return number < 128 ? String.fromCharCode(number) : String.fromCharCode(128 | (number & 127)) + varint(number >>> 7);
}
