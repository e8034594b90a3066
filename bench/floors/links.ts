// handover's two transports with nothing on top: no mailbox, deadline, route, acknowledgement or TLS.
import { create } from "@bufbuild/protobuf";
import { dialFramed, listenFramed } from "../../common/framed-socket.ts";
import { dialGrpc, GrpcServer } from "../../common/grpc.ts";
import type { Wire } from "../../common/wire.ts";
import {
  type Frame,
  type LinkRequest,
  LinkRequestSchema,
  MeshService,
} from "../../proto/gen/handover/mesh/v1/mesh_pb.ts";

export type Take = (frame: Frame) => void;

function unbatched(take: Take): Wire<LinkRequest> {
  return { send: ({ frames }) => frames.forEach((frame) => take(frame)), close() {} };
}

/** Sends what gathered during one turn of the event loop as one batch. */
function batched(wire: Wire<LinkRequest>): Take {
  let frames: Frame[] = [];
  const flush = (): void => {
    wire.send(create(LinkRequestSchema, { frames }));
    frames = [];
  };
  return (frame) => {
    if (frames.push(frame) === 1) setImmediate(flush);
  };
}

export function dialSocket(path: string, take: Take): Take {
  return batched(dialFramed(path, LinkRequestSchema, LinkRequestSchema, unbatched(take)));
}

/** Resolves with the way to send to whoever connected last. */
export async function listenSocket(path: string, take: Take): Promise<Take> {
  let send: Take;
  await listenFramed(path, LinkRequestSchema, LinkRequestSchema, (outgoing) => {
    send = batched(outgoing);
    return unbatched(take);
  });
  return (frame) => send(frame);
}

export function dialStream(port: number): Wire<LinkRequest> {
  const close = (reason: string): never => {
    throw new Error(`the stream closed: ${reason}`);
  };
  return dialGrpc(MeshService, `127.0.0.1:${port}`).link({ send() {}, close });
}

/** Dials on the first frame, by when the other side listens. */
export function batchedStream(port: number): Take {
  let send: Take | undefined;
  return (frame) => (send ??= batched(dialStream(port)))(frame);
}

export async function listenStream(port: number, take: Take): Promise<void> {
  await new GrpcServer().add(MeshService, { link: () => unbatched(take) }).listen(`127.0.0.1:${port}`);
}
