import { isDeepStrictEqual } from "node:util";
import type { Clock } from "../../common/clock.ts";
import type { Cluster } from "../cluster.ts";
import { podPath, type HostPod } from "../fleet/host-pod.ts";
import type { Sidecars } from "../fleet/sidecars.ts";
import { tolerate, type Api } from "../kube/api.ts";
import type { RecordEvent } from "../kube/events.ts";
import { apiVersion, labels } from "../names.ts";
import { isAbandoned } from "./abandoned.ts";
import { Inquiry } from "./inquiry.ts";
import { hostFleetKey, hostFleetPath, hostFleetsPath, keyOf, type FleetStatus, type HostFleet } from "./resource.ts";
import type { StoreWarning } from "./resource.ts";
import { essenceOf, noticesBetween, statusOf } from "./status.ts";

export interface FleetContext {
  readonly api: Api;
  readonly clock: Pick<Clock, "now">;
  readonly record: RecordEvent;
  readonly cluster: Cluster;
  readonly sidecarImage: string;
  readonly sidecars: Pick<Sidecars, "of">;
  readonly storeWarnings: (fleet: string) => readonly StoreWarning[];
}

/** What this leader remembers of one fleet. Losing it only delays things. */
interface Memory {
  /** As `namespace/label`. */
  fleet: string;
  readonly inquiry: Inquiry;
  missingSinceMs?: number;
  goneSinceMs?: number;
  askedAtMs: number;
  writtenAtMs: number;
  /** How long after the last write a change of figures alone is written. */
  quietMs: number;
}

const pollMs = 2_000;
/** The changes of many pods are looked at together. */
const gatherMs = 500;
const longestQuietMs = 60_000;
/** A tool that creates a workload and its HostFleet together must not find the name taken. */
const createAfterMs = 2_000;
const removeAfterMs = 600_000;

/** Makes a HostFleet for each fleet, keeps its status, and acts on it. A key is a HostFleet's `namespace/name`. */
export class FleetReconciler {
  readonly #context: FleetContext;
  readonly #memories = new Map<string, Memory>();

  constructor(context: FleetContext) {
    this.#context = context;
  }

  follow(signal: AbortSignal, onChange: (key: string) => void): void {
    const { hosts, replicaSets, deployments, statefulSets, hostFleets } = this.#context.cluster;
    for (const cache of [hosts, replicaSets, deployments, statefulSets]) {
      cache.follow(signal, ({ fleet }) => {
        // Injection refuses an empty label, so such a workload never has a pod.
        if (fleet === undefined || fleet.endsWith("/")) return;
        this.#memoryOf(hostFleetKey(fleet)).fleet = fleet;
        onChange(hostFleetKey(fleet));
      });
    }
    hostFleets.follow(signal, (resource) => onChange(keyOf(resource)));
  }

  /** Returns how soon to look again. */
  async reconcile(key: string): Promise<number | undefined> {
    const { api, clock, cluster } = this.#context;
    const memory = this.#memoryOf(key);
    const { fleet } = memory;
    const replicaSets = cluster.replicaSets.inGroup(fleet);
    const workloads = [
      ...cluster.deployments.inGroup(fleet),
      ...cluster.statefulSets.inGroup(fleet),
      ...replicaSets.filter(({ ownerUid = "" }) => cluster.deployments.get(ownerUid)?.fleet !== fleet),
    ];
    const exists = workloads.length > 0 || cluster.hosts.inGroup(fleet).length > 0;
    const [resource] = cluster.hostFleets.inGroup(key);
    if (!resource) return exists ? this.#create(key, memory) : void this.#memories.delete(key);
    memory.missingSinceMs = undefined;
    memory.goneSinceMs = exists ? undefined : (memory.goneSinceMs ?? clock.now());
    if (clock.now() - (memory.goneSinceMs ?? Infinity) >= removeAfterMs && isUntouched(resource)) {
      await api.delete(hostFleetPath(key), resource.metadata.uid).catch(tolerate(404, 409));
      return undefined;
    }

    const earlyMs = memory.askedAtMs + gatherMs - clock.now();
    if (earlyMs > 0) return earlyMs;
    memory.askedAtMs = clock.now();
    const answer = await memory.inquiry.ask(cluster.hosts.inGroup(fleet));
    const pods = cluster.hosts.inGroup(fleet);
    const status = statusOf(resource, {
      nowMs: Date.now(),
      pods,
      wantedPods: workloads.reduce((sum, { replicas }) => sum + replicas, 0),
      creationFailure: replicaSets.find(({ failure }) => failure)?.failure,
      sidecarImage: this.#context.sidecarImage,
      answer,
      storeWarnings: this.#context.storeWarnings(fleet),
    });
    await this.#write(resource, status, memory);
    await this.#deleteAbandoned(resource, status, pods);
    return pollMs;
  }

  #memoryOf(key: string): Memory {
    const memory = this.#memories.get(key) ?? {
      fleet: key,
      inquiry: new Inquiry(this.#context.sidecars),
      askedAtMs: -Infinity,
      writtenAtMs: -Infinity,
      quietMs: pollMs,
    };
    this.#memories.set(key, memory);
    return memory;
  }

  async #create(key: string, memory: Memory): Promise<number> {
    const { api, clock } = this.#context;
    const earlyMs = (memory.missingSinceMs ??= clock.now()) + createAfterMs - clock.now();
    if (earlyMs > 0) return earlyMs;
    memory.missingSinceMs = undefined;
    const [namespace = "", name] = key.split("/");
    const metadata = { name, labels: { [labels.automatic]: "true", [labels.fleet]: memory.fleet.split("/")[1] } };
    // A namespace that is being deleted takes nothing new.
    await api
      .create(hostFleetsPath(namespace), { apiVersion, kind: "HostFleet", metadata })
      .catch(tolerate(403, 404, 409));
    return pollMs;
  }

  /** Each write is an event for all who watch, so the writes of figures alone thin out to one a minute. */
  async #write(resource: HostFleet, status: FleetStatus, memory: Memory): Promise<void> {
    const { api, clock, record } = this.#context;
    const { evictions: _evictions, ...before } = resource.status ?? {};
    if (isDeepStrictEqual(status, before)) return;
    const isNews = essenceOf(status) !== essenceOf(before);
    if (!isNews && clock.now() - memory.writtenAtMs < memory.quietMs) return;
    // A conflict means that the copy is old, and the watch is about to bring the new one.
    const patch = { metadata: { resourceVersion: resource.metadata.resourceVersion }, status };
    if (!(await api.patch(`${hostFleetPath(keyOf(resource))}/status`, patch).catch(tolerate(404, 409)))) return;
    memory.writtenAtMs = clock.now();
    memory.quietMs = isNews ? pollMs : Math.min(2 * memory.quietMs, longestQuietMs);
    for (const notice of noticesBetween(before, status)) record(subjectOf(resource), notice);
  }

  async #deleteAbandoned(resource: HostFleet, status: FleetStatus, pods: readonly HostPod[]): Promise<void> {
    const { api, cluster, record } = this.#context;
    for (const pod of pods) {
      const set = cluster.statefulSets.get(pod.ownerUid ?? "");
      if (!set || !isAbandoned(pod, set, status, Date.now())) continue;
      await api.delete(podPath(pod), pod.uid).catch(tolerate(404, 409));
      const message = `Deleted ${pod.name}, which is not Ready and whose revision its StatefulSet no longer wants.`;
      record(subjectOf(resource), { type: "Normal", reason: "PodDeleted", message });
    }
  }
}

/** The operator made it, and nobody has put settings into it. */
function isUntouched({ metadata, spec = {} }: HostFleet): boolean {
  return metadata.labels?.[labels.automatic] === "true" && Object.keys(spec).length === 0;
}

function subjectOf({ metadata: { namespace, name, uid } }: HostFleet): Parameters<RecordEvent>[0] {
  return { apiVersion, kind: "HostFleet", namespace, name, uid };
}
