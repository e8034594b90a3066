import { expect, test } from "vitest";
import { limits } from "../common/limits.ts";
import { Lobby } from "./lobby.ts";

test("past the limit on bytes the heavy sockets go, and a past session's traffic does not count", () => {
  const lobby = new Lobby(100, { taken: 0 });
  const enter = (bytesRead) => {
    const socket = { bytesRead, destroyed: false, destroy: () => (socket.destroyed = true) };
    lobby.enter(socket, "192.0.2.1");
    return socket;
  };
  const [light, heavy, closing] = [enter(0), enter(0), enter(2 * limits.lobbyBytes)];
  heavy.bytesRead = limits.lobbyBytes;
  lobby.trim();
  expect(lobby.size).toBe(3);
  light.bytesRead = 500;
  lobby.trim();
  expect([light, heavy, closing].map(({ destroyed }) => destroyed)).toEqual([false, true, false]);
});
