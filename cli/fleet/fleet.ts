import { HandoverError, messageOf } from "../../common/error.ts";
import type { ListedHost } from "../../proto/gen/handover/admin/v1/admin_pb.ts";
import type { HostInfo } from "../../proto/gen/handover/model/v1/model_pb.ts";
import { type AdminClient, connectAdmin, type AdminConnection } from "../admin-client.ts";
import { Kubectl, type KubectlFlags } from "./kubectl.ts";
import { listPods, type ListedPod, podsOfFleet } from "./pods.ts";
import { quoted, someOf } from "./text.ts";

export interface ConnectionFlags extends KubectlFlags {
  readonly fleet?: string;
  readonly address?: string;
}

export type Destination = Pick<HostInfo, "hostId" | "address">;
export type Registered = HostInfo & Pick<ListedHost, "objects">;

/** The timeout of a call for which a sidecar asks the store. The sidecar's own wait for the store is shorter. */
export const promptly = { timeoutMs: 15_000 };
const entriesTried = 3;

/** A fleet, through one of its sidecars. The others are reached as they are needed. */
export class FleetAdmin {
  readonly entry: AdminConnection;
  /** Empty outside Kubernetes. */
  readonly pods: readonly ListedPod[];
  readonly #connect: (host: Destination) => Promise<AdminConnection>;

  constructor(
    entry: AdminConnection,
    pods: readonly ListedPod[],
    connect: (host: Destination) => Promise<AdminConnection>,
  ) {
    this.entry = entry;
    this.pods = pods;
    this.#connect = connect;
  }

  /**
   * The hosts by id. A sidecar is registered once for each of its apps, and the serving app's entry is the one used.
   */
  async hosts(): Promise<Map<string, Registered>> {
    const hosts = new Map<string, Registered>();
    for (const { host, objects } of (await this.entry.admin.listHosts({}, promptly)).hosts) {
      if (host === undefined) continue;
      if (typesOf(host).length > 0 || !hosts.has(host.hostId)) hosts.set(host.hostId, { ...host, objects });
    }
    return hosts;
  }

  async withHost<Result>(host: Destination, use: (admin: AdminClient) => Promise<Result>): Promise<Result> {
    if (host.hostId === this.entry.status.host?.hostId) return use(this.entry.admin);
    const connection = await this.#connect(host);
    return use(connection.admin).finally(() => connection.close());
  }
}

export async function withFleet<Result>(
  flags: ConnectionFlags,
  use: (fleet: FleetAdmin) => Promise<Result>,
): Promise<Result> {
  const fleet = await (flags.address === undefined ? inCluster(flags) : atAddress(flags.address, flags.fleet));
  return use(fleet).finally(() => fleet.entry.close());
}

/** Finds a host by its id, or by `pod/NAME` as kubectl prints it. */
export function hostNamed<Found>(hosts: ReadonlyMap<string, Found>, name: string): Found {
  const host = hosts.get(name) ?? hosts.get(name.trim().replace(/^pods?\//, ""));
  if (host !== undefined) return host;
  throw new HandoverError("NotFound", `there is no host ${quoted(name)}. The hosts are ${someOf([...hosts.keys()])}`);
}

export function typesOf(host: HostInfo | undefined): string[] {
  return host?.offering?.types.map(({ name }) => name).sort() ?? [];
}

async function atAddress(address: string, name: string | undefined): Promise<FleetAdmin> {
  const entry = await connectAdmin(address);
  const { fleet } = entry.status;
  if (name === undefined || name === fleet) return new FleetAdmin(entry, [], (host) => connectAdmin(host.address));
  await entry.close();
  throw new HandoverError("InvalidArgument", `${address} is of the fleet ${quoted(fleet)}, and not ${quoted(name)}`);
}

async function inCluster(flags: ConnectionFlags): Promise<FleetAdmin> {
  const kubectl = new Kubectl(flags);
  const pods = podsOfFleet(await listPods(kubectl), flags.fleet);
  const connect = (pod: ListedPod | undefined): Promise<AdminConnection> => connectPod(kubectl, pod);
  const rankOf = ({ door, isSteady }: ListedPod): number => ("problem" in door ? 2 : isSteady ? 0 : 1);
  const candidates = pods.toSorted((a, b) => rankOf(a) - rankOf(b)).slice(0, entriesTried);
  let entry: AdminConnection | undefined;
  let failure: HandoverError | undefined;
  for (const pod of candidates) {
    try {
      const next = await connect(pod);
      await entry?.close();
      entry = next;
      if (entry.status.storeReachable) break;
    } catch (caught) {
      const code = caught instanceof HandoverError ? caught.code : "Internal";
      failure ??= new HandoverError(code, `${pod.name}: ${messageOf(caught)}`);
    }
  }
  if (entry === undefined) throw failure;
  return new FleetAdmin(entry, pods, ({ hostId }) => connect(pods.find(({ name }) => name === hostId)));
}

async function connectPod(kubectl: Kubectl, pod: ListedPod | undefined): Promise<AdminConnection> {
  if (pod === undefined) throw new HandoverError("SidecarUnavailable", "the host has no running pod");
  if ("problem" in pod.door) throw new HandoverError("SidecarUnavailable", pod.door.problem);
  const tunnel = await kubectl.forward(pod.name, pod.door.port);
  try {
    const connection = await connectAdmin(tunnel.address);
    return { ...connection, close: () => connection.close().finally(() => tunnel.close()) };
  } catch (cause) {
    await tunnel.close();
    const why = `the pod's sidecar does not answer. Read \`kubectl logs ${pod.name} -c handover\``;
    throw new HandoverError("SidecarUnavailable", why, { cause });
  }
}
