import type { Call } from "../../proto/gen/handover/model/v1/model_pb.ts";

/** Behind fewer messages than this, a message runs soon or holds little memory, so its payload is not copied. */
export const shortQueue = 16;

/** A payload is cut from its batch and keeps all of that in memory, so a queue would hold far more than it counts. */
export function detachPayload(call: Call): void {
  const { payload } = call;
  if (payload.buffer.byteLength > 2 * payload.length) call.payload = new Uint8Array(payload);
}
