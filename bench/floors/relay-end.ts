// Stands where a calling app does.
import { randomBytes } from "node:crypto";
import { closedLoop } from "../load/loop.ts";
import type { Timing } from "../load/time.ts";
import { expose, given } from "../rig/worker.ts";
import { dial, onMessage, type Place, sendMessage } from "./links.ts";

export interface RelayEndApi {
  call(inFlight: number, payloadBytes: number, durationMs: number): Promise<Timing>;
}

const waiting = new Map<number, () => void>();
const socket = dial(given<{ next: Place }>().next);

onMessage(socket, (id) => {
  waiting.get(id)!();
  waiting.delete(id);
});

expose<RelayEndApi>({
  call(inFlight, payloadBytes, durationMs) {
    const payload = randomBytes(payloadBytes);
    const call = (id: number): Promise<void> =>
      new Promise((answered) => {
        waiting.set(id, answered);
        sendMessage(socket, id, payload);
      });
    return closedLoop(inFlight, durationMs, call);
  },
});
