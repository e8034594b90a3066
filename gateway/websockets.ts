import type { IncomingMessage, Server } from "node:http";
import type { Socket } from "node:net";
import { WebSocket, WebSocketServer } from "ws";
import { binarySubprotocol, type CloseCode, closeStatuses, subprotocols } from "../proto/handover/client/v1/client.ts";
import { siteOf, type TrustedProxies } from "./addresses.ts";
import type { ClientSocket } from "./connection.ts";
import type { Gateway } from "./gateway.ts";
import type { Lobby } from "./lobby.ts";
import type { Outgoing } from "./outbox.ts";
import { writeMessages } from "./write-messages.ts";

/** How long a closed connection waits for a client that has stopped reading. */
const lingerMs = 5_000;

/** Gives the gateway every WebSocket that `server` is asked for, on any path. */
export function acceptWebSockets(
  server: Server,
  gateway: Gateway,
  lobby: Lobby,
  proxies: TrustedProxies,
): WebSocketServer {
  const sockets = new WebSocketServer({
    noServer: true,
    // With it the library would queue its own frames, and ours could pass them.
    perMessageDeflate: false,
    maxPayload: gateway.settings.frameBytes,
    // Each pong would be buffered for a client that does not read, outside the limit on frames.
    autoPong: false,
    handleProtocols: (offered) => subprotocols.find((name) => offered.has(name)) ?? [...offered][0] ?? false,
  });
  let hasWarned = false;
  server.on("upgrade", (request, socket, head) => {
    const peer = request.socket.remoteAddress ?? "";
    const forwardedFor = request.headers["x-forwarded-for"]?.toString();
    if (forwardedFor !== undefined && !hasWarned && !proxies.has(peer)) {
      hasWarned = true;
      gateway.uplink.log.warn({ peer }, "ignores X-Forwarded-For from a peer that is not among `--trusted-proxies`");
    }
    const address = proxies.clientOf(peer, forwardedFor);
    sockets.handleUpgrade(request, socket, head, (webSocket) => accept(gateway, lobby, webSocket, request, address));
  });
  return sockets;
}

class RealSocket implements ClientSocket {
  readonly isBinary: boolean;
  readonly #webSocket: WebSocket;
  readonly #socket: Socket;
  readonly #lobby: Lobby;
  readonly #site: string;
  #linger: NodeJS.Timeout | undefined = undefined;

  constructor(webSocket: WebSocket, socket: Socket, lobby: Lobby, site: string) {
    this.isBinary = webSocket.protocol === binarySubprotocol;
    this.#webSocket = webSocket;
    this.#socket = socket;
    this.#lobby = lobby;
    this.#site = site;
    lobby.enter(socket, site);
    webSocket.on("close", () => clearTimeout(this.#linger));
  }

  get bufferedBytes(): number {
    return this.#socket.writableLength;
  }

  send(messages: readonly Outgoing[]): void {
    if (this.#webSocket.readyState === WebSocket.OPEN) writeMessages(this.#socket, messages);
  }

  close(code: CloseCode): void {
    this.#webSocket.close(closeStatuses[code], code);
    this.hangUpSoon();
  }

  seated(): void {
    this.#lobby.leave(this.#socket);
  }

  hangUpSoon(): void {
    this.#lobby.enter(this.#socket, this.#site);
    this.#linger ??= setTimeout(() => this.#webSocket.terminate(), lingerMs);
  }
}

function accept(gateway: Gateway, lobby: Lobby, socket: WebSocket, request: IncomingMessage, address: string): void {
  const headers = Object.fromEntries(Object.entries(request.headers).map(([name, value]) => [name, String(value)]));
  const client = new RealSocket(socket, request.socket, lobby, siteOf(address));
  const connection = gateway.accept({ address, headers }, client);
  socket.on("message", (data: Buffer, isBinary) => connection.receive(isBinary ? data : data.toString()));
  socket.on("ping", (data) => connection.admitFrame() && !connection.isCongested && socket.pong(data));
  socket.on("pong", () => connection.admitFrame());
  // The library has closed the socket itself, with the status that the WebSocket standard gives the fault.
  socket.on("error", (error: NodeJS.ErrnoException) => {
    connection.closed(error.code === "WS_ERR_UNSUPPORTED_MESSAGE_LENGTH" ? "TooLarge" : "Malformed");
    client.hangUpSoon();
  });
  socket.on("close", () => connection.closed());
  if (!subprotocols.includes(socket.protocol))
    connection.close("Malformed", `ask for the subprotocol ${subprotocols.join(" or ")}`);
}
