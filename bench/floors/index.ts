import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { freePort } from "../../sidecar/store/fixtures/redis-server.ts";
import { backFreeMemory } from "../rig/memory.ts";
import type { Rig } from "../rig/rig.ts";
import type { Remote } from "../rig/worker.ts";
import type { RelayEndApi } from "./relay-end.ts";
import type { RelaySettings } from "./relay.ts";
import type { StreamEndApi } from "./stream-end.ts";

/** Four processes in the places of app, sidecar, sidecar and app. Returns the first. */
export async function startBareRelay(rig: Rig): Promise<Remote<RelayEndApi>> {
  const side = async (name: string, port: number, otherPort: number): Promise<Remote<RelayEndApi>> => {
    const settings: RelaySettings = { socket: join(rig.folder, `${name}.sock`), port, otherPort };
    await rig.worker(`${name} relay`, "floors/relay.ts", settings);
    return (await rig.worker<RelayEndApi>(`${name} app`, "floors/relay-end.ts", settings)).api;
  };
  const [near, far] = [await freePort(), await freePort()];
  return (await Promise.all([side("caller", near, far), side("echo", far, near)]))[0];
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
