import type { V1Pod, V1Secret } from "@kubernetes/client-node";
import { randomBytes } from "node:crypto";
import type { Log } from "../../common/log.ts";
import { podPath } from "../fleet/host-pod.ts";
import type { StoreWarning } from "../hostfleet/resource.ts";
import { tolerate, type Api } from "../kube/api.ts";
import { Cache } from "../kube/cache.ts";
import { labels } from "../names.ts";
import type { RedisSecret, ServerGroup } from "../store-access.ts";
import { keepDoing } from "../waiting.ts";
import { withRedis } from "./connection.ts";
import { redisPort, sentinelGroup } from "./group.ts";
import { redisPodOf, warningsOn, type RedisPod } from "./pods.ts";

export interface BundledOptions {
  readonly api: Api;
  readonly log: Log;
  readonly namespace: string;
  /** Of the StatefulSet, the Secret and the Service that leads to the primary. */
  readonly name: string;
  /** How many pods there should be. */
  readonly size: number;
  readonly signal: AbortSignal;
}

const labelEveryMs = 1_000;

/** The operator's view of the chart's own Redis. Its pods fail over by themselves. */
export class BundledRedis {
  readonly secret: RedisSecret;
  /** Undefined for a lone pod. */
  readonly group: ServerGroup | undefined;
  readonly #options: BundledOptions;
  readonly #password: string;
  /** Each pod has a Service of the same name. */
  readonly #podNames: readonly string[];
  /** Grouped by name. */
  readonly #cache: Cache<V1Pod, RedisPod>;

  static async open(options: BundledOptions): Promise<BundledRedis> {
    const { log, signal } = options;
    const redis = new BundledRedis(options, await ensurePassword(options));
    await redis.#cache.start(signal);
    if (redis.group) {
      void keepDoing({ name: "Redis's primary", everyMs: labelEveryMs, log, signal }, () => redis.#labelPrimary());
    }
    return redis;
  }

  private constructor(options: BundledOptions, password: string) {
    const { api, log, namespace, name, size } = options;
    this.#options = options;
    this.#password = password;
    this.#podNames = Array.from({ length: size }, (_, ordinal) => `${name}-${ordinal}`);
    const urls = new Map([
      ["url", `redis://default:${encodeURIComponent(password)}@${this.#hostOf(name)}:${redisPort}`],
    ]);
    this.secret = () => Promise.resolve(urls);
    const hosts = this.#podNames.map((pod) => this.#hostOf(pod));
    this.group = size > 1 ? sentinelGroup(hosts, password) : undefined;
    this.#cache = new Cache({
      api,
      log,
      path: `/api/v1/namespaces/${namespace}/pods`,
      labelSelectors: [`${labels.component}=redis`],
      reduce: redisPodOf,
      groupOf: (pod) => pod.name,
    });
  }

  isOnlyPod(namespace: string | undefined, name: string | undefined): boolean {
    return !this.group && namespace === this.#options.namespace && name === this.#podNames[0];
  }

  warnings(): StoreWarning[] {
    return warningsOn(this.#podNames, this.#pods());
  }

  #pods(): RedisPod[] {
    return this.#podNames.flatMap((name) => this.#cache.inGroup(name));
  }

  #hostOf(service: string): string {
    return `${service}.${this.#options.namespace}.svc`;
  }

  /** Sidecars that started beside a lone Redis know only the plain Service, which selects by this label. */
  async #labelPrimary(): Promise<void> {
    const pods = this.#pods();
    const labelled = pods.filter(({ labelledPrimary }) => labelledPrimary);
    if (labelled.length === 1 && (await this.#roleOf(labelled[0] as RedisPod)) === "leads") return;
    const roles = await Promise.all(pods.map((pod) => this.#roleOf(pod)));
    // The first pod is the only one while the others cannot start, as after an upgrade on a cluster that is short of volumes.
    const primary = pods[roles.indexOf("leads")] ?? (labelled.length === 0 ? pods[roles.indexOf("alone")] : undefined);
    if (!primary) return;
    const { api, namespace } = this.#options;
    for (const pod of pods.filter((one) => one.labelledPrimary !== (one === primary))) {
      const metadata = { labels: { [labels.redisRole]: pod === primary ? "primary" : null } };
      await api.patch(podPath({ namespace, name: pod.name }), { metadata }).catch(tolerate(404));
    }
  }

  /** A primary with no replica is `alone`, and may be a deposed one that has not heard of it yet. */
  async #roleOf({ name }: RedisPod): Promise<"leads" | "alone" | undefined> {
    const address = { host: this.#hostOf(name), port: redisPort };
    const info = await withRedis(address, { password: this.#password }, (redis) => redis.info("replication")).catch(
      () => "",
    );
    if (!info.includes("role:master")) return undefined;
    return info.includes("connected_slaves:0") ? "alone" : "leads";
  }
}

/** The operator makes the Secret, since the chart holds nothing random. */
async function ensurePassword({ api, namespace, name }: BundledOptions): Promise<string> {
  const secrets = `/api/v1/namespaces/${namespace}/secrets`;
  const stringData = { password: randomBytes(32).toString("hex") };
  await api.create(secrets, { metadata: { name }, stringData }).catch(tolerate(409));
  const { data } = await api.get<V1Secret>(`${secrets}/${name}`);
  const password = Buffer.from(data?.["password"] ?? "", "base64")
    .toString()
    .trim();
  if (password === "") throw new Error(`the Secret ${name} has no key "password"`);
  return password;
}
