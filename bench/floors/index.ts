import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { freePort } from "../../sidecar/store/fixtures/redis-server.ts";
import type { InputsApi } from "../load/inputs.ts";
import { backFreeMemory } from "../rig/memory.ts";
import type { Rig } from "../rig/rig.ts";
import type { Remote } from "../rig/worker.ts";
import type { RelayEndApi } from "./relay-end.ts";
import type { StreamEndApi } from "./stream-end.ts";

/** Three processes in the places of sidecar, sidecar and app. Returns the first one's socket. */
async function startRelays(rig: Rig): Promise<string> {
  const places = [join(rig.folder, "near.sock"), await freePort(), join(rig.folder, "far.sock")] as const;
  await Promise.all(
    places.map((place, i) => rig.worker(`relay ${i}`, "floors/relay.ts", { place, next: places[i + 1] })),
  );
  return places[0];
}

export async function startBareRelay(rig: Rig): Promise<Remote<RelayEndApi>> {
  return (await rig.worker<RelayEndApi>("caller", "floors/relay-end.ts", { next: await startRelays(rig) })).api;
}

export async function startBareGateway(rig: Rig): Promise<Remote<InputsApi>> {
  const settings = { next: await startRelays(rig), port: await freePort() };
  await rig.worker("gateway", "floors/gateway.ts", settings);
  return (await rig.worker<InputsApi>("clients", "floors/input-clients.ts", settings)).api;
}

export interface Transfer {
  readonly bytes: number;
  readonly totalMs: number;
  /** From the end of the last encoding to the arrival of the last byte. */
  readonly wireMs: number;
}

/** Encodes states in one process, and decodes them in another. */
export async function bareTransfer(rig: Rig, prefix: string, count: number, stateBytes: number): Promise<Transfer> {
  const [ownPort, port] = [await freePort(), await freePort()];
  const [{ api: source }, { api: target }] = await Promise.all([
    rig.worker<StreamEndApi>("source", "floors/stream-end.ts", { port: ownPort }),
    rig.worker<StreamEndApi>("target", "floors/stream-end.ts", { port }),
  ]);
  await source.prepare(port, prefix, count, stateBytes);
  // Time for the connection to open.
  await sleep(300);
  await backFreeMemory();
  const [received, sent] = await rig.measured("transfer", () => Promise.all([target.received(count), source.send()]));
  return {
    bytes: sent.bytes,
    totalMs: received.decodedMs - sent.startedMs,
    wireMs: received.arrivedMs - sent.encodedMs,
  };
}
