type Write = (fields: Record<string, unknown>, message: string) => void;

/** The part of a pino logger that handover uses. Users' text goes in the fields, never in the message. */
export interface Log {
  readonly debug: Write;
  readonly info: Write;
  readonly warn: Write;
  readonly error: Write;
}

const ignore: Write = () => {};

export const silentLog: Log = { debug: ignore, info: ignore, warn: ignore, error: ignore };
