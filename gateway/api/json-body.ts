import { HandoverError, messageOf } from "../../common/error.ts";
import { toJson } from "../../common/json.ts";
import { limits } from "../../common/limits.ts";

export type Fields = Readonly<Record<string, unknown>>;

const utf8 = new TextDecoder("utf-8", { fatal: true });
const numberPattern = /-?\d+(\.\d+)?([eE][+-]?\d+)?/y;

/** The JSON object in a request's body, where an empty body has no fields. Throws as `readJson` does. */
export function readBody(bytes: Uint8Array): Fields {
  const body = bytes.length === 0 ? {} : readJson(bytes, "the body");
  if (typeof body === "object" && body !== null && !Array.isArray(body)) return body as Fields;
  throw invalid("the body must be a JSON object");
}

/** Throws InvalidArgument or PayloadTooLarge. */
export function readJson(bytes: Uint8Array, name: string): unknown {
  try {
    const text = utf8.decode(bytes);
    checkText(text, name);
    return JSON.parse(text);
  } catch (caught) {
    throw caught instanceof HandoverError ? caught : invalid(`${name} is not JSON in UTF-8: ${messageOf(caught)}`);
  }
}

/** Refuses, before any value is built, what would cost too much to build, and numbers that would not arrive as written. */
function checkText(text: string, name: string): void {
  let level = 0;
  let values = 0;
  for (let at = 0; at < text.length; at++) {
    const character = text[at]!;
    if (character === '"') at = endOfString(text, at);
    else if (character === "[" || character === "{") {
      if (++level > limits.inputNestingLevels)
        throw invalid(`${name} is nested more than ${limits.inputNestingLevels} levels deep`);
      values++;
    } else if (character === "]" || character === "}") level--;
    else if (character === ",") values++;
    else if (character >= "0" && character <= "9") at = endOfNumber(text, at);
    if (values > limits.apiJsonValues)
      throw new HandoverError("PayloadTooLarge", `${name} has more than ${limits.apiJsonValues} values`);
  }
}

function endOfString(text: string, start: number): number {
  for (let at = text.indexOf('"', start + 1); at >= 0; at = text.indexOf('"', at + 1)) {
    let backslashes = 0;
    while (text[at - 1 - backslashes] === "\\") backslashes++;
    if (backslashes % 2 === 0) return at;
  }
  return text.length;
}

function endOfNumber(text: string, start: number): number {
  numberPattern.lastIndex = start;
  const [written, fraction, exponent] = numberPattern.exec(text)!;
  const value = Number(written);
  const isWhole = fraction === undefined && exponent === undefined;
  if (Number.isFinite(value) && (!isWhole || written.length < 16 || Number.isSafeInteger(value)))
    return start + written.length - 1;
  throw invalid(`the number ${written.slice(0, 40)} is too large for JavaScript to hold exactly: send it as a string`);
}

/** Throws NotSerializable or PayloadTooLarge for a reply that JSON cannot carry. */
export function replyAsJson(reply: unknown): string {
  try {
    checkExpansion(reply);
    return toJson(reply, "reply");
  } catch (caught) {
    throw asRun(caught);
  }
}

/** The codec writes a shared part once, and JSON each time that it occurs, so a small reply can be without end. */
function checkExpansion(reply: unknown): void {
  /** The least that each object takes as JSON. It is 0 while the walk is inside that object. */
  const sizes = new Map<object, number>();
  const sizeOf = (value: unknown): number => {
    if (typeof value === "string") return value.length + 3;
    if (typeof value !== "object" || value === null || ArrayBuffer.isView(value)) return 2;
    const known = sizes.get(value);
    if (known === 0) throw new HandoverError("NotSerializable", "the reply has a cycle");
    if (known !== undefined) return known;
    sizes.set(value, 0);
    let size = 2;
    // The keys of a sparse array are few, whatever its length.
    if (Array.isArray(value)) for (const element of Object.values(value)) size += sizeOf(element);
    else for (const [key, field] of Object.entries(value)) size += key.length + sizeOf(field);
    sizes.set(value, size);
    return size;
  };
  if (sizeOf(reply) <= limits.apiBodyBytes) return;
  throw new HandoverError("PayloadTooLarge", `as JSON the reply has over ${limits.apiBodyBytes} bytes`);
}

function asRun(caught: unknown): unknown {
  if (!(caught instanceof HandoverError)) return caught;
  return new HandoverError(caught.code, `the handler has run, but ${caught.message}`, { mayHaveRun: true });
}

function invalid(message: string): HandoverError {
  return new HandoverError("InvalidArgument", message);
}
