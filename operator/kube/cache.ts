import type { KubernetesListObject, KubernetesObject } from "@kubernetes/client-node";
import { messageOf } from "../../common/error.ts";
import type { Log } from "../../common/log.ts";
import { backoffMs, pause } from "../waiting.ts";
import { ApiError, type Api, type Query } from "./api.ts";

export interface CacheOptions<Raw, Item> {
  readonly api: Pick<Api, "get" | "watch">;
  readonly log: Log;
  readonly path: string;
  /** It holds what any of these selects. A selector has no "or", so each has a watch of its own. */
  readonly labelSelectors?: readonly string[];
  /** Keeps only what the operator needs, since a cluster may have many of these. */
  readonly reduce: (raw: Raw) => Item;
  /** Names the group in which `inGroup` finds an item. */
  readonly groupOf?: (item: Item) => string;
  readonly onFailure?: () => void;
}

/** One watch, and the items that it has brought. */
interface Source {
  readonly query: Query;
  readonly uids: Set<string>;
}

export type Listener<Item> = (item: Item, previous: Item | undefined, deleted: boolean) => void;

/** A live copy of one kind of object, by UID. It lists again after any error, so no change is missed for good. */
export class Cache<Raw extends KubernetesObject, Item> {
  readonly #options: CacheOptions<Raw, Item>;
  readonly #items = new Map<string, Item>();
  readonly #groups = new Map<string, Map<string, Item>>();
  readonly #listeners = new Set<Listener<Item>>();

  constructor(options: CacheOptions<Raw, Item>) {
    this.#options = options;
  }

  get(uid: string): Item | undefined {
    return this.#items.get(uid);
  }

  all(): Item[] {
    return [...this.#items.values()];
  }

  inGroup(group: string): Item[] {
    return [...(this.#groups.get(group)?.values() ?? [])];
  }

  /** Calls `listener` for every item there is, and then for every change until `signal`. */
  follow(signal: AbortSignal, listener: Listener<Item>): void {
    this.#listeners.add(listener);
    signal.addEventListener("abort", () => this.#listeners.delete(listener));
    for (const item of this.#items.values()) listener(item, undefined, false);
  }

  /** Resolves once the first list is in, and goes on until `signal`. */
  async start(signal: AbortSignal): Promise<void> {
    const queries = this.#options.labelSelectors?.map((labelSelector) => ({ labelSelector })) ?? [{}];
    const watch = (query: Query): Promise<void> =>
      new Promise((onListed) => void this.#run({ query, uids: new Set() }, signal, onListed));
    await Promise.all(queries.map(watch));
  }

  async #run(source: Source, signal: AbortSignal, onListed: () => void): Promise<void> {
    const { log, path, onFailure } = this.#options;
    let failures = 0;
    while (!signal.aborted) {
      try {
        let version = await this.#list(source);
        onListed();
        while (!signal.aborted) {
          version = await this.#watch(source, version, signal);
          failures = 0;
          await pause(20, signal); // A server that hangs up at once is not asked in a tight loop.
        }
      } catch (error) {
        if (signal.aborted) return;
        const expired = error instanceof ApiError && error.status === 410;
        if (!expired) {
          log.warn({ path, error: messageOf(error) }, "a watch failed and will start again");
          onFailure?.();
        }
        await pause(backoffMs(failures++), signal);
      }
    }
  }

  async #list(source: Source): Promise<string> {
    const { api, path } = this.#options;
    const missing = new Set(source.uids);
    let metadata: { continue?: string; resourceVersion?: string } = {};
    do {
      const query = { ...source.query, limit: "500", continue: metadata.continue ?? "" };
      const page = await api.get<KubernetesListObject<Raw>>(path, query);
      for (const raw of page.items) missing.delete(this.#apply(source, raw, false));
      metadata = page.metadata ?? {};
    } while (metadata.continue);
    for (const uid of missing) {
      source.uids.delete(uid);
      const item = this.#items.get(uid);
      if (item !== undefined) this.#store(uid, item, true);
    }
    return metadata.resourceVersion ?? "";
  }

  async #watch(source: Source, from: string, signal: AbortSignal): Promise<string> {
    const { api, path } = this.#options;
    let version = from;
    let failure: unknown;
    const query = { ...source.query, resourceVersion: from, allowWatchBookmarks: "true" };
    await api.watch(path, query, signal, (type, object) => {
      try {
        if (type === "ERROR") {
          const { code, message } = object as { code: number; message: string };
          throw new ApiError(code, message);
        }
        if (type !== "BOOKMARK") this.#apply(source, object as Raw, type === "DELETED");
        version = (object as Raw).metadata?.resourceVersion ?? version;
      } catch (error) {
        failure ??= error; // The client would swallow it.
      }
    });
    if (failure !== undefined) throw failure;
    return version;
  }

  #apply({ uids }: Source, raw: Raw, deleted: boolean): string {
    const uid = raw.metadata?.uid ?? "";
    if (deleted) uids.delete(uid);
    else uids.add(uid);
    this.#store(uid, this.#options.reduce(raw), deleted);
    return uid;
  }

  #store(uid: string, item: Item, deleted: boolean): void {
    const { groupOf } = this.#options;
    const previous = this.#items.get(uid);
    if (deleted) this.#items.delete(uid);
    else this.#items.set(uid, item);
    if (groupOf && previous !== undefined) {
      const group = this.#groups.get(groupOf(previous));
      group?.delete(uid);
      if (group?.size === 0) this.#groups.delete(groupOf(previous));
    }
    if (groupOf && !deleted) {
      this.#groups.set(groupOf(item), (this.#groups.get(groupOf(item)) ?? new Map<string, Item>()).set(uid, item));
    }
    for (const listener of this.#listeners) listener(item, previous, deleted);
  }
}
