// One end of a bare transfer: state goes straight from one process to another, over one gRPC stream.
import { create } from "@bufbuild/protobuf";
import { Assembly } from "../../common/assembly.ts";
import { limits } from "../../common/limits.ts";
import { type Padding, paddingFor } from "../../ledger/padding.ts";
import { LinkRequestSchema } from "../../proto/gen/handover/mesh/v1/mesh_pb.ts";
import { plainCodec } from "../../sdk/codec/index.ts";
import { nowMs } from "../load/time.ts";
import { expose, given } from "../rig/worker.ts";
import { dialStream, listenStream } from "./links.ts";

export interface StreamEndApi {
  /** Builds the states and starts to connect. */
  prepare(port: number, prefix: string, count: number, stateBytes: number): void;
  /** Encodes and sends each state. Resolves with when the first was begun, and when the last had been encoded. */
  send(): Promise<{ startedMs: number; encodedMs: number; bytes: number }>;
  /** Resolves once so many states have been decoded, with that moment and the one at which the last byte came. */
  received(count: number): Promise<{ arrivedMs: number; decodedMs: number }>;
}

const states: Padding[] = [];
let stream: ReturnType<typeof dialStream>;
let image: Assembly | undefined;
let onState = (_arrivedMs: number): void => {};

await listenStream(given<{ port: number }>().port, ({ body }) => {
  if (body.case !== "chunk") return;
  (image ??= new Assembly(body.value.totalBytes)).add(body.value.bytes);
  if (!image.isComplete) return;
  const arrivedMs = nowMs();
  states.push(plainCodec.decode(image.bytes) as Padding);
  image = undefined;
  onState(arrivedMs);
});

expose<StreamEndApi>({
  prepare(port, prefix, count, stateBytes) {
    stream = dialStream(port);
    for (let i = 0; i < count; i++) states.push(paddingFor(`${prefix}-${i}`, stateBytes));
    // A host has encoded its states before, for their checkpoints.
    for (const state of states) plainCodec.encode(state, "state");
  },
  async send() {
    const startedMs = nowMs();
    let encodedMs = startedMs;
    let total = 0;
    for (const state of states) {
      const bytes = plainCodec.encode(state, "state");
      encodedMs = nowMs();
      total += bytes.length;
      for (let at = 0; at < bytes.length; at += limits.chunkBytes) {
        const value = { bytes: bytes.subarray(at, at + limits.chunkBytes), totalBytes: bytes.length };
        stream(create(LinkRequestSchema, { frames: [{ body: { case: "chunk", value } }] }));
      }
      // The other side decodes while this one encodes.
      await new Promise(setImmediate);
    }
    return { startedMs, encodedMs, bytes: total };
  },
  received: (count) =>
    new Promise((resolve) => {
      onState = (arrivedMs) => {
        if (states.length === count) resolve({ arrivedMs, decodedMs: nowMs() });
      };
    }),
});
