import type { Cluster } from "../cluster.ts";
import type { HostPod } from "../fleet/host-pod.ts";
import { hostFleetKey, hostFleetPath, type HostFleet } from "../hostfleet/resource.ts";
import { tolerate, type Api } from "../kube/api.ts";
import { paceOf, type PaceView } from "./pace.ts";

/** With the call to the sidecar before it, this stays within the webhook's timeout, past which an eviction passes. */
const decideMs = 2_000;

/**
 * Lets a share of a fleet's hosts go at a time. An eviction is noted on the HostFleet before it passes, on condition
 * that the HostFleet has not changed since it was read, so that of two replicas only one takes the last place.
 */
export class EvictionPacer {
  readonly #api: Pick<Api, "get" | "patch">;
  readonly #cluster: Cluster;

  constructor(api: Pick<Api, "get" | "patch">, cluster: Cluster) {
    this.#api = api;
    this.#cluster = cluster;
  }

  /** Returns why the host has to wait, or undefined if it may go. */
  async admit(host: HostPod, isDryRun: boolean): Promise<string | undefined> {
    const path = hostFleetPath(hostFleetKey(host.fleet));
    for (const deadlineMs = Date.now() + decideMs; Date.now() < deadlineMs;) {
      const resource = await this.#api.get<HostFleet>(path).catch(tolerate(404));
      if (!resource) return undefined;
      const pods = this.#cluster.hosts.inGroup(host.fleet);
      const pace = paceOf(host, { nowMs: Date.now(), pods, resource, workloadOf: (pod) => this.#workloadOf(pod) });
      if ("refusal" in pace) return pace.refusal;
      if (isDryRun || !pace.evictions) return undefined;
      const patch = { metadata: { resourceVersion: resource.metadata.resourceVersion }, status: pace };
      if (await this.#api.patch(`${path}/status`, patch).catch(tolerate(409))) return undefined;
    }
    return `EvictionsPaced: other evictions of ${host.fleet} came first. Try again.`;
  }

  #workloadOf({ uid, ownerUid = uid }: HostPod): ReturnType<PaceView["workloadOf"]> {
    const { replicaSets, deployments, statefulSets } = this.#cluster;
    const replicaSet = replicaSets.get(ownerUid);
    const deployment = deployments.get(replicaSet?.ownerUid ?? "");
    if (replicaSet?.ownerUid && deployment) return { uid: replicaSet.ownerUid, replicas: deployment.replicas };
    const owner = replicaSet ?? statefulSets.get(ownerUid);
    return owner ? { uid: ownerUid, replicas: owner.replicas } : { uid, replicas: 1 };
  }
}
