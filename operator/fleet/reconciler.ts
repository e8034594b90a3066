import { parseDuration } from "../../common/duration.ts";
import { messageOf } from "../../common/error.ts";
import type { Log } from "../../common/log.ts";
import type { Operations } from "../drain/operations.ts";
import { attemptOf, drainsPath } from "../drain/resource.ts";
import { ApiError, tolerate, type Api } from "../kube/api.ts";
import type { RecordEvent } from "../kube/events.ts";
import { annotations, apiVersion, fleetNameOf, labels } from "../names.ts";
import { nextDeletionCost, podPath, type HostPod } from "./host-pod.ts";
import type { DrainClaim, KnownPods } from "./known-pods.ts";
import { quickly, type Sidecars } from "./sidecars.ts";

export interface HostContext {
  readonly api: Api;
  readonly log: Log;
  readonly record: RecordEvent;
  readonly knownPods: KnownPods;
  readonly sidecars: Sidecars;
  readonly operations: Operations;
  /** Adds what the host has done since the last time to its fleet's metrics. */
  readonly collect: (host: HostPod) => Promise<void>;
}

/** What has been done for one pod. Losing it only causes harmless repeats. */
interface Done {
  advice?: string;
  polledAtMs?: number;
  evictedAtMs?: number;
  drainCreated?: boolean;
  reported?: boolean;
}

const pollMs = 10_000;
const evictAgainMs = 5_000;

/** Everything that the operator does to one pod and its sidecar. */
export class HostReconciler {
  readonly #context: HostContext;
  readonly #done = new Map<string, Done>();

  constructor(context: HostContext) {
    this.#context = context;
  }

  /** Returns how soon to look again. */
  async reconcile(uid: string): Promise<number | undefined> {
    const host = this.#context.knownPods.host(uid);
    if (!host) return this.#forget(uid);
    const done = this.#done.get(uid) ?? {};
    this.#done.set(uid, done);
    if (!host.hasSidecar) return this.#reportMissingSidecar(host, done);
    if (host.ended) return this.#reportEnded(host, done);
    if (host.deletion) return this.#terminate(host, done);
    if (host.gone) return undefined;
    const evictInMs = await this.#followDrains(host, done);
    if (!host.sidecarStarted) return undefined;
    const isDue = Date.now() - (done.polledAtMs ?? 0) >= pollMs;
    // Advice is repeated, since a pod's status reports a restart late, and a sidecar forgets that its app is unready.
    if (isDue) done.advice = undefined;
    await this.#advise(host, done);
    if (isDue) await this.#poll(host, done);
    return Math.min(evictInMs ?? pollMs, (done.polledAtMs ?? 0) + pollMs - Date.now());
  }

  #forget(uid: string): undefined {
    this.#done.delete(uid);
    this.#context.operations.forget(uid);
    this.#context.sidecars.forget(uid);
  }

  #reportMissingSidecar({ namespace, name, uid, gone }: HostPod, done: Done): undefined {
    if (done.reported || gone) return;
    done.reported = true;
    const message = `The pod has the label ${labels.fleet} and no sidecar, because it was created before handover was installed or labelled later. Delete it, so that its replacement gets one.`;
    const pod = { apiVersion: "v1", kind: "Pod", namespace, name, uid };
    this.#context.record(pod, { type: "Warning", reason: "NoSidecar", message });
  }

  async #advise(host: HostPod, done: Done): Promise<void> {
    const { knownPods, sidecars } = this.#context;
    const advice = knownPods.adviceFor(host);
    const sent = JSON.stringify([advice, host.restarts]);
    if (done.advice === sent) return;
    await sidecars.of(host).advise(advice, quickly);
    done.advice = sent;
  }

  async #poll(host: HostPod, done: Done): Promise<void> {
    const { units } = await this.#context.sidecars.of(host).status({}, quickly);
    done.polledAtMs = Date.now();
    await this.#context.collect(host);
    const cost = nextDeletionCost(host.deletionCost, units);
    // A pod that is still starting already has the lowest deletion cost.
    if (cost === undefined || !host.ready) return;
    await this.#annotate(host, { [annotations.deletionCost]: String(cost), [annotations.units]: String(cost) });
  }

  async #terminate(host: HostPod, done: Done): Promise<undefined> {
    const { api, log, operations } = this.#context;
    if (host.sidecarRunning) {
      await this.#advise(host, done).catch((error: unknown) => {
        log.debug({ pod: host.name, error: messageOf(error) }, "a terminating sidecar took no advice");
      });
      operations.ensureTermination(host);
    }
    if (done.drainCreated || !operations.termination(host.uid)) return;
    const name = `${host.name.slice(0, 240).replace(/[.-]+$/, "")}-${host.uid.slice(0, 8)}`;
    const drain = {
      apiVersion,
      kind: "HostDrain",
      metadata: { name, labels: { [labels.automatic]: "true", [labels.fleet]: fleetNameOf(host.labels) } },
      spec: { podName: host.name, podUID: host.uid },
    };
    // A namespace that is being deleted takes nothing new. The termination does not depend on its record.
    await api.create(drainsPath(host.namespace), drain).catch(tolerate(403, 404, 409));
    done.drainCreated = true;
  }

  /** Spares the fleet a lease period of waiting for a sidecar that crashed or was killed. */
  async #reportEnded(host: HostPod, done: Done): Promise<undefined> {
    const { knownPods, sidecars, operations } = this.#context;
    const { name: hostId, address } = host;
    if (done.reported || address === undefined || operations.termination(host.uid)?.phase === "Terminated") return;
    const peers = knownPods.peersOf(host);
    // A StatefulSet's next pod has the same name, and may get the same address.
    if (peers.some((peer) => peer.name === hostId && (peer.address ?? address) === address)) return;
    // A pod on trial is not Ready, and can pass the report on all the same.
    const running = peers.filter(({ appReady, sidecarStarted, deletion }) => appReady && sidecarStarted && !deletion);
    const listeners = running.some(({ ready }) => ready) ? running.filter(({ ready }) => ready) : running;
    const listener = listeners[Math.floor(Math.random() * listeners.length)];
    if (!listener) return;
    done.reported = true; // Never repeated: a late report could meet a successor, and the lease covers a lost one.
    await sidecars.of(listener).reportEnded({ hostId, address }, quickly);
  }

  /** Keeps the host out of service exactly while a drain asks for it. Returns how soon to try an eviction again. */
  async #followDrains(host: HostPod, done: Done): Promise<number | undefined> {
    const { knownPods, sidecars, operations } = this.#context;
    const claims = knownPods.claimsOn(host.uid);
    const running = claims.find(({ entry }) => entry.phase === "Relocating");
    const emptied = claims.filter(({ entry }) => entry.phase === "Relocated");
    if (running) return this.#relocate(host, running);
    const deleting = emptied.find(({ drain }) => drain.spec.whenEmpty === "Delete");
    if (deleting) return this.#evict(host, deleting, done);
    if (emptied.length > 0) return undefined;
    operations.dropRelocation(host.uid);
    if (host.cordonedBy === undefined) return undefined;
    // The app or the CLI started the relocation that runs there, and a Resume would cancel it.
    const isForeign = markerOf(host, claims)?.entry.reason === "OperationInProgress";
    if (host.sidecarRunning && !isForeign) await sidecars.of(host).resume({}, quickly);
    await this.#annotate(host, { [annotations.cordonedBy]: null });
    return undefined;
  }

  async #relocate(host: HostPod, { drain, entry }: DrainClaim): Promise<undefined> {
    const { knownPods, sidecars, operations } = this.#context;
    const marked = host.cordonedBy === drain.metadata.name;
    // A deleted drain's relocation may still run, and a new relocation would join it or be refused.
    const isOrphaned = host.cordonedBy !== undefined && !markerOf(host, knownPods.claimsOn(host.uid));
    if (isOrphaned && host.sidecarRunning && !operations.relocation(host.uid, attemptOf(drain, entry))) {
      await sidecars.of(host).resume({}, quickly);
    }
    if (!marked) await this.#annotate(host, { [annotations.cordonedBy]: drain.metadata.name });
    const others = drain.status?.hosts.filter(
      ({ podUID }) => podUID !== host.uid && knownPods.host(podUID)?.gone === false,
    );
    operations.ensureRelocation(host, {
      attempt: attemptOf(drain, entry),
      // After a restart, the figures that the host may still have belong to the attempt before.
      begun: marked && entry.attempt?.movedBefore === 0,
      targetVersion: drain.spec.targetVersion,
      excludedHosts: others?.map(({ podName }) => podName) ?? [],
      deadlineMs: Date.parse(entry.attempt?.startedAt ?? "") + parseDuration(drain.spec.timeout),
    });
  }

  /** An eviction, so that whatever watches those sees it. */
  async #evict(host: HostPod, { drain, entry }: DrainClaim, done: Done): Promise<number> {
    const { api, operations } = this.#context;
    const waitMs = (done.evictedAtMs ?? 0) + evictAgainMs - Date.now();
    if (waitMs > 0) return waitMs;
    done.evictedAtMs = Date.now();
    const eviction = {
      apiVersion: "policy/v1",
      kind: "Eviction",
      metadata: { name: host.name },
      deleteOptions: { preconditions: { uid: host.uid } },
    };
    try {
      await api.create(`${podPath(host)}/eviction`, eviction).catch(tolerate(404, 409));
    } catch (error) {
      if (!(error instanceof ApiError)) throw error;
      // A budget counts the emptied pod as disrupted for as long as it stays, and can then refuse every eviction for good.
      if (!host.ready && /disruption ?budget/i.test(error.message))
        await api.delete(podPath(host), host.uid).catch(tolerate(404, 409));
      else operations.noteEvictionRefused(host.uid, attemptOf(drain, entry), error.message);
    }
    return evictAgainMs;
  }

  async #annotate(host: HostPod, values: Record<string, string | null>): Promise<void> {
    // With the UID, the patch fails on a successor of the same name.
    const patch = { metadata: { uid: host.uid, annotations: values } };
    await this.#context.api.patch(podPath(host), patch).catch(tolerate(404));
  }
}

/** The claim of the drain that the pod's annotation names. */
function markerOf({ cordonedBy }: HostPod, claims: readonly DrainClaim[]): DrainClaim | undefined {
  return claims.find(({ drain }) => drain.metadata.name === cordonedBy);
}
