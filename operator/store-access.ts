import type { V1Secret } from "@kubernetes/client-node";
import { Redis } from "ioredis";
import { createHmac, randomBytes } from "node:crypto";
import { readdir, readFile } from "node:fs/promises";
import { isIP } from "node:net";
import { join } from "node:path";
import { formatAddress } from "../common/address.ts";
import { HandoverError, messageOf } from "../common/error.ts";
import type { Log } from "../common/log.ts";
import { tolerate, type Api } from "./kube/api.ts";

/** The keys `url` for every fleet, `NAMESPACE_FLEET` for one, and `ca.crt` for a private authority. */
export type RedisSecret = () => Promise<ReadonlyMap<string, string>>;

/** Reads a mounted Secret, which the kubelet keeps current. */
export function mountedSecret(folder: string): RedisSecret {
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
export async function bundledSecret(api: Api, namespace: string, name: string, address: string): Promise<RedisSecret> {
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

interface RedisServer {
  readonly topology: string;
  readonly tls: boolean;
  readonly addresses: readonly [{ readonly host: string; readonly port: number }, ...unknown[]];
  readonly database: number;
  readonly username?: string;
  readonly password?: string;
}

/** What the store's provider knows, and the operator needs in order to make a user for each fleet. */
export interface RedisDialect {
  readonly parseUrl: (url: string) => RedisServer;
  readonly aclRules: (fleet: string) => string[];
}

export interface StoreAccessOptions {
  readonly log: Log;
  readonly secret: RedisSecret;
  /** Without it, fleets share the credentials of `url`. */
  readonly users: RedisDialect | undefined;
}

export interface StoreSettings {
  readonly redisUrl: string;
  /** PEM, or empty. */
  readonly redisCa: string;
}

/** Gives each fleet its Redis credentials. A fleet's password is derived from the admin's, so none is stored. */
export class StoreAccess {
  readonly #options: StoreAccessOptions;
  /** The URLs whose users this process has written, with the rules of this release. */
  readonly #written = new Set<string>();

  constructor(options: StoreAccessOptions) {
    this.#options = options;
  }

  async settingsFor(fleet: string): Promise<StoreSettings> {
    const { log, secret, users } = this.#options;
    const keys = await secret();
    const own = keys.get(secretKeyOf(fleet));
    const given = own ?? keys.get("url");
    if (!given) throw refused(`has neither the key "url" nor "${secretKeyOf(fleet)}"`);
    const redisCa = given.startsWith("rediss") ? (keys.get("ca.crt") ?? "") : "";
    if (own || !users) return { redisUrl: given, redisCa };
    const { url } = userOf(users.parseUrl(given), fleet);
    if (!this.#written.has(url)) {
      // A certificate must not depend on Redis. The user is written again soon.
      await this.ensureUsers([fleet]).catch((error: unknown) => {
        log.warn({ fleet, error: messageOf(error) }, "could not write a Redis user yet");
      });
    }
    return { redisUrl: url, redisCa };
  }

  /** Also brings back the users of a Redis that has lost them. */
  async ensureUsers(fleets: readonly string[]): Promise<void> {
    const { secret, users } = this.#options;
    const keys = await secret();
    const adminUrl = keys.get("url");
    const managed = fleets.filter((fleet) => !keys.has(secretKeyOf(fleet)));
    if (!users || !adminUrl || managed.length === 0) return;
    const server = users.parseUrl(adminUrl);
    const wanted = managed.map((fleet) => ({ fleet, ...userOf(server, fleet) }));
    await withRedis(server, keys.get("ca.crt"), async (redis) => {
      const present = new Set((await redis.call("ACL", "USERS")) as string[]);
      for (const { fleet, url, username, password } of wanted) {
        if (present.has(username) && this.#written.has(url)) continue;
        // Passwords are added and not reset, so that running sidecars outlive a change of the admin's password.
        await redis.call("ACL", "SETUSER", username, "on", `>${password}`, ...users.aclRules(fleet));
        // Fails on a Redis with no ACL file, whose users last until it restarts and are then written again.
        await redis.call("ACL", "SAVE").catch(() => {});
        this.#written.add(url);
      }
    });
  }
}

/** A namespace has no underscores, so no two fleets share a key, and none has the key `ca.crt`. */
function secretKeyOf(fleet: string): string {
  return fleet.replace("/", "_");
}

function userOf(server: RedisServer, fleet: string): { url: string; username: string; password: string } {
  // Redis does not replicate users.
  if (server.topology !== "standalone" || server.password === undefined) {
    throw refused('needs one server and a password in its "url", unless redis.external.createUsers is false');
  }
  const username = `handover_${secretKeyOf(fleet)}`;
  const password = createHmac("sha256", server.password).update(fleet).digest("hex");
  const address = formatAddress(server.addresses[0]);
  return {
    url: `redis${server.tls ? "s" : ""}://${username}:${password}@${address}/${server.database}`,
    username,
    password,
  };
}

function refused(fault: string): HandoverError {
  return new HandoverError("Refused", `the operator's Redis Secret ${fault}`);
}

async function withRedis(
  server: RedisServer,
  ca: string | undefined,
  work: (redis: Redis) => Promise<void>,
): Promise<void> {
  const [{ host, port }] = server.addresses;
  const redis = new Redis({
    host,
    port,
    username: server.username ?? "default",
    password: server.password,
    tls: server.tls ? { ca, servername: isIP(host) === 0 ? host : undefined } : undefined,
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
