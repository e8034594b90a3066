import type { ChannelOptions } from "@grpc/grpc-js";
import { messageOf } from "../../common/error.ts";
import { dialGrpc } from "../../common/grpc.ts";
import { limits } from "../../common/limits.ts";
import type { Security } from "../../common/security.ts";
import type { Wire } from "../../common/wire.ts";
import { MeshService, type LinkRequest, type LinkResponse } from "../../proto/gen/handover/mesh/v1/mesh_pb.ts";

export const meshOptions: ChannelOptions = { "grpc.max_receive_message_length": limits.meshBatchBytes };

/** Opens streams to other sidecars. Each has a connection of its own, so it inherits no backoff and leaves none behind. */
export class MeshDialler {
  readonly #security: Security | undefined;
  readonly #hangUps = new Set<(reason: string) => void>();
  readonly #flushing = new Set<Promise<void>>();
  #closed = false;

  constructor(security: Security | undefined) {
    this.#security = security;
  }

  dial(address: string, incoming: Wire<LinkResponse>): Wire<LinkRequest> {
    try {
      if (this.#closed) throw new Error("the sidecar has closed");
      return this.#open(address, incoming);
    } catch (caught) {
      const failure = setImmediate(() => incoming.close(messageOf(caught)));
      return { send() {}, close: () => clearImmediate(failure) };
    }
  }

  /** Resolves once what was sent has been flushed. */
  async close(): Promise<void> {
    this.#closed = true;
    for (const hangUp of this.#hangUps) hangUp("the sidecar has closed");
    await Promise.all(this.#flushing);
  }

  #open(address: string, incoming: Wire<LinkResponse>): Wire<LinkRequest> {
    const client = dialGrpc(MeshService, address, this.#security?.channel, this.#security?.channelOptions);
    const close = (reason: string): void => {
      if (!this.#hangUps.delete(hangUp)) return;
      stream.close(reason);
      const flushed: Promise<void> = client.close().then(() => void this.#flushing.delete(flushed));
      this.#flushing.add(flushed);
    };
    const hangUp = (reason: string): void => {
      close(reason);
      incoming.close(reason);
    };
    const stream = client.link({ send: (response) => incoming.send(response), close: hangUp });
    this.#hangUps.add(hangUp);
    return { send: (request) => stream.send(request), close };
  }
}
