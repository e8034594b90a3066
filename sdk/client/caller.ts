import type { CallBuffer } from "./call-buffer.ts";
import type { ClientStream } from "./stream.ts";
import type { SessionError } from "./types.ts";

/** The calls of an Actor's or a room's handle, before the game's definitions give them their types. */
export interface Caller {
  send(handler: string, input?: unknown): number;
  sendLatest(handler: string, input?: unknown): number;
  request(handler: string, input?: unknown): Promise<unknown>;
}

/** What a handle's calls use of their session. */
export interface CallerHost {
  readonly calls: CallBuffer;
  now(): number;
  /** Takes the failure of a send. */
  report(error: SessionError): void;
}

/**
 * Makes calls on `stream`, to the handlers whose names start with `prefix`. Once the stream has ended, or `ending`
 * returns an error, a send does nothing and a request fails.
 */
export function callerOf(
  host: CallerHost,
  stream: ClientStream,
  prefix: string = "",
  ending?: () => SessionError | undefined,
): Caller {
  const sender =
    (kind: "send" | "latest"): Caller["send"] =>
    (handler, input) => {
      try {
        if (!(stream.ending ?? ending?.())) return host.calls.add(stream, kind, prefix + handler, input);
      } catch (caught) {
        host.report(caught as SessionError);
      }
      return 0;
    };
  return {
    send: sender("send"),
    sendLatest: sender("latest"),
    request: (handler, input) =>
      new Promise((resolve, reject) => {
        const error = stream.ending ?? ending?.();
        if (error) throw error;
        const number = host.calls.add(stream, "request", prefix + handler, input);
        stream.requests.set(number, { resolve, reject, madeAt: host.now() });
      }),
  };
}
