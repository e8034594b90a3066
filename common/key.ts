import { HandoverError } from "./error.ts";
import { limits } from "./limits.ts";

// A key is `type/id`. A type holds no slash, so no two objects share a key, whatever their ids hold.
const typePattern = /^[A-Za-z][\w.-]{0,62}$/;

export const typeNameRule = "a letter followed by up to 62 letters, digits, dots, dashes or underscores";

export function isTypeName(type: unknown): type is string {
  return typeof type === "string" && typePattern.test(type);
}

/** Throws InvalidArgument for a type or id that cannot name an object. */
export function keyOf(type: string, id: string): string {
  if (!isTypeName(type)) throw invalid(`the type ${JSON.stringify(type)} is not ${typeNameRule}`);
  if (typeof id !== "string") throw invalid(`an id must be a string, not ${id === null ? "null" : typeof id}`);
  if (id === "") throw invalid("an id must not be empty");
  // UTF-8 turns every lone surrogate into the same character, and two ids would meet.
  if (!id.isWellFormed()) throw invalid("an id must be well-formed Unicode, and this one has a lone surrogate");
  const bytes = Buffer.byteLength(id);
  if (bytes > limits.idBytes) throw invalid(`the id has ${bytes} bytes, and the limit is ${limits.idBytes}`);
  return `${type}/${id}`;
}

/** Names a numbered send in the whole fleet. */
export function sendId({ sender, sequence }: { readonly sender: string; readonly sequence: number }): string {
  return `${sender}#${sequence}`;
}

export function typeOfKey(key: string): string {
  return key.slice(0, key.indexOf("/"));
}

export function idOfKey(key: string): string {
  return key.slice(key.indexOf("/") + 1);
}

function invalid(message: string): HandoverError {
  return new HandoverError("InvalidArgument", message);
}
