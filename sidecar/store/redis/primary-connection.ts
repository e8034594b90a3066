import { setTimeout as sleep } from "node:timers/promises";
import { formatAddress } from "../../../common/address.ts";
import { HandoverError, messageOf } from "../../../common/error.ts";
import type { Log } from "../../../common/log.ts";
import type { Arguments } from "./arguments.ts";
import { Client, isOutOfMemory } from "./client.ts";
import type { ServerAccess, Argument } from "./client.ts";
import { PrimaryFinder } from "./primary-finder.ts";
import { keyNames } from "./keys.ts";
import { scripts } from "./lua/script.ts";
import type { Script } from "./lua/script.ts";
import { checkServer } from "./server-check.ts";
import type { RedisUrl } from "./url.ts";

/**
 * Each kind of traffic has a client of its own, so that neither a renewal nor a swap waits behind a large upload. Calls
 * of the last three kinds wait for replicas, which blocks their client. Where none has to, `leases` share the client of
 * `hosts`, and `lookups` that of `objects`.
 */
export type Traffic = "hosts" | "lookups" | "leases" | "objects" | "snapshots";
/** The `channel` client only listens to the fleet's channel. */
type Clients = Readonly<Record<Traffic | "channel", Client>>;

const patienceMs = 5_000;
// A server says nothing while it receives a large snapshot, and nothing to any client while it stores one.
const slowestUploadBytesPerMs = 2_000;
/** Less than `patienceMs`, since a server is silent while it waits for its replicas. */
const replicaWaitMs = 2_000;
const reconnectMs = 100;
const misconfiguredReconnectMs = 1_000;
const primaryPollMs = 1_000;

/** Replies after which only a new connection helps: the server is no longer the primary, or has lost the scripts. */
const outdated = /^(READONLY|MOVED|MASTERDOWN|CLUSTERDOWN|NOSCRIPT)/;

/** Keeps a fleet connected to its primary. While it is not, calls fail at once. */
export class PrimaryConnection {
  readonly #url: RedisUrl;
  readonly #access: ServerAccess;
  readonly #keys: string[];
  readonly #channel: string;
  readonly #confirmReplicas: number;
  readonly #log: Log;
  readonly #finder: PrimaryFinder;
  readonly #listeners = new Set<() => void>();
  readonly #closing = new AbortController();
  /** Connected, or being connected. */
  #clients: Clients | undefined;
  /** Why calls fail at the moment. */
  #outage: string | undefined = "not connected yet";
  #uploadingBytes = 0;
  #hasHosts = false;
  /** The server was too full to take the subscription, so `#watch` asks again. */
  #owesSubscription = false;
  /** Cuts short the wait in `#watch`. */
  #wake: () => void = () => {};

  constructor(url: RedisUrl, access: ServerAccess, keyStem: string, confirmReplicas: number, log: Log) {
    this.#url = url;
    this.#access = access;
    this.#keys = keyNames.map((name) => keyStem + name);
    // Channels, unlike keys, are shared by all databases.
    this.#channel = `${keyStem}eras:${access.database}`;
    this.#confirmReplicas = confirmReplicas;
    this.#log = log;
    this.#finder = new PrimaryFinder(url, access, keyStem);
  }

  async open(): Promise<void> {
    try {
      await this.#connect();
    } catch (caught) {
      this.close();
      throw caught;
    }
    void this.#maintain();
  }

  async run(traffic: Traffic, script: Script, { values, bytes }: Arguments): Promise<unknown> {
    const clients = this.#connected();
    this.#uploadingBytes += bytes;
    try {
      const isConfirmed = this.#confirmReplicas > 0 && traffic !== "hosts" && traffic !== "lookups";
      if (isConfirmed) return await this.#evaluateConfirmed(clients[traffic], script, values, bytes);
      return await this.#evaluate(clients[traffic], script, values, false);
    } catch (caught) {
      const { cause, message } = caught as HandoverError;
      if (typeof cause === "string" && outdated.test(cause)) this.#drop(clients, message);
      throw caught;
    } finally {
      this.#uploadingBytes -= bytes;
    }
  }

  /** Subscribes to the fleet's channel while this process has hosts. That is how a wiped server knows to wait for them. */
  async setHasHosts(hasHosts: boolean): Promise<void> {
    this.#hasHosts = hasHosts;
    await this.#subscribe(this.#connected());
  }

  onReconnect(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  close(): void {
    this.#closing.abort();
    this.#finder.close();
    this.#drop(this.#clients, "the store has been closed");
  }

  #connected(): Clients {
    if (this.#outage === undefined && this.#clients !== undefined) return this.#clients;
    throw new HandoverError("StoreUnavailable", this.#outage ?? "not connected");
  }

  /** Redis 8 refuses SUBSCRIBE at its `maxmemory`. The subscription only guards against a wipe, so hosts go on without. */
  async #subscribe({ channel }: Clients): Promise<void> {
    try {
      await channel.send(this.#hasHosts ? "subscribe" : "unsubscribe", [this.#channel]);
      this.#owesSubscription = false;
    } catch (caught) {
      if (!isOutOfMemory(caught)) throw caught;
      this.#owesSubscription = true;
    }
  }

  #tellListeners(): void {
    for (const listener of this.#listeners) listener();
  }

  #evaluate(client: Client, { sha }: Script, args: Argument[], mustWrite: boolean): Promise<unknown> {
    return client.send("evalsha", [sha, this.#keys.length, ...this.#keys, this.#channel, mustWrite ? 1 : 0, ...args]);
  }

  /**
   * WAIT covers only what came before its client's last write. A repeat may find its work done and come on a new client,
   * so the script is told to write in any case. Both commands go out at once, which saves a round trip.
   */
  async #evaluateConfirmed(client: Client, script: Script, args: Argument[], bytes: number): Promise<unknown> {
    const wanted = this.#confirmReplicas;
    const waitMs = replicaWaitMs + Math.floor(bytes / slowestUploadBytesPerMs);
    const evaluated = this.#evaluate(client, script, args, true);
    const waited = client.send<number>("wait", [wanted, waitMs]);
    waited.catch(() => {}); // Nobody awaits it after a failure or a refusal.
    const reply = await evaluated;
    if (Buffer.isBuffer(reply)) return reply;
    const count = await waited;
    if (count >= wanted) return reply;
    const shortfall = `${count} of the ${wanted} required replicas acknowledged a write within ${waitMs} ms`;
    throw new HandoverError(
      "StoreUnavailable",
      `Redis at ${formatAddress(client.address)} lacks replicas: ${shortfall}`,
    );
  }

  async #connect(): Promise<void> {
    const address = await this.#finder.primary();
    this.#closing.signal.throwIfAborted();
    const newClient = (): Client =>
      new Client(address, this.#access, () => patienceMs + this.#uploadingBytes / slowestUploadBytesPerMs);
    const [hosts, objects] = [newClient(), newClient()];
    const [leases, lookups] = this.#confirmReplicas > 0 ? [newClient(), newClient()] : [hosts, objects];
    const clients: Clients = { hosts, lookups, leases, objects, snapshots: newClient(), channel: newClient() };
    clients.channel.onMessage(() => this.#tellListeners());
    this.#clients = clients;
    const prepare = async (client: Client): Promise<void> => {
      await client.connect();
      client.onEnd(({ message }) => this.#drop(clients, message));
      // Checked for every client, since one name can lead to several servers.
      const info = await client.send<Buffer>("info", []);
      checkServer(info.toString(), this.#url.topology, `Redis at ${formatAddress(address)}`);
    };
    try {
      const prepared = Promise.all([...new Set(Object.values(clients))].map(prepare)).then(() => true);
      // A lost node refuses no connection, and its successor may be named long before the clients give up.
      while (!(await Promise.race([prepared, sleep(primaryPollMs, false, { ref: false })]))) {
        await this.#dropIfDeposed(clients);
      }
      await Promise.all(Object.values(scripts).map(({ source }) => clients.hosts.send("script", ["load", source])));
      await this.#evaluate(clients.hosts, scripts.essential, ["check"], false);
      // Shows a missing permission now.
      if (this.#confirmReplicas > 0) await objects.send("wait", [0, 1]);
      if (this.#hasHosts) await this.#subscribe(clients);
    } catch (caught) {
      this.#drop(clients, messageOf(caught));
      this.#finder.doubt();
      throw caught;
    }
    if (this.#clients !== clients)
      throw new HandoverError("StoreUnavailable", this.#outage ?? "the connection was closed");
    this.#outage = undefined;
  }

  #drop(clients: Clients | undefined, reason: string): void {
    if (clients !== this.#clients) return;
    if (this.#outage === undefined && !this.#closing.signal.aborted) this.#log.warn({ reason }, "lost the store");
    this.#clients = undefined;
    this.#outage = reason;
    for (const client of Object.values(clients ?? {})) client.close();
    this.#wake();
  }

  async #maintain(): Promise<void> {
    const { signal } = this.#closing;
    while (!signal.aborted) {
      if (this.#clients === undefined) await this.#reconnect();
      else await this.#watch(this.#clients);
    }
  }

  async #reconnect(): Promise<void> {
    const { signal } = this.#closing;
    let reported: string | undefined;
    let misconfigured = false;
    for (;;) {
      try {
        await sleep((misconfigured ? misconfiguredReconnectMs : reconnectMs) * (0.5 + Math.random()), undefined, {
          signal,
        });
        await this.#connect();
        break;
      } catch (caught) {
        if (signal.aborted) return;
        this.#outage = messageOf(caught);
        misconfigured = caught instanceof HandoverError && caught.code === "InvalidArgument";
        if (misconfigured && reported !== this.#outage) {
          reported = this.#outage;
          this.#log.error({ reason: reported }, "the store cannot be used until this is put right");
        }
      }
    }
    this.#log.info({}, "connected to the store again");
    this.#tellListeners();
  }

  /**
   * Returns after a while, or when the clients are dropped. A deposed primary that is frozen or cut off never says so
   * itself.
   */
  async #watch(clients: Clients): Promise<void> {
    await new Promise<void>((resolve) => {
      const timer = setTimeout(resolve, primaryPollMs);
      this.#wake = (): void => {
        clearTimeout(timer);
        resolve();
      };
    });
    if (this.#clients !== clients) return;
    if (this.#owesSubscription) {
      await this.#subscribe(clients).catch((caught: unknown) => this.#drop(clients, messageOf(caught)));
      // It may be a wipe that made room, and an era that began since went unheard.
      if (!this.#owesSubscription) this.#tellListeners();
    }
    await this.#dropIfDeposed(clients);
  }

  async #dropIfDeposed(clients: Clients): Promise<void> {
    const primary = await this.#finder.primary().then(formatAddress, () => undefined);
    if (primary !== undefined && primary !== formatAddress(clients.hosts.address)) {
      this.#drop(clients, `the primary is now ${primary}`);
    }
  }
}
