import { connect, type Socket } from "node:net";
import { connect as connectTls } from "node:tls";
import { parseAddress } from "../../common/address.ts";
import { otherEndOf, withPeer } from "../../common/conversations.ts";
import { messageOf } from "../../common/error.ts";
import { type Conversation, frame, type Framed } from "../../common/frames.ts";
import { expectServer } from "../../common/identity.ts";
import type { Security } from "../../common/security.ts";
import type { Connect, Wire } from "../../common/wire.ts";
import { createLinkRequest, createLinkResponse } from "../../proto/gen/handover/mesh/v1/mesh_format.ts";
import type { LinkRequest, LinkResponse } from "../../proto/gen/handover/mesh/v1/mesh_pb.ts";

/** The mesh's name in TLS's negotiation of protocols (ALPN). */
export const meshAlpn = "handover-mesh";

const heartbeatMs = 5_000;
/** Finds a half-open connection within 20 s, and outlasts any pause of a peer that still holds its lease. */
const silentBeats = 3;
/** How long a closing sidecar waits for its peers. The store has its farewells too. */
const closingMs = 2_000;
const closed = "the sidecar has closed";

/** A sidecar's connections to and from other sidecars. */
export class Mesh {
  readonly #security: Security | undefined;
  readonly #hangUps = new Map<Socket, (reason: string) => void>();
  #closed = false;

  constructor(security: Security | undefined) {
    this.#security = security;
  }

  dial(address: string, incoming: Wire<LinkResponse>): Wire<LinkRequest> {
    let socket: Socket;
    try {
      if (this.#closed) throw new Error(closed);
      socket = this.#connect(address);
    } catch (caught) {
      const failure = setImmediate(() => incoming.close(messageOf(caught)));
      return { send() {}, close: () => clearImmediate(failure) };
    }
    const framed: Framed<LinkRequest> = this.#open(socket, withPeer, createLinkRequest({ heartbeat: true }), () => ({
      send: (response) => (response.closing === "" ? incoming.send(response) : framed.hangUp(response.closing)),
      close: (reason) => incoming.close(reason),
    }));
    return framed.outgoing;
  }

  /** When `accept` closes a connection, its reason is sent to the dialler. */
  accept(socket: Socket, accept: Connect<LinkRequest, LinkResponse>): void {
    this.#open(socket, otherEndOf(withPeer), createLinkResponse({ heartbeat: true }), (dialler) =>
      accept({
        send: (response) => dialler.send(response),
        close(reason) {
          dialler.send(createLinkResponse({ closing: reason }));
          dialler.close(reason);
        },
      }),
    );
  }

  refuse(socket: Socket, reason: string): void {
    this.accept(socket, (dialler) => {
      dialler.close(reason);
      return { send() {}, close() {} };
    });
  }

  /** Resolves once what was sent has been flushed. */
  async close(): Promise<void> {
    this.#closed = true;
    const ends = [...this.#hangUps].map(([socket, hangUp]) => {
      hangUp(closed);
      const cutOff = setTimeout(() => socket.destroy(), closingMs);
      return new Promise<void>((resolve) => socket.on("close", () => resolve(clearTimeout(cutOff))));
    });
    await Promise.all(ends);
  }

  #connect(address: string): Socket {
    const { host, port } = parseAddress(address);
    if (this.#security === undefined) return connect({ host, port });
    const { identity, fleetIdentity } = this.#security;
    return connectTls({ host, port, ALPNProtocols: [meshAlpn], ...identity.tls, ...expectServer(fleetIdentity) });
  }

  #open<Out, In extends { heartbeat: boolean }>(
    socket: Socket,
    conversation: Conversation<Out, In>,
    heartbeat: Out,
    accept: Connect<In, Out>,
  ): Framed<Out> {
    const framed = frame(socket.setNoDelay(), conversation, (outgoing) => {
      const incoming = accept(outgoing);
      return { send: (batch) => batch.heartbeat || incoming.send(batch), close: (reason) => incoming.close(reason) };
    });
    // This counts heartbeats instead of time, so that a pause of this process is not taken for a pause of the peer.
    let bytesRead = 0;
    let silent = 0;
    const beating = setInterval(() => {
      silent = socket.bytesRead === bytesRead ? silent + 1 : 0;
      bytesRead = socket.bytesRead;
      if (silent === silentBeats) socket.destroy(new Error("the other end has fallen silent"));
      else framed.outgoing.send(heartbeat);
    }, heartbeatMs);
    this.#hangUps.set(socket, framed.hangUp);
    socket.on("close", () => {
      clearInterval(beating);
      this.#hangUps.delete(socket);
    });
    return framed;
  }
}
