import { HandoverError } from "../common/error.ts";

/** The same in every copy of the SDK that a process holds. */
const mark = Symbol.for("handover.refusal");

/** The app's own "no", as opposed to a Refused that it got from another call and did not catch. */
export class Refusal extends HandoverError {
  get [mark](): true {
    return true;
  }

  static override [Symbol.hasInstance](value: unknown): boolean {
    return value instanceof Error && mark in value;
  }
}

/** Ends a handler, `onCreate`, `onJoin` or `onConnect`. The caller gets this text, and nothing is logged. */
export function refuse(reason: string): never {
  throw new Refusal("Refused", reason);
}
