import type { Call } from "../../proto/gen/handover/model/v1/model_pb.ts";

/** Behind fewer messages than this, a message usually runs soon, so its payload is not copied at once. */
export const shortQueue = 16;
/** The payloads that are still waiting are copied this often, so they keep no more alive than that time's traffic. */
export const detachEveryMs = 1_000;

/** A payload is cut from shared memory and keeps all of that alive, so a queue would hold far more than it counts. */
export function detachPayload(call: Call): void {
  const { payload } = call;
  if (payload.buffer.byteLength > 2 * payload.length) call.payload = new Uint8Array(payload);
}
