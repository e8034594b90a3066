import type { ErrorCode, Failure } from "../../common/error.ts";

const statuses: Readonly<Partial<Record<string, number>>> = {
  InvalidArgument: 400,
  WrongType: 400,
  Unauthenticated: 401,
  UnknownType: 404,
  UnknownHandler: 404,
  NotFound: 404,
  AlreadyExists: 409,
  SpotFull: 409,
  SpotLocked: 409,
  SpotClosing: 409,
  Busy: 409,
  StaleGeneration: 410,
  PayloadTooLarge: 413,
  Refused: 422,
  Overloaded: 429,
  OutcomeUnknown: 502,
  FleetFull: 503,
  SetAside: 503,
  StateIncompatible: 503,
  TargetUnavailable: 503,
  StoreUnavailable: 503,
  SidecarUnavailable: 503,
  Closed: 503,
  DeadlineExceeded: 504,
} satisfies Partial<Record<ErrorCode, number>>;

/** Proxies and HTTP libraries repeat a request after a 429 or a 503, so a call that may have run never gets those. */
export function statusOf({ code, mayHaveRun }: Failure): number {
  const status = statuses[code] ?? 500;
  return mayHaveRun === true && (status < 500 || status === 503) ? 500 : status;
}
