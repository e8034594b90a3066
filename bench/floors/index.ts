import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { freePort, RedisServer } from "../../sidecar/store/fixtures/redis-server.ts";
import type { InputsApi } from "../load/inputs.ts";
import type { ShootersApi } from "../load/shooters.ts";
import { backFreeMemory } from "../rig/memory.ts";
import type { Rig } from "../rig/rig.ts";
import type { Remote } from "../rig/worker.ts";
import type { LoaderApi } from "./loader.ts";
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

export async function startBareArenas(rig: Rig): Promise<Remote<ShootersApi>> {
  const settings = { port: await freePort() };
  await rig.worker("host app", "floors/arena-host.ts", settings);
  return (await rig.worker<ShootersApi>("clients", "floors/arena-clients.ts", settings)).api;
}

export interface Transfer {
  readonly bytes: number;
  readonly totalMs: number;
  /** From the end of the last encoding to the arrival of the last byte. */
  readonly wireMs: number;
}

type StreamEnds = [source: Remote<StreamEndApi>, target: Remote<StreamEndApi>];

async function startStreamEnds(rig: Rig, prefix: string, count: number, stateBytes: number): Promise<StreamEnds> {
  const [ownPort, port] = [await freePort(), await freePort()];
  const [{ api: source }, { api: target }] = await Promise.all([
    rig.worker<StreamEndApi>("source", "floors/stream-end.ts", { port: ownPort }),
    rig.worker<StreamEndApi>("target", "floors/stream-end.ts", { port }),
  ]);
  await source.prepare(port, prefix, count, stateBytes);
  // Time for the connection to open.
  await sleep(300);
  await backFreeMemory();
  return [source, target];
}

async function transfer([source, target]: StreamEnds, before: number, count: number): Promise<Transfer> {
  const [received, sent] = await Promise.all([target.received(before + count), source.send(count)]);
  return {
    bytes: sent.bytes,
    totalMs: received.decodedMs - sent.startedMs,
    wireMs: received.arrivedMs - sent.encodedMs,
  };
}

/** Encodes states in one process, and decodes them in another. */
export async function bareTransfer(rig: Rig, prefix: string, count: number, stateBytes: number): Promise<Transfer> {
  const ends = await startStreamEnds(rig, prefix, count, stateBytes);
  return rig.measured("transfer", () => transfer(ends, 0, count));
}

/** Transfers one state at a time, after as many to warm both ends. Resolves with how long each took. */
export async function barePauses(rig: Rig, prefix: string, count: number, stateBytes: number): Promise<number[]> {
  const ends = await startStreamEnds(rig, prefix, 2 * count, stateBytes);
  await transfer(ends, 0, count);
  const pauses: number[] = [];
  for (let i = count; i < 2 * count; i++) pauses.push((await transfer(ends, i, 1)).totalMs);
  await rig.clear();
  return pauses;
}

/** Resolves with how long a new process takes to read these states from Redis and to decode them. */
export async function bareRecovery(
  rig: Rig,
  prefix: string,
  states: [count: number, bytes: number][],
): Promise<number> {
  await using redis = await RedisServer.start();
  const start = async (name: string): Promise<Remote<LoaderApi>> =>
    (await rig.worker<LoaderApi>(name, "floors/loader.ts", { url: redis.url })).api;
  const [source, target] = await Promise.all([start("source"), start("target")]);
  for (const [count, bytes] of states) await source.store(`${prefix}-${bytes}`, count, bytes);
  return await rig.measured("recovery", () => target.load());
}
