// The plainest way to join the processes: a unix socket, a gRPC stream and the protobuf library, with no mailbox,
// deadline, route, acknowledgement or TLS.
import { create, fromBinary, toBinary } from "@bufbuild/protobuf";
import * as grpc from "@grpc/grpc-js";
import type { Http2Server } from "node:http2";
import { promisify } from "node:util";
import { dialFramed, listenFramed } from "../../common/framed-socket.ts";
import type { Conversation } from "../../common/frames.ts";
import { limits } from "../../common/limits.ts";
import type { Wire } from "../../common/wire.ts";
import type { Format } from "../../proto/format/index.ts";
import { type Frame, type LinkRequest, LinkRequestSchema } from "../../proto/gen/handover/mesh/v1/mesh_pb.ts";

export type Take = (frame: Frame) => void;
type Send = (batch: LinkRequest) => void;

const format: Format<LinkRequest> = {
  write: (out, batch) => out.raw(toBinary(LinkRequestSchema, batch)),
  decode: (bytes) => fromBinary(LinkRequestSchema, new Uint8Array(bytes.buffer, bytes.byteOffset, bytes.length)),
};
const conversation: Conversation<LinkRequest, LinkRequest> = {
  out: format,
  in: format,
  batchBytes: limits.appBatchBytes,
};

const windowBytes = 8 * 2 ** 20;
const method = "/bench.Floor/Link";
const grpcOptions: grpc.ChannelOptions = {
  "grpc.enable_channelz": 0,
  "grpc.enable_retries": 0,
  "grpc.enable_http_proxy": 0,
};

function serialize(batch: LinkRequest): Buffer {
  return Buffer.from(toBinary(LinkRequestSchema, batch).buffer);
}

function unbatched(take: Take): Wire<LinkRequest> {
  return { send: ({ frames }) => frames.forEach((frame) => take(frame)), close() {} };
}

/** Sends what gathered during one turn of the event loop as one batch. */
function batched(wire: Pick<Wire<LinkRequest>, "send">): Take {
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
  return batched(dialFramed(path, conversation, unbatched(take)));
}

/** Resolves with the way to send to whoever connected last. */
export async function listenSocket(path: string, take: Take): Promise<Take> {
  let send: Take;
  await listenFramed(path, conversation, (outgoing) => {
    send = batched(outgoing);
    return unbatched(take);
  });
  return (frame) => send(frame);
}

export function dialStream(port: number): Send {
  const client = new grpc.Client(`127.0.0.1:${port}`, grpc.credentials.createInsecure(), grpcOptions);
  const stream = client.makeBidiStreamRequest(method, serialize, (bytes) => format.decode(bytes));
  return (batch) => stream.write(batch);
}

/** Dials on the first frame, by when the other side listens. */
export function batchedStream(port: number): Take {
  let send: Take | undefined;
  return (frame) => (send ??= batched({ send: dialStream(port) }))(frame);
}

export async function listenStream(port: number, take: Take): Promise<void> {
  const server = new grpc.Server(grpcOptions);
  const incoming = unbatched(take);
  const serve = (call: grpc.ServerDuplexStream<LinkRequest, LinkRequest>): void =>
    void call.on("data", (batch: LinkRequest) => incoming.send(batch));
  server.register(method, serve, serialize, (bytes) => format.decode(bytes), "bidi");
  await promisify(server.bindAsync.bind(server))(`127.0.0.1:${port}`, grpc.ServerCredentials.createInsecure());
  // HTTP/2's own window of 64 KiB would halve the rate, and grpc-js has no option for a server's.
  for (const listener of (server["http2Servers"] as Map<Http2Server, unknown>).keys()) {
    listener.on("session", (session) => {
      session.settings({ initialWindowSize: windowBytes });
      session.setLocalWindowSize(windowBytes);
    });
  }
}
