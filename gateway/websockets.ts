import type { IncomingMessage, Server } from "node:http";
import { type WebSocket, WebSocketServer } from "ws";
import { closeStatuses, subprotocol } from "../proto/handover/client/v1/client.ts";
import type { Gateway } from "./gateway.ts";

/** How long a closed connection waits for a client that has stopped reading. */
const lingerMs = 5_000;

/** Gives the gateway every WebSocket that `server` is asked for, on any path. */
export function acceptWebSockets(server: Server, gateway: Gateway): WebSocketServer {
  const sockets = new WebSocketServer({
    noServer: true,
    maxPayload: gateway.settings.frameBytes,
    // Each pong would be buffered for a client that does not read, outside the limit on frames.
    autoPong: false,
    handleProtocols: (offered) => (offered.has(subprotocol) ? subprotocol : ([...offered][0] ?? false)),
  });
  server.on("upgrade", (request, socket, head) => {
    sockets.handleUpgrade(request, socket, head, (webSocket) => accept(gateway, webSocket, request));
  });
  return sockets;
}

function accept(gateway: Gateway, socket: WebSocket, request: IncomingMessage): void {
  const headers = Object.fromEntries(Object.entries(request.headers).map(([name, value]) => [name, String(value)]));
  let linger: NodeJS.Timeout | undefined;
  const hangUpSoon = (): void => void (linger ??= setTimeout(() => socket.terminate(), lingerMs));
  const connection = gateway.accept(
    { address: request.socket.remoteAddress ?? "", headers },
    {
      send: (message) => socket.send(message),
      close(code) {
        socket.close(closeStatuses[code], code);
        hangUpSoon();
      },
      get bufferedBytes() {
        return socket.bufferedAmount;
      },
    },
  );
  socket.on("message", (data: Buffer, isBinary) => {
    if (isBinary) connection.close("Malformed", "a message must be text");
    else connection.receive(data.toString());
  });
  socket.on("ping", (data) => connection.admitFrame() && !connection.isCongested && socket.pong(data));
  socket.on("pong", () => connection.admitFrame());
  // The library has closed the socket itself, with the status that the WebSocket standard gives the fault.
  socket.on("error", (error: NodeJS.ErrnoException) => {
    connection.closed(error.code === "WS_ERR_UNSUPPORTED_MESSAGE_LENGTH" ? "TooLarge" : "Malformed");
    hangUpSoon();
  });
  socket.on("close", () => {
    clearTimeout(linger);
    connection.closed();
  });
  if (socket.protocol !== subprotocol) connection.close("Malformed", `ask for the subprotocol ${subprotocol}`);
}
