import { HandoverError } from "../common/error.ts";

/** The app's own "no", as opposed to a Refused that it got from another call and did not catch. */
export class Refusal extends HandoverError {}

/** Ends a handler, `onCreate` or `onJoin`. The caller gets the code Refused with this text, and nothing is logged. */
export function refuse(reason: string): never {
  throw new Refusal("Refused", reason);
}
