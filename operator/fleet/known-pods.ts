import type { Cluster } from "../cluster.ts";
import { isAutomatic, type HostDrain, type DrainHostStatus } from "../drain/resource.ts";
import { hostFleetKey, keyOf, settingsOf } from "../hostfleet/resource.ts";
import { adviser, type Advice } from "./advice.ts";
import type { HostPod } from "./host-pod.ts";

/** One host in one drain that a person applied. */
export interface DrainClaim {
  readonly drain: HostDrain;
  readonly entry: DrainHostStatus;
}

/** How long a pod is remembered after it has gone, so that its drain can still be reported. */
const rememberMs = 60_000;

/** The hosts as the leader sees them, with what follows from the rest of the cluster. */
export class KnownPods {
  readonly #cluster: Cluster;
  readonly #gone = new Map<string, HostPod>();
  readonly #advisers = new Map<string, (host: HostPod) => Advice>();
  #claims: Map<string, DrainClaim[]> | undefined;

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
  }

  /** Calls `onChange` for each host that may need attention, also once it has been forgotten. */
  follow(signal: AbortSignal, onChange: (uid: string) => void): void {
    const { hosts, replicaSets, deployments, statefulSets, nodes, drains, hostFleets } = this.#cluster;
    const stale = new Set<string>();
    const fleetChanged = (fleet: string | undefined): void => {
      if (fleet === undefined) return;
      this.#advisers.delete(fleet);
      if (stale.has(fleet)) return;
      stale.add(fleet);
      // Listing a kind of object brings many changes at once, so they are gathered.
      setImmediate(() => {
        stale.delete(fleet);
        for (const { uid } of hosts.inGroup(fleet)) onChange(uid);
      });
    };
    hosts.follow(signal, (host, _previous, deleted) => {
      if (deleted) this.#remember(host, onChange);
      fleetChanged(host.fleet);
      onChange(host.uid);
    });
    for (const workloads of [replicaSets, deployments, statefulSets]) {
      workloads.follow(signal, ({ fleet }) => fleetChanged(fleet));
    }
    nodes.follow(signal, ({ name, fate }, previous) => {
      if (fate === (previous?.fate ?? "staying")) return;
      for (const host of hosts.all()) if (host.node === name) fleetChanged(host.fleet);
    });
    hostFleets.follow(signal, (resource, previous, deleted) => {
      if (!deleted && resource.metadata.generation === previous?.metadata.generation) return;
      const fleets = new Set(hosts.all().map(({ fleet }) => fleet));
      for (const fleet of fleets) if (hostFleetKey(fleet) === keyOf(resource)) fleetChanged(fleet);
    });
    drains.follow(signal, (drain) => {
      this.#claims = undefined;
      for (const { podUID } of drain.status?.hosts ?? []) fleetChanged(hosts.get(podUID)?.fleet);
    });
  }

  host(uid: string): HostPod | undefined {
    return this.#cluster.hosts.get(uid) ?? this.#gone.get(uid);
  }

  all(): HostPod[] {
    return [...this.#cluster.hosts.all(), ...this.#gone.values()];
  }

  peersOf({ fleet, uid }: HostPod): HostPod[] {
    return this.#cluster.hosts.inGroup(fleet).filter((peer) => peer.uid !== uid);
  }

  /** Oldest first. */
  claimsOn(uid: string): readonly DrainClaim[] {
    if (!this.#claims) {
      const claims = this.#cluster.drains
        .all()
        .filter((drain) => !isAutomatic(drain) && drain.metadata.deletionTimestamp === undefined)
        .flatMap((drain) => (drain.status?.hosts ?? []).map((entry) => ({ drain, entry })))
        .sort((a, b) => (a.entry.attempt?.startedAt ?? "").localeCompare(b.entry.attempt?.startedAt ?? ""));
      this.#claims = new Map();
      for (const claim of claims) {
        this.#claims.set(claim.entry.podUID, [...(this.#claims.get(claim.entry.podUID) ?? []), claim]);
      }
    }
    // Whoever administers a namespace may be able to write a status, and so to put any UID there.
    const namespace = this.host(uid)?.namespace;
    return this.#claims.get(uid)?.filter(({ drain }) => drain.metadata.namespace === namespace) ?? [];
  }

  adviceFor(host: HostPod): Advice {
    const { hosts, replicaSets, deployments, statefulSets, nodes, hostFleets } = this.#cluster;
    const advise =
      this.#advisers.get(host.fleet) ??
      adviser({
        hosts: hosts.inGroup(host.fleet),
        replicaSets: replicaSets.inGroup(host.fleet),
        settings: settingsOf(hostFleets.inGroup(hostFleetKey(host.fleet))[0]?.spec),
        deployment: (uid) => deployments.get(uid),
        statefulSet: (uid) => statefulSets.get(uid),
        fateOfNode: ({ node = "" }) => nodes.inGroup(node)[0]?.fate ?? "staying",
        isInDrain: ({ uid }) => this.claimsOn(uid).some(({ entry }) => entry.phase !== "Blocked"),
      });
    if (!host.gone) this.#advisers.set(host.fleet, advise);
    return advise(host);
  }

  #remember(host: HostPod, onForgotten: (uid: string) => void): void {
    this.#gone.set(host.uid, { ...host, gone: true });
    setTimeout(() => {
      this.#gone.delete(host.uid);
      onForgotten(host.uid);
    }, rememberMs).unref();
  }
}
