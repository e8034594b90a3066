import { inspect } from "node:util";
import { HandoverError } from "../../common/error.ts";
import { Refusal } from "../refuse.ts";

// What the app's code throws.

/** The SDK's own answer to a message. It reaches the caller with its code, unlike what a handler throws. */
export class SdkFailure extends HandoverError {}

/** Whether it says that the app's code has a bug, and is not an answer. */
export function isBug(caught: unknown): boolean {
  return !(caught instanceof Refusal || caught instanceof SdkFailure);
}

/** Anything can be thrown, also what `String` refuses. */
export function textOfThrown(caught: unknown): string {
  if (caught instanceof HandoverError) return `${caught.code}: ${caught.message}`;
  const said = caught instanceof Error ? caught.message : caught;
  return typeof said === "string" ? said : inspect(said);
}
