import { createServer, type RequestListener, type Server } from "node:http";
import { siteOf } from "./addresses.ts";
import { silentBeats } from "./connection.ts";
import type { Lobby } from "./lobby.ts";

const checkMs = 250;

/** The HTTP server that clients reach. Each socket waits in the lobby from its first moment, and has to ask in time. */
export function createClientServer(lobby: Lobby, heartbeatMs: number, onRequest: RequestListener = refuse): Server {
  const requestTimeout = Math.ceil(silentBeats * heartbeatMs);
  const timing = { requestTimeout, headersTimeout: requestTimeout, connectionsCheckingInterval: checkMs };
  const server = createServer(timing, onRequest);
  server.on("connection", (socket) => {
    socket.on("close", () => lobby.leave(socket));
    lobby.enter(socket, siteOf(socket.remoteAddress ?? ""));
  });
  // Node would hang up on a CONNECT with no status.
  server.on("connect", (_request, socket) => {
    socket.on("error", () => socket.destroy());
    socket.end("HTTP/1.1 405 Method Not Allowed\r\nallow: GET\r\nconnection: close\r\n\r\n", () => socket.destroy());
  });
  const trimming = setInterval(() => lobby.trim(), checkMs).unref();
  return server.on("close", () => clearInterval(trimming));
}

const refuse: RequestListener = (_request, response) => {
  response
    .writeHead(426, { "content-type": "text/plain", upgrade: "websocket", connection: "close, upgrade" })
    .end("This is a handover gateway. Open a WebSocket to it.\n");
};
