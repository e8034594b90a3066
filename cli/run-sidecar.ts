import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { systemClock } from "../common/clock.ts";
import { HandoverError } from "../common/error.ts";
import type { Log } from "../common/log.ts";
import type { NamespaceIdentity } from "../common/namespace.ts";
import type { Security } from "../common/security.ts";
import { startSidecar, type RunningSidecar } from "../sidecar/edge/index.ts";
import { checkTimings, defaultTimings } from "../sidecar/settings.ts";
import { MemoryStore } from "../sidecar/store/memory/memory-store.ts";
import { openRedisStore } from "../sidecar/store/redis/redis-store.ts";
import type { Store } from "../sidecar/store/store.ts";
import { restrainHeap, tuneCollector } from "./collector.ts";
import { openLog } from "./log.ts";

/** Durations are in milliseconds. */
export interface SidecarFlags {
  readonly redis?: string;
  readonly confirmReplicas: number;
  readonly listen: string;
  readonly advertise?: string;
  readonly socket: string;
  readonly http?: string;
  readonly fleet: string;
  readonly hostId?: string;
  readonly appVersion: string;
  readonly revision?: string;
  readonly probationShare: number;
  readonly probationTime: number;
  readonly probationHold: boolean;
  readonly rebalance: boolean;
  readonly gracePeriod: number;
  readonly lease: number;
  readonly renew: number;
  readonly margin: number;
  readonly silence: number;
  readonly moveTimeout: number;
  readonly hangLimit: number;
  readonly prestopToken?: string;
  readonly enrolAddress?: string;
  readonly enrolTokenFile?: string;
  readonly enrolCa?: string;
  readonly enrolCacheFile?: string;
  readonly podLabel?: string;
  readonly localAdmin?: string;
  readonly logLevel: string;
}

interface Membership {
  readonly fleet: string;
  readonly redisUrl: string;
  readonly redisCa?: string;
  readonly namespace?: NamespaceIdentity;
  readonly security?: Security;
}

const storeRetryMs = 1_000;
/** How long a stopped sidecar waits for the operator to collect the drain's final figures. */
const operatorMs = 3_000;

/** Runs a sidecar until a signal or, outside Kubernetes, a Shutdown has stopped it. */
export async function runSidecar(flags: SidecarFlags): Promise<void> {
  tuneCollector();
  restrainHeap();
  const timings = {
    ...defaultTimings,
    leaseMs: flags.lease,
    renewMs: flags.renew,
    marginMs: flags.margin,
    silenceMs: flags.silence,
    moveTimeoutMs: flags.moveTimeout,
    hangLimitMs: flags.hangLimit,
  };
  checkTimings(timings);
  const { probationShare: trialShare, probationTime: trialMs, probationHold: holds, rebalance: rebalances } = flags;
  const policy = { trialShare, trialMs, holds, rebalances };
  const log = await openLog(flags.logLevel);
  const underKubernetes = flags.prestopToken !== undefined;

  let sidecar: RunningSidecar | undefined;
  const terminated = new Promise<void>((resolve) => {
    // A second signal does not hurry the termination: under npx, one Ctrl-C arrives twice.
    const terminate = (signal: string): void => {
      log.info({ signal }, "terminating");
      if (sidecar === undefined) process.exit(0);
      resolve(sidecar.terminate());
    };
    process.on("SIGTERM", terminate).on("SIGINT", terminate);
  });

  // A pod that has enrolled and then lost its label may still get traffic, so only a copy of it runs alone.
  const hasEnrolled = flags.enrolCacheFile !== undefined && existsSync(flags.enrolCacheFile);
  const isAlone = flags.podLabel?.endsWith("=") === true && !hasEnrolled;
  if (isAlone)
    log.warn({}, "the pod has no fleet label, so it is a fleet of its own, whose objects are kept only in memory");
  const membership = isAlone ? undefined : await join(flags, log);
  const { fleet, security } = membership ?? { fleet: flags.fleet };
  const store =
    membership === undefined
      ? new MemoryStore(systemClock, Math.random)
      : await openStore(membership, flags.confirmReplicas, underKubernetes, log);
  const listen = isAlone ? "127.0.0.1:0" : flags.listen;
  sidecar = await startSidecar({
    ...flags,
    listen,
    gracePeriodMs: flags.gracePeriod,
    timings,
    policy,
    fleet,
    store,
    security,
    log,
  });

  // A pod's app may go on calling after its host has stopped, and the kubelet would restart a sidecar that left.
  await (underKubernetes ? terminated : Promise.race([terminated, sidecar.shutdownAnswered]));
  if (security !== undefined) await Promise.race([sidecar.shutdownAnswered, sleep(operatorMs)]);
  await sidecar.close();
  await store.close();
  security?.close();
  log.info({}, "stopped");
  // A connection attempt to a host that has vanished can hold the process for minutes.
  process.exit(0);
}

async function join(flags: SidecarFlags, log: Log): Promise<Membership> {
  const { fleet, redis, enrolAddress: address, enrolTokenFile: tokenFile, enrolCa: ca } = flags;
  if ((address ?? tokenFile ?? ca) === undefined) {
    if (redis !== undefined) return { fleet, redisUrl: redis };
    throw new HandoverError("InvalidArgument", "give the store as --redis URL or HANDOVER_REDIS");
  }
  if (address === undefined || tokenFile === undefined || ca === undefined) {
    throw new HandoverError("InvalidArgument", "--enrol-address, --enrol-token-file and --enrol-ca go together");
  }
  const { enrol } = await import("../sidecar/security/enrol.ts");
  const enrolled = await enrol({ address, tokenFile, ca, cacheFile: flags.enrolCacheFile, log });
  return redis === undefined ? enrolled : { ...enrolled, redisUrl: redis, redisCa: undefined };
}

/** A person wants to hear at once that Redis is away. A pod would only fall into the kubelet's restart backoff. */
async function openStore(
  { fleet, redisUrl, redisCa, namespace }: Membership,
  confirmReplicas: number,
  patient: boolean,
  log: Log,
): Promise<Store> {
  for (; ; await sleep(storeRetryMs)) {
    try {
      return await openRedisStore({ url: redisUrl, tls: { ca: redisCa }, fleet, namespace, confirmReplicas, log });
    } catch (caught) {
      if (!patient || !(caught instanceof HandoverError) || caught.code !== "StoreUnavailable") throw caught;
      log.warn({ reason: caught.message }, "waiting for the store");
    }
  }
}
