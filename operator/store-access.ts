import { createHmac } from "node:crypto";
import { readdir, readFile } from "node:fs/promises";
import { join } from "node:path";
import { formatAddress, type HostPort } from "../common/address.ts";
import { HandoverError, messageOf } from "../common/error.ts";
import type { Log } from "../common/log.ts";
import type { StoreWarning } from "./hostfleet/resource.ts";
import { withRedis, type Login } from "./redis/connection.ts";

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

interface RedisServer {
  readonly topology: string;
  readonly tls: boolean;
  readonly addresses: readonly [HostPort, ...HostPort[]];
  readonly database: number;
  readonly username?: string;
  readonly password?: string;
}

/** What the store's provider knows, and the operator needs in order to make a user for each fleet. */
export interface RedisDialect {
  readonly parseUrl: (url: string) => RedisServer;
  readonly aclRules: (fleet: string) => string[];
}

export interface ServerGroup {
  readonly servers: readonly HostPort[];
  /** The URL with which a user finds the primary. */
  urlFor(username: string, password: string): string;
}

export interface StoreAccessOptions {
  readonly log: Log;
  readonly secret: RedisSecret;
  /** Without it, fleets share the credentials of `url`. */
  readonly users: RedisDialect | undefined;
  /** The servers behind `url`, if Sentinels choose among several. */
  readonly group?: ServerGroup | undefined;
}

export interface StoreSettings {
  readonly redisUrl: string;
  /** PEM, or empty. */
  readonly redisCa: string;
}

interface User {
  readonly fleet: string;
  readonly url: string;
  readonly username: string;
  readonly password: string;
}

/** Gives each fleet its Redis credentials. A fleet's password is derived from the admin's, so none is stored. */
export class StoreAccess {
  readonly #options: StoreAccessOptions;
  /** By a user's URL, the servers on which this process has written it, with the rules of this release. */
  readonly #written = new Map<string, Set<string>>();
  /** By fleet, why Redis would not make its user. */
  readonly #refusals = new Map<string, string>();

  constructor(options: StoreAccessOptions) {
    this.#options = options;
  }

  /** Hands out only a user that has been written. Throws Refused if settings have to change first. */
  async settingsFor(fleet: string): Promise<StoreSettings> {
    const { secret, users } = this.#options;
    const keys = await secret();
    const own = keys.get(secretKeyOf(fleet));
    const given = own ?? keys.get("url");
    if (!given) throw refused(`has neither the key "url" nor "${secretKeyOf(fleet)}"`);
    const redisCa = given.startsWith("rediss") ? (keys.get("ca.crt") ?? "") : "";
    if (own || !users) return { redisUrl: given, redisCa };
    const { url } = this.#userOf(users.parseUrl(given), fleet);
    if (!this.#written.has(url)) await this.ensureUsers([fleet]);
    return { redisUrl: url, redisCa };
  }

  /** Also brings back the users of a Redis that has lost them. One server of a group is enough, since the others copy. */
  async ensureUsers(fleets: readonly string[]): Promise<void> {
    const { log, secret, users, group } = this.#options;
    const keys = await secret();
    const adminUrl = keys.get("url");
    const managed = fleets.filter((fleet) => !keys.has(secretKeyOf(fleet)));
    for (const fleet of fleets) if (!managed.includes(fleet)) this.#refusals.delete(fleet);
    if (!users || !adminUrl || managed.length === 0) return;
    const server = users.parseUrl(adminUrl);
    const wanted = managed.map((fleet) => this.#userOf(server, fleet));
    const login = { ...server, ca: keys.get("ca.crt") };
    const addresses = group?.servers ?? server.addresses;
    const results = await Promise.allSettled(addresses.map((address) => this.#write(address, login, wanted, users)));
    const failures = results.flatMap((result) => (result.status === "rejected" ? [messageOf(result.reason)] : []));
    if (failures.length < addresses.length) {
      for (const fleet of managed) this.#refusals.delete(fleet);
      for (const error of failures) log.debug({ error }, "a server of the group did not take the users");
      return;
    }
    const [failure = ""] = failures;
    if (!/^(NOPERM|NOAUTH|WRONGPASS|ERR)/.test(failure) || failure.includes("max number of clients")) {
      throw new HandoverError("StoreUnavailable", `the operator cannot reach Redis to make a user: ${failure}`);
    }
    const error = refusedByRedis(failure);
    for (const fleet of managed) this.#refusals.set(fleet, error.message);
    throw error;
  }

  warnings(fleet: string): StoreWarning[] {
    const message = this.#refusals.get(fleet);
    return message === undefined ? [] : [{ reason: "UserNotCreated", message }];
  }

  async #write(address: HostPort, login: Login, wanted: readonly User[], dialect: RedisDialect): Promise<void> {
    await withRedis(address, login, async (redis) => {
      const present = new Set((await redis.call("ACL", "USERS")) as string[]);
      for (const { fleet, url, username, password } of wanted) {
        if (present.has(username) && this.#written.get(url)?.has(formatAddress(address))) continue;
        // Passwords are added and not reset, so that running sidecars outlive a change of the admin's password.
        await redis.call("ACL", "SETUSER", username, "on", `>${password}`, ...dialect.aclRules(fleet));
        // Fails on a Redis with no ACL file, whose users last until it restarts and are then written again.
        await redis.call("ACL", "SAVE").catch(() => {});
        this.#written.set(url, (this.#written.get(url) ?? new Set<string>()).add(formatAddress(address)));
      }
    });
  }

  #userOf(server: RedisServer, fleet: string): User {
    // Redis does not replicate users.
    if (server.topology !== "standalone" || server.password === undefined) {
      throw refused('needs one server and a password in its "url", unless redis.external.createUsers is false');
    }
    const username = `handover_${secretKeyOf(fleet)}`;
    const password = createHmac("sha256", server.password).update(fleet).digest("hex");
    const address = formatAddress(server.addresses[0]);
    const url =
      this.#options.group?.urlFor(username, password) ??
      `redis${server.tls ? "s" : ""}://${username}:${password}@${address}/${server.database}`;
    return { fleet, url, username, password };
  }
}

/** A namespace has no underscores, so no two fleets share a key, and none has the key `ca.crt`. */
function secretKeyOf(fleet: string): string {
  return fleet.replace("/", "_");
}

function refused(fault: string): HandoverError {
  return new HandoverError("Refused", `the operator's Redis Secret ${fault}`);
}

function refusedByRedis(reply: string): HandoverError {
  if (/^(NOAUTH|WRONGPASS)/.test(reply)) return refused(`has a "url" whose user or password Redis refuses: ${reply}`);
  const remedy =
    "Make a user for each fleet with the service's own tools and put its URL into the operator's Redis Secret as " +
    'NAMESPACE_FLEET, or set redis.external.createUsers=false, with which all fleets share "url".';
  return new HandoverError("Refused", `Redis does not let the operator run ACL SETUSER (${reply}). ${remedy}`);
}
