import { type HostPort, formatAddress } from "../../../common/address.ts";
import { HandoverError } from "../../../common/error.ts";
import { Client } from "./client.ts";
import type { ServerAccess } from "./client.ts";
import type { RedisUrl } from "./url.ts";

const patienceMs = 2_000;
/** What a Cluster says for a node whose address it cannot give. */
const unknownHost = "?";

type ClusterNode = [host: Buffer | null, port: number];
type SlotRange = [first: number, last: number, primary: ClusterNode, ...replicas: ClusterNode[]];

/**
 * Says which server is a fleet's primary. All of a fleet's keys are on one server, so plain connections to that server
 * serve every topology, and unlike ioredis' Cluster client they never send a command again.
 */
export class PrimaryFinder {
  readonly #url: RedisUrl;
  readonly #access: ServerAccess;
  readonly #key: string;
  /** Whom to ask, in order. */
  #sources: HostPort[];
  #client: Client | undefined;
  #closed = false;

  constructor(url: RedisUrl, access: ServerAccess, key: string) {
    this.#url = url;
    this.#access =
      url.topology === "sentinel" ? { ...url.sentinel, tls: access.tls, database: 0, title: "the Sentinel" } : access;
    this.#key = key;
    this.#sources = [...url.addresses];
  }

  /** One call at a time. */
  async primary(): Promise<HostPort> {
    if (this.#url.topology === "standalone") return this.#url.addresses[0];
    const failures: unknown[] = [];
    for (const source of this.#sources) {
      if (this.#closed) throw new HandoverError("StoreUnavailable", "the store has been closed");
      try {
        if (this.#client === undefined) {
          this.#client = new Client(source, this.#access, () => patienceMs);
          await this.#client.connect();
        }
        const primary = await (this.#url.topology === "sentinel"
          ? this.#askSentinel(this.#client)
          : this.#askNode(this.#client));
        if (primary !== undefined) return primary;
      } catch (caught) {
        failures.push(caught);
      }
      this.doubt();
    }
    const isMistake = (failure: unknown): boolean =>
      failure instanceof HandoverError && failure.code === "InvalidArgument";
    // A Sentinel that has just started may not know the name yet, so the name is wrong only if all of them say so.
    const unknown = `the Sentinels know no primary named ${JSON.stringify(this.#url.primaryName)}`;
    throw failures.find(isMistake) ?? failures[0] ?? new HandoverError("InvalidArgument", unknown);
  }

  /** The last answer led nowhere, so another source is asked next. */
  doubt(): void {
    this.#client?.close();
    this.#client = undefined;
    this.#sources = [...this.#sources.slice(1), ...this.#sources.slice(0, 1)];
  }

  close(): void {
    this.#closed = true;
    this.#client?.close();
  }

  async #askSentinel(client: Client): Promise<HostPort | undefined> {
    const { primaryName } = this.#url;
    const reply = await client.send<[Buffer, Buffer] | null>("sentinel", ["get-master-addr-by-name", primaryName]);
    return reply === null ? undefined : { host: reply[0].toString(), port: Number(reply[1].toString()) };
  }

  async #askNode(client: Client): Promise<HostPort> {
    const slot = await client.send<number>("cluster", ["keyslot", this.#key]);
    const ranges = await client.send<SlotRange[]>("cluster", ["slots"]);
    const range = ranges.find(([first, last]) => first <= slot && slot <= last);
    if (range === undefined) throw new HandoverError("StoreUnavailable", `no Cluster node serves slot ${slot}`);
    // A node with no host of its own is at the host that was asked.
    const addressOf = ([host, port]: ClusterNode): HostPort => ({
      host: host?.toString() || client.address.host,
      port,
    });
    if (addressOf(range[2]).host === unknownHost) {
      const problem = "prefers host names, and the primary has no cluster-announce-hostname";
      throw new HandoverError("InvalidArgument", `the Cluster node at ${formatAddress(client.address)} ${problem}`);
    }
    // The URL may name only the node that is about to fail.
    const nodes = ranges.flatMap(([, , ...nodes]) => nodes.map(addressOf)).filter(({ host }) => host !== unknownHost);
    const sources = new Map([...this.#url.addresses, ...nodes].map((node) => [formatAddress(node), node]));
    const order = new Set([...this.#sources.map(formatAddress), ...sources.keys()]);
    this.#sources = [...order].flatMap((name) => sources.get(name) ?? []);
    return addressOf(range[2]);
  }
}
