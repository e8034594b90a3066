// Stands where an app does. It echoes the calls that it gets, and makes calls when told to.
import { create } from "@bufbuild/protobuf";
import { randomBytes } from "node:crypto";
import { FrameSchema } from "../../proto/gen/handover/mesh/v1/mesh_pb.ts";
import { closedLoop } from "../load/loop.ts";
import type { Timing } from "../load/time.ts";
import { expose, given } from "../rig/worker.ts";
import { dialSocket, type Take } from "./links.ts";

export interface RelayEndApi {
  call(inFlight: number, payloadBytes: number, durationMs: number): Promise<Timing>;
}

const waiting = new Map<number, () => void>();

const send: Take = dialSocket(given<{ socket: string }>().socket, ({ body }) => {
  if (body.case === "call") {
    const { id, payload } = body.value;
    send(create(FrameSchema, { body: { case: "result", value: { id, payload } } }));
  } else if (body.case === "result") {
    waiting.get(body.value.id)!();
    waiting.delete(body.value.id);
  }
});

expose<RelayEndApi>({
  call(inFlight, payloadBytes, durationMs) {
    const payload = randomBytes(payloadBytes);
    const call = (id: number): Promise<void> =>
      new Promise((answered) => {
        waiting.set(id, answered);
        const value = { id, key: `actor/${id % 1000}`, handler: "record", payload };
        send(create(FrameSchema, { body: { case: "call", value } }));
      });
    return closedLoop(inFlight, durationMs, call);
  },
});
