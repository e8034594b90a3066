import type { V1Pod } from "@kubernetes/client-node";
import type { StoreWarning } from "../hostfleet/resource.ts";
import { labels } from "../names.ts";

/** A pod of the bundled Redis. */
export interface RedisPod {
  readonly name: string;
  readonly node: string | undefined;
  /** The primary, or a replica that could replace it. */
  readonly ready: boolean;
  /** The scheduler's reason for giving it no node. */
  readonly unschedulable: string | undefined;
  readonly labelledPrimary: boolean;
}

export function redisPodOf({ metadata, spec, status }: V1Pod): RedisPod {
  const conditions = status?.conditions ?? [];
  return {
    name: metadata?.name ?? "",
    node: spec?.nodeName,
    ready: !metadata?.deletionTimestamp && conditions.some(({ type, status }) => type === "Ready" && status === "True"),
    unschedulable: conditions.find(({ reason }) => reason === "Unschedulable")?.message,
    labelledPrimary: metadata?.labels?.[labels.redisRole] === "primary",
  };
}

/** `names` are the pods that Redis should have. */
export function warningsOn(names: readonly string[], pods: readonly RedisPod[]): StoreWarning[] {
  const crowded = [...new Set(pods.map(({ node }) => node))].flatMap((node): StoreWarning[] => {
    const own = pods.filter((pod) => pod.node === node);
    if (node === undefined || (own.length === 1 && names.length > 1)) return [];
    const message =
      names.length === 1
        ? `${node} cannot be drained while a fleet runs, since it has the only pod of Redis. Set redis.replicas=3.`
        : `${node} has ${own.length} of the ${names.length} pods of Redis, and only one may be away. It cannot be drained unless their volumes can move to another node. Give each pod a node of its own.`;
    return [{ reason: "NodeNotDrainable", message }];
  });
  const away = names.flatMap((name): StoreWarning[] => {
    const pod = pods.find((one) => one.name === name);
    if (pod?.ready) return [];
    const effect = names.length > 1 ? ", so no other pod of Redis can be evicted" : "";
    const hint = pod?.unschedulable?.includes("unbound")
      ? " If the cluster has no default StorageClass, set redis.persistence.storageClassName."
      : "";
    const message = `${name} is not Ready${effect}. ${pod?.unschedulable ?? ""}${hint}`.trim();
    return [{ reason: "RedisPodNotReady", message }];
  });
  return [...crowded, ...away];
}
