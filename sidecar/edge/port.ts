import { createServer, type Server, type Socket } from "node:net";
import { createServer as createTlsServer, type TLSSocket } from "node:tls";
import type { RotatingIdentity } from "../../common/identity.ts";
import { meshAlpn } from "./mesh.ts";

export interface PortUsers {
  grpc(socket: Socket): void;
  mesh(socket: Socket): void;
}

/** How long a new connection may take to say what it is for. */
const openingMs = 10_000;
/** HTTP/2 begins with "PRI". As the length of a batch that would be over a gigabyte. */
const http2FirstByte = "P".charCodeAt(0);

/** One port for the admin service and the mesh. With `identity`, only callers with a trusted certificate get in. */
export function sharedPort(identity: RotatingIdentity | undefined, users: PortUsers): Server & { cutOff(): void } {
  const server = identity === undefined ? plainPort(users) : tlsPort(identity, users);
  const sockets = new Set<Socket>();
  server.on("connection", (socket: Socket) => sockets.add(socket.on("close", () => sockets.delete(socket))));
  return Object.assign(server, { cutOff: () => sockets.forEach((socket) => socket.destroy()) });
}

function tlsPort(identity: RotatingIdentity, users: PortUsers): Server {
  const options = { requestCert: true, ALPNProtocols: ["h2", meshAlpn], handshakeTimeout: openingMs };
  const server = createTlsServer({ ...options, ...identity.tls }, (socket: TLSSocket) =>
    socket.alpnProtocol === "h2" ? users.grpc(socket) : users.mesh(socket),
  );
  server.on("tlsClientError", (_error, socket) => socket.destroy());
  return server.on(
    "close",
    identity.onReplaced(() => server.setSecureContext(identity.tls)),
  );
}

function plainPort(users: PortUsers): Server {
  return createServer((socket) => {
    const timeout = setTimeout(() => socket.destroy(), openingMs).unref();
    socket.on("error", () => {});
    socket.once("data", (first: Buffer) => {
      clearTimeout(timeout);
      socket.pause().unshift(first);
      if (first[0] === http2FirstByte) users.grpc(socket);
      else users.mesh(socket.resume());
    });
  });
}
