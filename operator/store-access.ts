import type { V1Secret } from "@kubernetes/client-node";
import { Redis } from "ioredis";
import { createHmac, randomBytes } from "node:crypto";
import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { HandoverError, messageOf } from "../common/error.ts";
import type { Log } from "../common/log.ts";
import { tolerate, type Api } from "./kube/api.ts";

/** Redis URLs: `url` for every fleet, and `NAMESPACE.FLEET` for one. */
export type RedisUrls = () => Promise<ReadonlyMap<string, string>>;

/** Reads a mounted Secret, which the kubelet keeps current. */
export function mountedUrls(folder: string): RedisUrls {
  return async () => {
    const keys = (await readdir(folder)).filter((key) => !key.startsWith("."));
    const read = async (key: string): Promise<[string, string]> => [
      key,
      (await readFile(join(folder, key), "utf8")).trim(),
    ];
    return new Map(await Promise.all(keys.map(read)));
  };
}

/** The bundled Redis reads its password from a Secret that the operator makes, since the chart holds nothing random. */
export async function bundledUrls(api: Api, namespace: string, name: string, address: string): Promise<RedisUrls> {
  const secrets = `/api/v1/namespaces/${namespace}/secrets`;
  const stringData = { password: randomBytes(32).toString("hex") };
  await api.create(secrets, { metadata: { name }, stringData }).catch(tolerate(409));
  const { data } = await api.get<V1Secret>(`${secrets}/${name}`);
  const password = Buffer.from(data?.["password"] ?? "", "base64")
    .toString()
    .trim();
  if (password === "") throw new Error(`the Secret ${name} has no key "password"`);
  const urls = new Map([["url", `redis://default:${encodeURIComponent(password)}@${address}`]]);
  return () => Promise.resolve(urls);
}

export interface StoreAccessOptions {
  readonly log: Log;
  readonly urls: RedisUrls;
  /** The ACL rules that confine a user to one fleet. Without them, fleets share the credentials of `url`. */
  readonly aclRules: ((fleet: string) => string[]) | undefined;
}

/** Gives each fleet its Redis credentials. A fleet's password is derived from the admin's, so none is stored. */
export class StoreAccess {
  readonly #options: StoreAccessOptions;
  /** The URLs whose users this process has written, with the rules of this release. */
  readonly #written = new Set<string>();

  constructor(options: StoreAccessOptions) {
    this.#options = options;
  }

  async urlFor(fleet: string): Promise<string> {
    const { log, urls, aclRules } = this.#options;
    const known = await urls();
    const own = known.get(secretKeyOf(fleet));
    if (own) return own;
    const shared = known.get("url");
    if (!shared) {
      throw new HandoverError("Refused", `the Redis Secret has neither the key "url" nor "${secretKeyOf(fleet)}"`);
    }
    if (!aclRules) return shared;
    const { href } = userUrl(shared, fleet);
    if (!this.#written.has(href)) {
      // A certificate must not depend on Redis. The user is written again soon.
      await this.ensureUsers([fleet]).catch((error: unknown) => {
        log.warn({ fleet, error: messageOf(error) }, "could not write a Redis user yet");
      });
    }
    return href;
  }

  /** Also brings back the users of a Redis that has lost them. */
  async ensureUsers(fleets: readonly string[]): Promise<void> {
    const { urls, aclRules } = this.#options;
    const known = await urls();
    const shared = known.get("url");
    const managed = fleets.filter((fleet) => !known.has(secretKeyOf(fleet)));
    if (!aclRules || !shared || managed.length === 0) return;
    await withRedis(shared, async (redis) => {
      const users = new Set((await redis.call("ACL", "USERS")) as string[]);
      for (const fleet of managed) {
        const { href, username, password } = userUrl(shared, fleet);
        if (users.has(username) && this.#written.has(href)) continue;
        await redis.call("ACL", "SETUSER", username, "reset", "on", `>${password}`, ...aclRules(fleet));
        // Fails on a Redis with no ACL file, whose users last until it restarts and are then written again.
        await redis.call("ACL", "SAVE").catch(() => {});
        this.#written.add(href);
      }
    });
  }
}

/** A namespace has no dots, so no two fleets share a key. */
function secretKeyOf(fleet: string): string {
  return fleet.replace("/", ".");
}

function userUrl(adminUrl: string, fleet: string): URL {
  const url = URL.canParse(adminUrl) ? new URL(adminUrl) : undefined;
  if (!url || !/^rediss?:$/.test(url.protocol) || url.password === "") {
    const rule = "must be redis:// or rediss:// with a password, unless redis.external.createUsers is false";
    throw new HandoverError("Refused", `the key "url" of the Redis Secret ${rule}`);
  }
  url.password = createHmac("sha256", url.password).update(fleet).digest("hex");
  url.username = `handover.${secretKeyOf(fleet)}`;
  return url;
}

async function withRedis(url: string, work: (redis: Redis) => Promise<void>): Promise<void> {
  const redis = new Redis(url, {
    lazyConnect: true,
    connectTimeout: 1_500,
    commandTimeout: 1_500,
    retryStrategy: null,
  });
  let cause: unknown;
  redis.on("error", (error) => (cause ??= error));
  try {
    await redis.connect();
    await work(redis);
  } catch (error) {
    throw new Error(`Redis: ${messageOf(cause ?? error)}`); // Without the cause, which lists the command's arguments.
  } finally {
    redis.disconnect();
  }
}
