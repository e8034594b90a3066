import { Mode, type RelocateResponse } from "../../proto/gen/handover/admin/v1/admin_pb.ts";
import { freePort } from "../../sidecar/store/fixtures/redis-server.ts";
import type { CallerApi } from "../load/caller.ts";
import type { PeerSettings } from "../load/peer.ts";
import type { AppApi } from "../programs/app.ts";
import { Fleet, type FleetOptions } from "./fleet.ts";
import { startPostgres } from "./postgres.ts";
import type { Rig, Worker } from "./rig.ts";
import type { Remote } from "./worker.ts";

export const peers = ["colyseus", "effect", "moleculer", "workerd"] as const;
export type Peer = (typeof peers)[number];

/** Hosts and one caller, of handover or of a peer. */
export interface System<Api = CallerApi> {
  readonly caller: Remote<Api>;
  /** Sends a host SIGTERM. handover resolves with its own account of the drain. */
  terminate(host: string): Promise<RelocateResponse | undefined>;
}

export async function startHandover(
  rig: Rig,
  names: readonly string[],
  options?: FleetOptions,
): Promise<System<AppApi> & { fleet: Fleet }> {
  const fleet = await Fleet.start(rig, options);
  const pods = await Promise.all(names.map((name) => fleet.addHost(name)));
  return {
    fleet,
    caller: await fleet.addCaller(),
    terminate(host) {
      // When a pod is deleted, the kubelet signals the app and the operator calls the sidecar.
      const { child, sidecar } = pods[names.indexOf(host)]!;
      void child.terminate();
      return sidecar.relocate(Mode.TERMINATION);
    },
  };
}

export async function startPeer<Api = CallerApi>(rig: Rig, peer: Peer, names: readonly string[]): Promise<System<Api>> {
  const ports: Record<string, number> = {};
  for (const name of [...names, "caller"]) ports[name] = await freePort();
  const postgresPort = peer === "effect" ? await startPostgres(rig) : undefined;
  const start = <Each>(name: string, program: string): Promise<Worker<Each>> => {
    const settings: PeerSettings = { name, hosts: names, ports, postgresPort };
    return rig.worker<Each>(name, `peers/${peer}/${program}.ts`, settings);
  };
  const hosts = new Map<string, Worker<object>>();
  for (const name of names) hosts.set(name, await start(name, "host"));
  return {
    caller: (await start<Api>("caller", "caller")).api,
    terminate: async (host) => void hosts.get(host)!.child.terminate(),
  };
}

/** One host and one gateway, each with its sidecar, and a process of clients. `host` and `clients` name programs. */
export async function startGame<Api>(
  rig: Rig,
  host: string,
  clients: string,
  gatewayFlags: readonly string[] = [],
): Promise<{ fleet: Fleet; clients: Remote<Api> }> {
  const fleet = await Fleet.start(rig);
  const [{ socket }, door] = await Promise.all([fleet.addSidecar("host"), fleet.addSidecar("gateway")]);
  const flags = [`--socket=${door.socket}`, "--listen=127.0.0.1:0", ...gatewayFlags];
  await rig.worker("host app", `programs/${host}.ts`, { socket });
  const gateway = rig.spawn("gateway", [rig.commandPath, "gateway", ...flags]);
  const { address } = JSON.parse(await gateway.line('"msg":"listening"')) as { address: string };
  return {
    fleet,
    clients: (await rig.worker<Api>("clients", `programs/${clients}.ts`, { url: `ws://${address}` })).api,
  };
}

/** For clients that call as fast as they can, which the gateway does not allow by default. */
export const unlimitedCalls: readonly string[] = ["--calls-per-second=1000000"];
