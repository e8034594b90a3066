/** Every code that a `HandoverError` can carry, with what it means. */
export const errorCodes = {
  InvalidArgument: "A value given to handover is not usable. The message names it.",
  InvalidDefinition: "A type's definition contradicts itself or another.",
  UnknownType: "No host in the fleet serves the type.",
  UnknownHandler: "The type has no such handler.",
  WrongType: "The object is not of the kind that the call needs, such as a Spot addressed as an Actor.",
  NotFound: "The object does not exist, and the call does not create it.",
  AlreadyExists: "`create` was given the id of an object that exists.",
  StaleGeneration: "The reference is pinned to a generation that was destroyed.",
  Refused: "The app refused the call, creation or join.",
  SpotFull: "The Spot has no free seat.",
  SpotLocked: "The Spot is locked, and takes no more joins.",
  SpotClosing: "The Spot is being destroyed.",
  FleetFull: "Every host that serves the type is at its capacity.",
  HandlerFailed: "The handler threw. The message names it and its object, which goes on running.",
  NotSerializable: "A payload or state holds something that the codec cannot carry. The message gives its path.",
  PayloadTooLarge: "A payload or reply is past its limit.",
  StateTooLarge: "An object's state is past its limit.",
  StateIncompatible: "No host can read the object's state. The state is kept.",
  RelocationDisabled: "The object is `pinned`, and the operation would move it.",
  RelocationFailed: "A move was given up. The object goes on running where it was.",
  TargetUnavailable: "No host could take the object.",
  SetAside: "The object's code killed or blocked its host. It is tried again later, or at once by another release.",
  FatalSend: "The turn of this send killed or blocked its host, so it is not tried again.",
  Overloaded: "A queue on the way is full. The call did not run.",
  Busy: "The object is in the middle of another move or join.",
  SelfRequest: "A turn made a request into its own queue, which could never be answered.",
  TurnEnded: "`self` was used after its turn had ended.",
  DeadlineExceeded: "The deadline passed. `mayHaveRun` says whether the call was accepted.",
  Aborted: "The caller's signal was aborted.",
  OutcomeUnknown: "The call may or may not have run. Repeat it only if that is harmless.",
  OutOfOrder: "A call came ahead of a send that a crash had lost. The SDK makes both again, so an app never sees it.",
  StoreUnavailable: "The store did not answer.",
  SidecarUnavailable: "The sidecar cannot be reached, or the HTTP API that stands in for it.",
  Unauthenticated: "The HTTP API was called with no token, or with a wrong one.",
  Closed: "The connection or host has been closed.",
  Internal: "A fault in handover itself.",
} as const;

export type ErrorCode = keyof typeof errorCodes;

/** An error as it crosses a wire. */
export interface Failure {
  readonly code: string;
  readonly message: string;
  readonly mayHaveRun?: boolean;
  /** With SetAside: the id of the send whose turn was the cause, if any. */
  readonly fatalSend?: string;
}

/** A failure reported by handover. Branch on `code`, never on the text. */
export class HandoverError extends Error {
  override readonly name = "HandoverError";
  readonly code: ErrorCode;
  /** When true, the call may have run or may still run, so a retry could repeat it. */
  readonly mayHaveRun: boolean;

  constructor(code: ErrorCode, message: string, options: ErrorOptions & { mayHaveRun?: boolean } = {}) {
    super(message, options);
    this.code = code;
    this.mayHaveRun = options.mayHaveRun === true || code === "OutcomeUnknown" || code === "HandlerFailed";
  }

  /** A process can hold two copies of the SDK, and each has to know the other's errors. */
  static override [Symbol.hasInstance](value: unknown): boolean {
    if (this !== HandoverError) return Object.prototype.isPrototypeOf.call(this.prototype, value as object);
    return value instanceof Error && value.name === "HandoverError" && "mayHaveRun" in value;
  }
}

/** A message can quote anything of the app's, and has to fit into a batch. */
const failureChars = 16_384;

export function failure(code: ErrorCode, message: string, mayHaveRun: boolean = false): Failure {
  return { code, message: message.slice(0, failureChars), mayHaveRun };
}

export function messageOf(caught: unknown): string {
  return caught instanceof Error ? caught.message : String(caught);
}

/** `otherwise` is the code for anything that is not a `HandoverError`. */
export function toFailure(caught: unknown, otherwise: ErrorCode = "Internal"): Failure {
  return caught instanceof HandoverError
    ? failure(caught.code, caught.message, caught.mayHaveRun)
    : failure(otherwise, messageOf(caught));
}

export function fromFailure({ code, message, mayHaveRun }: Failure): HandoverError {
  // A peer that is one release ahead may know more codes.
  return new HandoverError(Object.hasOwn(errorCodes, code) ? (code as ErrorCode) : "Internal", message, { mayHaveRun });
}

const transientCodes: ReadonlySet<string> = new Set<ErrorCode>([
  "DeadlineExceeded",
  "OutcomeUnknown",
  "Overloaded",
  "FleetFull",
  "StateIncompatible",
  "SetAside",
  "StoreUnavailable",
  "SidecarUnavailable",
  "TargetUnavailable",
  "Closed",
]);

/** Whether a later attempt at a send that failed with this code may do better. */
export function isTransient(code: string): boolean {
  return transientCodes.has(code);
}
