import { systemClock } from "../common/clock.ts";
import { messageOf } from "../common/error.ts";
import type { Log } from "../common/log.ts";
import type { Cluster } from "./cluster.ts";
import { Operations } from "./drain/operations.ts";
import type { DrainView } from "./drain/plan.ts";
import { reconcileDrain, type DrainContext } from "./drain/reconciler.ts";
import { isAutomatic } from "./drain/resource.ts";
import type { HostPod } from "./fleet/host-pod.ts";
import { HostReconciler } from "./fleet/reconciler.ts";
import { KnownPods } from "./fleet/known-pods.ts";
import { quickly, type Sidecars } from "./fleet/sidecars.ts";
import { FleetReconciler, type FleetContext } from "./hostfleet/reconciler.ts";
import type { Api } from "./kube/api.ts";
import { eventRecorder } from "./kube/events.ts";
import { WorkQueue, type WorkQueueOptions } from "./kube/work-queue.ts";
import type { OperatorMetrics } from "./metrics.ts";

export interface LeaderOptions {
  readonly api: Api;
  readonly log: Log;
  readonly cluster: Cluster;
  readonly sidecars: Sidecars;
  readonly metrics: OperatorMetrics;
  readonly storeWarnings: FleetContext["storeWarnings"];
  readonly retentionMs: number;
  /** What a new pod gets. */
  readonly sidecarImage: string;
}

/** Figures that only grow are written no more often than this. */
const progressEveryMs = 500;

/** Runs the reconcilers for one term of office, which `signal` ends. */
export function lead(
  { api, log, cluster, sidecars, metrics, storeWarnings, retentionMs, sidecarImage }: LeaderOptions,
  signal: AbortSignal,
): void {
  const record = eventRecorder(api, log);
  const knownPods = new KnownPods(cluster);
  const host = (uid: string): ReturnType<KnownPods["host"]> => knownPods.host(uid);

  const queue = (
    controller: string,
    nameOf: (uid: string) => string | undefined,
    options: Pick<WorkQueueOptions, "workers" | "reconcile">,
  ): WorkQueue =>
    new WorkQueue({
      ...options,
      clock: systemClock,
      signal,
      onResult: (uid, error) => {
        metrics.reconciles.inc({ controller, outcome: error === undefined ? "succeeded" : "failed" });
        if (error !== undefined) log.warn({ controller, name: nameOf(uid), error: messageOf(error) }, "will try again");
      },
    });

  const collect = async (from: HostPod): Promise<void> => {
    // A sidecar of 0.1.0 has no such call. The counts in an answer that comes too late are lost.
    const activity = await sidecars
      .of(from)
      .collect({}, quickly)
      .catch(() => undefined);
    if (activity !== undefined) metrics.activity.add(from.fleet, activity);
  };
  const unwritten = new Set<string>();
  const operations = new Operations({
    sidecars,
    collect,
    log,
    signal,
    host,
    onProgress: (uid, final) => (final ? hostChanged(uid) : unwritten.add(uid)),
  });
  const flush = setInterval(() => {
    for (const uid of unwritten) hostChanged(uid);
    unwritten.clear();
  }, progressEveryMs);
  signal.addEventListener("abort", () => clearInterval(flush));

  const view = (): DrainView => ({
    nowMs: Date.now(),
    hosts: () => knownPods.all(),
    host,
    relocation: (uid, attempt) => operations.relocation(uid, attempt),
    termination: (uid) => operations.termination(uid),
  });
  const context: DrainContext = {
    api,
    record,
    retentionMs,
    onFinished: (drain, { phase, reason, moved, parked, left }) => {
      const { namespace, name } = drain.metadata;
      log.info({ namespace, drain: name, phase, reason, moved, parked, left }, "a drain finished");
      metrics.drains.inc({ cause: isAutomatic(drain) ? "termination" : "applied", phase, reason });
    },
  };
  const drains = queue("hostdrain", (uid) => cluster.drains.get(uid)?.metadata.name, {
    workers: 16,
    reconcile: async (uid) => {
      const drain = cluster.drains.get(uid);
      return drain && reconcileDrain(drain, view(), context);
    },
  });

  function hostChanged(podUID: string): void {
    for (const { drain } of knownPods.claimsOn(podUID)) drains.add(drain.metadata.uid);
    for (const drain of cluster.drains.inGroup(podUID)) drains.add(drain.metadata.uid);
  }

  const reconciler = new HostReconciler({ api, log, record, knownPods, sidecars, operations, collect });
  // Many workers, since the sidecars of a lost node each hold a worker until a call times out.
  const hosts = queue("host", (uid) => host(uid)?.name, {
    workers: 256,
    reconcile: (uid) => reconciler.reconcile(uid),
  });

  const fleetReconciler = new FleetReconciler({
    api,
    clock: systemClock,
    record,
    cluster,
    sidecars,
    sidecarImage,
    storeWarnings,
  });
  const fleets = queue("hostfleet", (key) => key, { workers: 64, reconcile: (key) => fleetReconciler.reconcile(key) });

  fleetReconciler.follow(signal, (key) => fleets.add(key));
  knownPods.follow(signal, (uid) => hosts.add(uid));
  cluster.hosts.follow(signal, ({ uid }) => hostChanged(uid));
  cluster.drains.follow(signal, ({ metadata }) => drains.add(metadata.uid));
}
