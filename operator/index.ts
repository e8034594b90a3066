import { once } from "node:events";
import { createServer as createHttpServer, type RequestListener, type Server } from "node:http";
import { createServer as createHttpsServer } from "node:https";
import { formatAddress } from "../common/address.ts";
import { systemClock } from "../common/clock.ts";
import { GrpcServer } from "../common/grpc.ts";
import type { Log } from "../common/log.ts";
import { EnrolmentService } from "../proto/gen/handover/enrolment/v1/enrolment_pb.ts";
import type { SidecarSettings } from "./admission/inject.ts";
import { EvictionPacer } from "./admission/pacer.ts";
import { ensureWebhookTrust, webhooks } from "./admission/webhooks.ts";
import { BundledRedis } from "./redis/bundled.ts";
import { createCluster, watchCluster, type Cluster } from "./cluster.ts";
import { isAutomatic } from "./drain/resource.ts";
import { Sidecars } from "./fleet/sidecars.ts";
import { keyOf } from "./hostfleet/resource.ts";
import { connectApi } from "./kube/api.ts";
import { Election, electionTimings } from "./kube/election.ts";
import { lead } from "./leader.ts";
import { createMetrics, type OperatorMetrics } from "./metrics.ts";
import { ensureAuthorities } from "./pki/authorities.ts";
import { enrolmentService } from "./pki/enrolment.ts";
import { Keyring } from "./pki/keyring.ts";
import { mountedSecret, StoreAccess, type RedisDialect } from "./store-access.ts";
import { keepDoing, pause } from "./waiting.ts";

export interface OperatorOptions {
  readonly log: Log;
  readonly namespace: string;
  /** The name of the Service, the Lease and the webhook configurations, and the start of the Secrets' names. */
  readonly name: string;
  readonly podName: string;
  readonly podIp: string;
  readonly webhookPort: number;
  readonly httpPort: number;
  readonly sidecar: SidecarSettings;
  /** The folder of an external Redis's Secret. Without it, the bundled Redis. */
  readonly redisSecretFolder: string | undefined;
  /** How many pods the bundled Redis has. */
  readonly redisPods: number;
  /** Without it, fleets share one Redis user. */
  readonly redisUsers: RedisDialect | undefined;
  readonly certificateLifetimeMs: number;
  readonly authorityRotationMs: number;
  readonly drainRetentionMs: number;
}

/** The chart names the same ports. */
const ports = { enrolment: 9444 } as const;
const upkeepMs = 5_000;
/** How long a stopping replica still answers, while its Service's endpoints catch up. */
const lameDuckMs = 2_000;

/** Runs one replica. Every replica admits pods and enrols sidecars, and the elected one reconciles. */
export async function startOperator(options: OperatorOptions): Promise<{ stop(): Promise<void> }> {
  const { log, namespace, name, redisSecretFolder } = options;
  const stopped = new AbortController();
  const { signal } = stopped;
  const chore = (what: string, everyMs: number, work: () => Promise<void>): Promise<void> =>
    keepDoing({ name: what, everyMs, log, signal }, work);
  const api = connectApi();
  const metrics = createMetrics();
  const cluster = createCluster(api, log, () => metrics.watchFailures.inc());

  const service = `${name}.${namespace}.svc`;
  const bundled = redisSecretFolder
    ? undefined
    : await BundledRedis.open({ api, log, namespace, name: `${name}-redis`, size: options.redisPods, signal });
  const store = new StoreAccess({
    log,
    secret: bundled?.secret ?? mountedSecret(redisSecretFolder ?? ""),
    users: options.redisUsers,
    group: bundled?.group,
  });
  const { authorityRotationMs: rotateEveryMs, certificateLifetimeMs: lifetimeMs } = options;
  const secret = { api, namespace, name: `${name}-ca`, rotateEveryMs, lifetimeMs };
  const keyring = await Keyring.open(await ensureAuthorities(secret), [service], lifetimeMs);
  const sidecars = new Sidecars(keyring.identity);
  await watchCluster(cluster, signal);
  // The leader may still need a connection for a moment, and opens another if so.
  cluster.hosts.follow(signal, ({ uid }, _previous, deleted) => deleted && sidecars.forget(uid));

  const tls = (): { key: string; cert: string } => {
    const { privateKey, certificate } = keyring.identity.material;
    return { key: privateKey, cert: certificate };
  };
  const admit = webhooks({
    log,
    sidecars,
    redis: bundled,
    pacer: new EvictionPacer(api, cluster),
    admissions: metrics.admissions,
    hosts: () => cluster.hosts.all(),
    injection: () => ({
      sidecar: options.sidecar,
      enrolAddress: `${service}:${ports.enrolment}`,
      authorities: keyring.trusted,
    }),
  });
  const admission = await listen(createHttpsServer(tls(), admit), options.webhookPort);
  const enrolment = new GrpcServer({ "grpc.max_receive_message_length": 64 * 1024 }).add(
    EnrolmentService,
    enrolmentService({
      api,
      log,
      keyring,
      storeFor: (fleet) => store.settingsFor(fleet),
      onResult: (outcome) => metrics.enrolments.inc({ outcome }),
    }),
  );
  const enrolAt = formatAddress({ host: options.podIp, port: ports.enrolment });
  await enrolment.listen(enrolAt, keyring.identity.serverCredentials());

  await chore("certificates", Math.min(upkeepMs, keyring.renewAfterMs), async () => {
    const authorities = await ensureAuthorities(secret, keyring.authorities);
    if (await keyring.refresh(authorities)) admission.setSecureContext(tls());
    await ensureWebhookTrust(api, name, keyring.trusted);
  });

  const election = new Election({
    api,
    log,
    clock: systemClock,
    namespace,
    name,
    identity: options.podName,
    lead: (term) => {
      metrics.leader.set(1);
      term.addEventListener("abort", () => metrics.leader.set(0));
      lead(
        {
          api,
          log,
          cluster,
          sidecars,
          metrics,
          storeWarnings: (fleet) => [...store.warnings(fleet), ...(bundled?.warnings() ?? [])],
          retentionMs: options.drainRetentionMs,
          sidecarImage: options.sidecar.image,
        },
        term,
      );
      void keepDoing({ name: "Redis users", everyMs: upkeepMs, log, signal: term }, () =>
        store.ensureUsers([...new Set(cluster.hosts.all().map(({ fleet }) => fleet))]),
      );
    },
  });
  void chore("election", electionTimings.roundMs, () => election.round());

  // This server starts last, since the probes pass as soon as it listens.
  const http = await listen(createHttpServer(healthAndMetrics(metrics, cluster)), options.httpPort);
  log.info({ namespace, name }, "the operator is ready");
  return {
    async stop() {
      await Promise.all([election.resign(), pause(lameDuckMs, signal)]);
      stopped.abort();
      admission.close();
      http.close();
      await enrolment.close();
    },
  };
}

async function listen<Listener extends Server>(server: Listener, port: number): Promise<Listener> {
  await once(server.listen(port), "listening");
  return server;
}

function healthAndMetrics(metrics: OperatorMetrics, { hosts, drains, hostFleets }: Cluster): RequestListener {
  return ({ url }, response) => {
    if (url === "/healthz") return void response.end("ok\n");
    if (url !== "/metrics") return void response.writeHead(404).end();
    const blocked = drains
      .all()
      .filter((drain) => drain.status?.phase === "Blocked" && !isAutomatic(drain) && !drain.metadata.deletionTimestamp);
    metrics.blockedDrains.set(blocked.length);
    metrics.podsWithoutSidecar.set(hosts.all().filter(({ hasSidecar }) => !hasSidecar).length);
    metrics.fleetProblems.reset();
    metrics.activity.expect(new Set(hosts.all().map(({ fleet }) => fleet)), Date.now());
    for (const resource of hostFleets.all()) {
      const fleet = keyOf(resource);
      for (const { reason } of resource.status?.problems ?? []) metrics.fleetProblems.set({ fleet, reason }, 1);
    }
    metrics.registry.metrics().then(
      (text) => response.writeHead(200, { "content-type": metrics.registry.contentType }).end(text),
      () => response.writeHead(500).end(),
    );
  };
}
