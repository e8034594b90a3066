import { browserPage } from "./reload.ts";
import { openSession } from "./session.ts";
import type { ClientSession, Game, SessionOptions } from "./types.ts";
import { overWebSockets } from "./websocket.ts";

export { interpolate } from "./interpolate.ts";
export type { InterpolateOptions, Watcher } from "./room-types.ts";
export {
  type Room,
  type BoundActor,
  type ClientSession,
  type Game,
  type RoomList,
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
  // React's StrictMode aborts its first call at once, which then opens no socket.
  await Promise.resolve();
  const sockets = overWebSockets(url, (each, protocols) => new WebSocket(each, protocols));
  return openSession(options, { ...sockets, page: browserPage(url) });
}
