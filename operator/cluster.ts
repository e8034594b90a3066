import type {
  KubernetesObject,
  V1Deployment,
  V1Node,
  V1Pod,
  V1ReplicaSet,
  V1StatefulSet,
} from "@kubernetes/client-node";
import type { Log } from "../common/log.ts";
import type { HostDrain } from "./drain/resource.ts";
import { hostPodOf, type HostPod } from "./fleet/host-pod.ts";
import { deploymentOf, nodeOf, replicaSetOf, statefulSetOf } from "./fleet/workloads.ts";
import type { Deployment, Node, ReplicaSet, StatefulSet } from "./fleet/workloads.ts";
import { keyOf, type HostFleet } from "./hostfleet/resource.ts";
import type { Api } from "./kube/api.ts";
import { Cache, type CacheOptions } from "./kube/cache.ts";
import { apiVersion, fleetSelectors } from "./names.ts";

/** What the operator watches. Every replica keeps it, so that any can admit a pod, or lead, without delay. */
export interface Cluster {
  /** Grouped by fleet. */
  readonly hosts: Cache<V1Pod, HostPod>;
  /** Grouped by fleet. */
  readonly replicaSets: Cache<V1ReplicaSet, ReplicaSet>;
  /** Grouped by fleet. */
  readonly deployments: Cache<V1Deployment, Deployment>;
  /** Grouped by fleet. */
  readonly statefulSets: Cache<V1StatefulSet, StatefulSet>;
  /** Grouped by name. */
  readonly nodes: Cache<V1Node, Node>;
  /** Grouped by the UID of the pod that they name, if they do. */
  readonly drains: Cache<HostDrain, HostDrain>;
  /** Grouped by `namespace/name`. */
  readonly hostFleets: Cache<HostFleet, HostFleet>;
}

export function createCluster(api: Api, log: Log, onFailure: () => void): Cluster {
  const cache = <Raw extends KubernetesObject, Item>(
    path: string,
    reduce: (raw: Raw) => Item,
    more: Pick<CacheOptions<Raw, Item>, "labelSelectors" | "groupOf"> = {},
  ): Cache<Raw, Item> => new Cache({ api, log, onFailure, path, reduce, ...more });
  const labelSelectors = fleetSelectors;
  const groupOf = ({ fleet }: { readonly fleet: string | undefined }): string => fleet ?? "";
  return {
    hosts: cache("/api/v1/pods", hostPodOf, { labelSelectors, groupOf }),
    // A ReplicaSet carries its template's labels. The kinds that people write do not.
    replicaSets: cache("/apis/apps/v1/replicasets", replicaSetOf, { labelSelectors, groupOf }),
    deployments: cache("/apis/apps/v1/deployments", deploymentOf, { groupOf }),
    statefulSets: cache("/apis/apps/v1/statefulsets", statefulSetOf, { groupOf }),
    nodes: cache("/api/v1/nodes", nodeOf, { groupOf: ({ name }) => name }),
    drains: cache(`/apis/${apiVersion}/hostdrains`, (drain: HostDrain) => drain, {
      groupOf: ({ spec }) => spec.podUID ?? "",
    }),
    hostFleets: cache(`/apis/${apiVersion}/hostfleets`, (resource: HostFleet) => resource, { groupOf: keyOf }),
  };
}

/** Resolves once everything has been listed. */
export async function watchCluster(cluster: Cluster, signal: AbortSignal): Promise<void> {
  await Promise.all(Object.values({ ...cluster }).map((cache) => cache.start(signal)));
}
