// One end of a bare transfer: state goes straight from one process to another, over one raw socket.
import type { Socket } from "node:net";
import { type Padding, paddingFor } from "../../ledger/padding.ts";
import { plainCodec } from "../../sdk/codec/index.ts";
import { nowMs } from "../load/time.ts";
import { expose, given } from "../rig/worker.ts";
import { dial, listen, onMessage, sendMessage } from "./links.ts";

export interface StreamEndApi {
  /** Builds the states and starts to connect. */
  prepare(port: number, prefix: string, count: number, stateBytes: number): void;
  /** Encodes and sends the next states. Resolves with when the first was begun, and when the last had been encoded. */
  send(count: number): Promise<{ startedMs: number; encodedMs: number; bytes: number }>;
  /** Resolves once so many states have been decoded, with that moment and the one at which the last byte came. */
  received(count: number): Promise<{ arrivedMs: number; decodedMs: number }>;
}

const states: Padding[] = [];
let socket: Socket;
let sent = 0;
let last = { arrivedMs: 0, decodedMs: 0 };
let onState = (): void => {};

await listen(given<{ port: number }>().port, (incoming) =>
  onMessage(incoming, (_id, bytes) => {
    const arrivedMs = nowMs();
    states.push(plainCodec.decode(bytes) as Padding);
    last = { arrivedMs, decodedMs: nowMs() };
    onState();
  }),
);

expose<StreamEndApi>({
  prepare(port, prefix, count, stateBytes) {
    socket = dial(port);
    for (let i = 0; i < count; i++) states.push(paddingFor(`${prefix}-${i}`, stateBytes));
    // A host has encoded its states before, for their checkpoints.
    for (const state of states) plainCodec.encode(state, "state");
  },
  async send(count) {
    const startedMs = nowMs();
    let encodedMs = startedMs;
    let total = 0;
    for (const state of states.slice(sent, (sent += count))) {
      const bytes = plainCodec.encode(state, "state");
      encodedMs = nowMs();
      total += bytes.length;
      sendMessage(socket, 0, bytes);
      // The other side decodes while this one encodes.
      await new Promise(setImmediate);
    }
    return { startedMs, encodedMs, bytes: total };
  },
  received: (count) =>
    new Promise((resolve) => {
      onState = () => {
        if (states.length === count) resolve(last);
      };
      onState();
    }),
});
