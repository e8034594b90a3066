import { credentials } from "@grpc/grpc-js";
import { X509Certificate } from "node:crypto";
import { readFile, rename, writeFile } from "node:fs/promises";
import { setTimeout } from "node:timers/promises";
import { HandoverError, messageOf } from "../../common/error.ts";
import { dialGrpc } from "../../common/grpc.ts";
import {
  expectServer,
  identities,
  identityChannelOptions,
  newKeyPair,
  RotatingIdentity,
  type KeyMaterial,
} from "../../common/identity.ts";
import type { Log } from "../../common/log.ts";
import type { NamespaceIdentity } from "../../common/namespace.ts";
import type { Security } from "../../common/security.ts";
import { EnrolmentService } from "../../proto/gen/handover/enrolment/v1/enrolment_pb.ts";

export interface EnrolOptions {
  /** The operator's HOST:PORT. */
  readonly address: string;
  /** The authorities by which to know the operator at first, in PEM. */
  readonly ca: string;
  readonly tokenFile: string;
  /** Where the latest enrolment is kept, private key included, so that a restart needs no operator. */
  readonly cacheFile?: string;
  readonly log: Log;
}

export interface Enrolled {
  readonly security: Security;
  /** `namespace/name`. */
  readonly fleet: string;
  readonly redisUrl: string;
  /** PEM, where a private authority vouches for Redis. */
  readonly redisCa: string | undefined;
  /** An operator of release 0.1.0 gives none. */
  readonly namespace: NamespaceIdentity | undefined;
}

interface Enrolment extends KeyMaterial {
  readonly version: 1;
  readonly fleet: string;
  readonly redisUrl: string;
  readonly redisCa: string;
  readonly namespace?: NamespaceIdentity;
  readonly renewAfterMs: number;
}

const callTimeoutMs = 5_000;

/**
 * Gets a certificate from the operator, waiting if the operator is away, and renews it until `security.close()`. Throws
 * Refused when the operator turns the pod down.
 */
export async function enrol(options: EnrolOptions): Promise<Enrolled> {
  const cached = await readCache(options);
  const first = await firstEnrolment(options, cached);
  const identity = new RotatingIdentity(first);
  const closed = new AbortController();
  // An enrolment from the cache may be due at any moment.
  void keepFresh(options, identity, first === cached ? 0 : first.renewAfterMs, closed.signal);
  const security: Security = { identity, fleetIdentity: identities.fleet(first.fleet), close: () => closed.abort() };
  const { fleet, redisUrl, redisCa, namespace } = first;
  return { security, fleet, redisUrl, redisCa: redisCa || undefined, namespace };
}

async function firstEnrolment(options: EnrolOptions, cached: Enrolment | undefined): Promise<Enrolment> {
  for (let failures = 0; ; failures++) {
    try {
      return await request(options, cached?.authorities ?? options.ca);
    } catch (error) {
      if (cached && Date.parse(new X509Certificate(cached.certificate).validTo) > Date.now()) {
        options.log.warn({ error: messageOf(error) }, "could not enrol, and goes on with the last certificate");
        return cached;
      }
      if (error instanceof HandoverError && ["Refused", "InvalidArgument"].includes(error.code)) throw error;
      options.log.warn({ error: messageOf(error) }, "waiting for the operator");
      await setTimeout(retryDelayMs(failures, 3_000));
    }
  }
}

async function keepFresh(
  options: EnrolOptions,
  identity: RotatingIdentity,
  firstDelayMs: number,
  signal: AbortSignal,
): Promise<void> {
  let delayMs = firstDelayMs;
  let failures = 0;
  while (await setTimeout(delayMs, true, { signal, ref: false }).catch(() => false)) {
    try {
      const renewed = await request(options, identity.material.authorities);
      identity.replace(renewed);
      options.log.info({}, "renewed the certificate");
      failures = 0;
      delayMs = renewed.renewAfterMs;
    } catch (error) {
      options.log.warn({ error: messageOf(error) }, "could not renew the certificate");
      delayMs = retryDelayMs(failures++, 30_000);
    }
  }
}

/** Jittered, since a whole fleet misses the operator at the same moment. */
function retryDelayMs(failures: number, longestMs: number): number {
  return Math.min(250 * 2 ** failures, longestMs) * (0.5 + Math.random() / 2);
}

async function request({ address, tokenFile, cacheFile, log }: EnrolOptions, trusted: string): Promise<Enrolment> {
  // The kubelet replaces the token, so it is read every time.
  const token = await readFile(tokenFile, "utf8").catch((cause: unknown) => {
    throw new HandoverError("InvalidArgument", `cannot read the enrolment token: ${messageOf(cause)}`, { cause });
  });
  const { publicKey, privateKey } = newKeyPair();
  const channel = credentials.createSsl(Buffer.from(trusted), null, null, expectServer(identities.operator));
  const operator = dialGrpc(EnrolmentService, address, channel, identityChannelOptions);
  const response = await operator
    .enrol({ token: token.trim(), publicKey }, { timeoutMs: callTimeoutMs })
    .finally(() => operator.close());
  const { fleet, certificate, authorities, redisUrl, redisCa, renewAfterMs, namespaceId: id } = response;
  const enrolment: Enrolment = {
    version: 1,
    fleet,
    privateKey,
    certificate,
    authorities,
    redisUrl,
    redisCa,
    namespace: id === "" ? undefined : { id, createdAtMs: response.namespaceCreatedAtMs },
    renewAfterMs,
  };
  if (cacheFile !== undefined) {
    await writeFile(`${cacheFile}.new`, JSON.stringify(enrolment), { mode: 0o600 })
      .then(() => rename(`${cacheFile}.new`, cacheFile))
      .catch((error: unknown) => log.warn({ error: messageOf(error) }, "a restart will need the operator"));
  }
  return enrolment;
}

async function readCache({ cacheFile }: EnrolOptions): Promise<Enrolment | undefined> {
  if (cacheFile === undefined) return undefined;
  try {
    const cached = JSON.parse(await readFile(cacheFile, "utf8")) as Enrolment;
    return cached.version === 1 ? cached : undefined;
  } catch {
    return undefined; // The pod's first start.
  }
}
