import { randomInt } from "node:crypto";
import type { ConnectionOptions } from "node:tls";
import { HandoverError } from "../../../common/error.ts";
import type { Log } from "../../../common/log.ts";
import { adoptAnnotation, isNamespaceId, type NamespaceIdentity } from "../../../common/namespace.ts";
import { StoreRefusal } from "../store.ts";
import type * as Contract from "../store.ts";
import type { Caller, Location, Owned } from "../store.ts";
import { Arguments } from "./arguments.ts";
import { isOutOfMemory } from "./client.ts";
import { keyStem } from "./keys.ts";
import { PrimaryConnection } from "./primary-connection.ts";
import type { Traffic } from "./primary-connection.ts";
import { scripts } from "./lua/script.ts";
import type { Script } from "./lua/script.ts";
import { saveOutcomes, toAlteration, toClaimed, toLocation, toStoredUnit } from "./replies.ts";
import type { AlterationReply, Bit, ClaimedReply, HostTableReply, LocationReply, StoredUnitReply } from "./replies.ts";
import { parseRedisUrl } from "./url.ts";

export interface RedisStoreOptions {
  /** `redis://`, `redis+sentinel://` or `redis+cluster://`, each with `rediss` for TLS. See docs/redis.md. */
  readonly url: string;
  readonly fleet: string;
  /** "handover:" by default. */
  readonly keyPrefix?: string;
  /** These two take the place of the URL's, unless they are empty. */
  readonly username?: string;
  readonly password?: string;
  /** A private CA, a client certificate or a server name, for a `rediss` URL. */
  readonly tls?: ConnectionOptions;
  /**
   * How many replicas have to acknowledge a save, claim, swap, park, destruction or death mark. With fewer, the call
   * throws StoreUnavailable, and its outcome is unknown. 0 by default.
   */
  readonly confirmReplicas?: number;
  /** With it, the data of an earlier namespace of the same name is set aside. The operator supplies it. */
  readonly namespace?: NamespaceIdentity;
  readonly log: Log;
}

/**
 * Connects, and from then on reconnects by itself. Throws InvalidArgument when a setting of the caller or the server has
 * to change, and StoreUnavailable when trying again may help.
 */
export async function openRedisStore(options: RedisStoreOptions): Promise<Contract.Store> {
  const url = parseRedisUrl(options.url);
  if (!url.tls && Object.values(options.tls ?? {}).some((value) => value !== undefined)) {
    throw new HandoverError("InvalidArgument", "TLS settings were given, but the Redis URL does not start with rediss");
  }
  const { confirmReplicas = 0, namespace } = options;
  if (namespace !== undefined && !isNamespaceId(namespace.id)) {
    throw new HandoverError("InvalidArgument", `${JSON.stringify(namespace.id)} is not the UID of a namespace`);
  }
  if (!Number.isSafeInteger(confirmReplicas) || confirmReplicas < 0) {
    throw new HandoverError(
      "InvalidArgument",
      `confirmReplicas must be a whole number, and is ${String(confirmReplicas)}`,
    );
  }
  const access = {
    username: options.username || url.username,
    password: options.password || url.password,
    tls: url.tls ? (options.tls ?? {}) : undefined,
    database: url.database,
  };
  const primary = new PrimaryConnection(
    url,
    access,
    keyStem(options.fleet, options.keyPrefix),
    confirmReplicas,
    options.log,
  );
  await primary.open();
  try {
    if (namespace !== undefined) await enterNamespace(primary, namespace, options.log);
  } catch (caught) {
    primary.close();
    throw caught;
  }
  return new RedisStore(primary, namespace?.id ?? "");
}

async function enterNamespace(
  primary: PrimaryConnection,
  { id, createdAtMs }: NamespaceIdentity,
  log: Log,
): Promise<void> {
  const args = new Arguments().add("open", createdAtMs, id);
  const rows = (await primary.run("hosts", scripts.essential, args)) as [Buffer, number][];
  if (rows.length === 0) return;
  // A namespace that a pipeline makes anew for each run has many predecessors.
  const latest = rows.slice(-5).map(([earlier, objects]) => ({ id: earlier.toString(), objects }));
  const remedy = `to use them, annotate this namespace with ${adoptAnnotation}=ID and replace all of its fleets' pods; see "Namespaces" in docs/redis.md`;
  log.warn(
    { namespaces: rows.length, latest, remedy },
    "the objects of an earlier namespace of this name are set aside",
  );
}

function start(operation: string, caller: Caller | undefined): Arguments {
  const args = new Arguments().add(operation);
  return args.optional(caller, ({ incarnation, era, barrier }) => args.add(incarnation, era, barrier));
}

/** Writes each call as the arguments of one script, and reads its reply. The rules are in lua/. */
class RedisStore implements Contract.Store {
  readonly #primary: PrimaryConnection;
  readonly #namespaceId: string;
  /** The hosts that have registered through this store, and not reported their end. */
  readonly #hosts = new Set<string>();

  constructor(primary: PrimaryConnection, namespaceId: string) {
    this.#primary = primary;
    this.#namespaceId = namespaceId;
  }

  onReconnect(listener: () => void): () => void {
    return this.#primary.onReconnect(listener);
  }

  async close(): Promise<void> {
    this.#primary.close();
  }

  async register({ incarnation, info, leaseMs, returning }: Contract.Registration): Promise<{ era: string }> {
    const args = start("register", undefined).add(incarnation, info, leaseMs);
    args.optional(returning, ({ highestEpoch, known, ended }) => args.add(highestEpoch).texts(known).texts(ended));
    const [era] = await this.#run<[Buffer]>("hosts", args);
    // Subscribes only after registering, or the first hosts of a new fleet would take each other for earlier hosts.
    this.#hosts.add(incarnation);
    await this.#primary.setHasHosts(true);
    return { era: era.toString() };
  }

  async assert(caller: Caller, units: readonly Contract.AssertedUnit[], last: boolean): Promise<string[]> {
    const args = start("assert", caller);
    args.list(units, ({ objects }) =>
      args.list(objects, ({ key, epoch, generation, spot }) => args.add(key, epoch, generation, spot)),
    );
    return (await this.#run<Buffer[]>("lookups", args.add(last))).map(String);
  }

  async renew(caller: Caller, { load, info, report, watch }: Contract.Renewal): Promise<Contract.Renewed> {
    const args = start("renew", caller).add(load);
    for (const given of [info, report]) args.optional(given, (bytes) => args.add(bytes));
    args.texts(watch);
    // A primary that is cut off from its replicas must not prolong a lease, since its successor will end that host.
    const reply = await this.#run<[number, Bit, (number | null)[], number, Buffer[]]>("leases", args);
    const [version, settled, beats, wakeful, writers] = reply;
    const lettersLeftBy = writers.map(String).sort();
    return { version, settled: settled === 1, beats: beats.map((beat) => beat ?? undefined), wakeful, lettersLeftBy };
  }

  async hosts(caller: Caller, since: number): Promise<Contract.HostTable> {
    const args = start("hosts", caller).add(since);
    const [version, settled, rows, verdictsVersion, bytes] = await this.#run<HostTableReply>("hosts", args);
    const hosts = rows.map(([name, load, info]) => ({ incarnation: name.toString(), load, ...(info && { info }) }));
    return { version, settled: settled === 1, hosts, verdicts: { version: verdictsVersion, ...(bytes && { bytes }) } };
  }

  async reports(caller: Caller): Promise<Map<string, Uint8Array>> {
    const rows = await this.#run<[Buffer, Buffer][]>("lookups", start("reports", caller));
    return new Map(rows.map(([incarnation, report]) => [incarnation.toString(), report]));
  }

  async writeVerdicts(caller: Caller, version: number, bytes: Uint8Array): Promise<boolean> {
    const [written] = await this.#run<[Bit]>("hosts", start("writeVerdicts", caller).add(version, bytes));
    return written === 1;
  }

  async end({ incarnation, unless, farewells, blame }: Contract.Ending): Promise<boolean> {
    if (unless === undefined) this.#hosts.delete(incarnation);
    if (this.#hosts.size === 0) await this.#primary.setHasHosts(false);
    const args = start("end", unless?.caller).add(incarnation);
    args.optional(unless, ({ beat }) => args.add(beat));
    args.optional(farewells, (all) => args.list([...all], ([to, bytes]) => args.add(to, bytes)));
    args.optional(blame, ({ key, appVersion, isCertain = false, send = "" }) =>
      args.add(key, appVersion, isCertain, send),
    );
    // A death mark waits for replicas. A host's own ending does not, since its lease makes up for one that is lost.
    const [gone] = await this.#run<[Bit]>(unless === undefined ? "hosts" : "objects", args);
    return gone === 1;
  }

  async farewell(caller: Caller, from: string): Promise<Uint8Array | undefined> {
    const [bytes] = await this.#run<[Buffer | null]>("hosts", start("farewell", caller).add(from));
    return bytes ?? undefined;
  }

  async writeLetters(
    caller: Caller,
    writer: string,
    kept: readonly Contract.Letter[],
    dropped: readonly string[],
  ): Promise<void> {
    const args = start("writeLetters", caller).add(writer);
    await this.#run("snapshots", args.list(kept, ({ id, bytes }) => args.add(id, bytes)).texts(dropped));
  }

  async letters(caller: Caller, writer: string, after: string, limit: number): Promise<Contract.Letter[]> {
    const rows = await this.#run<[Buffer, Buffer][]>("lookups", start("letters", caller).add(writer, after, limit));
    return rows.map(([id, bytes]) => ({ id: id.toString(), bytes }));
  }

  async lookup(caller: Caller, keys: readonly string[]): Promise<Contract.Lookup> {
    const args = start("lookup", caller).texts(keys);
    const [settled, rows] = await this.#run<[Bit, (LocationReply | null)[]]>("lookups", args);
    return { settled: settled === 1, locations: rows.map((row) => (row === null ? undefined : toLocation(row))) };
  }

  async claim(caller: Caller, operation: string, claims: readonly Contract.Claim[]): Promise<Contract.Claimed[]> {
    const args = start("claim", caller).add(operation);
    args.list(claims, ({ key, create, appVersion, first }) =>
      args.add(key, create, appVersion).optional(first, ({ id, bytes }) => args.add(id, bytes)),
    );
    const replies = claims.some(({ create }) => create)
      ? this.#runGrowing<ClaimedReply[]>("objects", args)
      : this.#run<ClaimedReply[]>("objects", args);
    return (await replies).map(toClaimed);
  }

  async swap(
    caller: Caller,
    operation: string,
    from: string,
    swaps: readonly Contract.Swap[],
  ): Promise<(number | undefined)[]> {
    const args = start("swap", caller).add(operation, from);
    args.list(swaps, ({ objects, join }) => {
      args.list(objects, ({ key, epoch }) => args.add(key, epoch));
      args.optional(join, ({ spot, shared }) => args.add(spot, shared));
    });
    return (await this.#run<(number | null)[]>("objects", args)).map((epoch) => epoch ?? undefined);
  }

  async destroy(caller: Caller, objects: readonly Contract.Destruction[]): Promise<void> {
    const args = start("destroy", caller);
    args.list(objects, ({ key, epoch, legacy, letters = [] }) => {
      args.add(key, epoch).optional(legacy, (bytes) => args.add(bytes));
      args.list(letters, ({ id, bytes }) => args.add(id, bytes));
    });
    await this.#run("objects", args);
  }

  async discard(caller: Caller, { key, epoch }: Owned): Promise<boolean> {
    const [discarded] = await this.#run<[Bit]>("objects", start("discard", caller).add(key, epoch));
    return discarded === 1;
  }

  async release(caller: Caller, key: string): Promise<void> {
    await this.#run("objects", start("release", caller).add(key));
  }

  async setAside(caller: Caller): Promise<string[]> {
    return (await this.#run<Buffer[]>("lookups", start("setAside", caller))).map(String);
  }

  async members(caller: Caller, spots: readonly string[]): Promise<string[][]> {
    const rows = await this.#run<Buffer[][]>("lookups", start("members", caller).texts(spots));
    return rows.map((members) => members.map(String));
  }

  async list(caller: Caller, type: string, after: string, limit: number): Promise<Location[]> {
    // A type is ASCII, so `<` agrees with byte order here, and "0" is the character after "/".
    const from = type !== "" && after < `${type}/` ? `[${type}/` : `(${after}`;
    const args = start("list", caller).add(from, type === "" ? "+" : `(${type}0`, limit);
    return (await this.#run<LocationReply[]>("lookups", args)).map(toLocation);
  }

  async wakeful(caller: Caller, limit: number): Promise<string[]> {
    return (await this.#run<Buffer[]>("lookups", start("wakeful", caller).add(limit, randomInt(2 ** 31)))).map(String);
  }

  async save(caller: Caller, groups: readonly (readonly Contract.Snapshot[])[]): Promise<Contract.SaveOutcome[]> {
    // Both ends pay for each argument, so all but the snapshots' bytes go into one.
    const [sizes, keys, epochs, flags]: [number[], string[], number[], number[]] = [[], [], [], []];
    for (const group of groups) {
      sizes.push(group.length);
      for (const { key, epoch, wakeful, stable, patch } of group) {
        keys.push(key.toWellFormed());
        epochs.push(epoch);
        flags.push((wakeful ? 1 : 0) + (stable ? 2 : 0) + 4 * (patch?.number ?? 0));
      }
    }
    const args = start("save", caller).add(JSON.stringify([sizes, keys, epochs, flags]));
    for (const group of groups) for (const { bytes, patch } of group) args.add(patch?.bytes ?? bytes);
    const outcomes = groups.map((): Contract.SaveOutcome => "saved");
    for (const [index, outcome] of await this.#runGrowing<[number, number][]>("snapshots", args)) {
      outcomes[index] = saveOutcomes[outcome] as Contract.SaveOutcome;
    }
    return outcomes;
  }

  async park(caller: Caller, units: readonly Contract.Parking[]): Promise<void> {
    const args = start("park", caller);
    args.list(units, ({ objects, backlog, crashed }) => {
      args.list(objects, ({ key, epoch, snapshot }) =>
        args.add(key, epoch).optional(snapshot, ({ bytes, wakeful }) => args.add(bytes, wakeful)),
      );
      args.optional(backlog, (bytes) => args.add(bytes)).add(crashed);
    });
    await this.#run("snapshots", args);
  }

  async exportUnits(caller: Caller, keys: readonly string[]): ReturnType<Contract.Store["exportUnits"]> {
    const args = start("exportUnits", caller).texts(keys);
    const [answered, units] = await this.#run<[number, StoredUnitReply[]]>("lookups", args);
    return { units: units.map(toStoredUnit), answered };
  }

  async importUnits(caller: Caller, operation: string, order: Contract.ImportOrder): Promise<Contract.Alteration[]> {
    const args = start("importUnits", caller).add(operation, order.overwrites);
    args.list(order.vacated, ({ key, epoch }) => args.add(key, epoch));
    args.list(order.units, ({ objects, spot, backlog }) => {
      args.list(objects, ({ key, generation, snapshot }) =>
        args.add(key, generation).optional(snapshot, (bytes) => args.add(bytes)),
      );
      args.add(spot).optional(backlog, (bytes) => args.add(bytes));
    });
    return (await this.#runGrowing<AlterationReply[]>("snapshots", args)).map(toAlteration);
  }

  async rouse(caller: Caller, keys: readonly string[]): Promise<void> {
    await this.#run("objects", start("rouse", caller).texts(keys));
  }

  async purge(
    caller: Caller,
    objects: readonly Contract.Generation[],
    vacated: readonly Owned[],
  ): Promise<Contract.Alteration[]> {
    const args = start("purge", caller);
    args.list(vacated, ({ key, epoch }) => args.add(key, epoch));
    args.list(objects, ({ key, generation }) => args.add(key, generation));
    return (await this.#run<AlterationReply[]>("objects", args)).map(toAlteration);
  }

  async purgeRemains(caller: Caller, limit: number): Promise<boolean> {
    const [isDone] = await this.#run<[Bit]>("objects", start("purgeRemains", caller).add(limit));
    return isDone === 1;
  }

  /** A full server refuses `growing` before it starts. `essential` then does the part of the call that needs no room. */
  async #runGrowing<Reply extends unknown[]>(traffic: Traffic, args: Arguments): Promise<Reply> {
    try {
      return await this.#run<Reply>(traffic, args, scripts.growing);
    } catch (caught) {
      if (!isOutOfMemory(caught)) throw caught;
      return this.#run<Reply>(traffic, args);
    }
  }

  async #run<Reply extends unknown[]>(
    traffic: Traffic,
    args: Arguments,
    script: Script = scripts.essential,
  ): Promise<Reply> {
    // A call that is run again gets the id twice, and the script reads only the last.
    const reply = await this.#primary.run(traffic, script, args.add(this.#namespaceId));
    if (Buffer.isBuffer(reply)) throw new StoreRefusal(reply.toString() as Contract.RefusalReason);
    return reply as Reply;
  }
}
