import { openSession } from "./session.ts";
import type { ClientSession, Game, SessionOptions } from "./types.ts";
import { overWebSockets } from "./websocket.ts";

export {
  type BoundActor,
  type ClientSession,
  type Game,
  type SessionCode,
  SessionError,
  type SessionOptions,
  type SessionStatus,
} from "./types.ts";

/**
 * Logs in at a gateway, or at the first of several that answers. From then on the session resumes by itself. It fails
 * with a SessionError, such as LoginRefused or Unreachable.
 */
export async function connect<Of extends Game = Game>(
  url: string | readonly string[],
  options: SessionOptions = {},
): Promise<ClientSession<Of>> {
  return openSession(
    options,
    overWebSockets(url, (each, protocols) => new WebSocket(each, protocols)),
  );
}
