import type { Cancel, Clock } from "../../common/clock.ts";
import { messageOf } from "../../common/error.ts";
import type { Log } from "../../common/log.ts";
import { tolerate, type Api } from "./api.ts";

interface Lease {
  readonly metadata: { readonly resourceVersion: string };
  readonly spec: { readonly holderIdentity?: string };
}

export interface ElectionOptions {
  readonly api: Pick<Api, "get" | "create" | "patch">;
  readonly clock: Clock;
  readonly log: Log;
  readonly namespace: string;
  readonly name: string;
  readonly identity: string;
  /** Called at the start of each term. `signal` ends it. */
  readonly lead: (signal: AbortSignal) => void;
}

export const electionTimings = { leaseMs: 12_000, giveUpMs: 9_000, roundMs: 2_000 } as const;

/** Leader election on a Lease. A candidate times the lease on its own clock, so the nodes' clocks need not agree. */
export class Election {
  readonly #options: ElectionOptions;
  readonly #leases: string;
  #seen = { version: "", atMs: 0 };
  #term: { readonly end: AbortController; cancelExpiry: Cancel } | undefined;
  #resigned = false;

  constructor(options: ElectionOptions) {
    this.#options = options;
    this.#leases = `/apis/coordination.k8s.io/v1/namespaces/${options.namespace}/leases`;
  }

  /** Takes or renews the lease if it can. To be called every `electionTimings.roundMs`. */
  async round(): Promise<void> {
    const { api, clock, name, identity } = this.#options;
    const lease = await api.get<Lease>(`${this.#leases}/${name}`).catch(tolerate(404));
    const startedMs = clock.now();
    const holder = lease?.spec.holderIdentity;
    if (lease && holder && holder !== identity) {
      this.#stepDown();
      const version = lease.metadata.resourceVersion;
      if (version !== this.#seen.version) this.#seen = { version, atMs: startedMs };
      if (startedMs - this.#seen.atMs < electionTimings.leaseMs) return;
    }
    if (this.#resigned) return;
    const spec = {
      holderIdentity: identity,
      leaseDurationSeconds: electionTimings.leaseMs / 1000,
      renewTime: new Date().toISOString().replace("Z", "000Z"), // The field takes exactly six decimals.
    };
    const write = lease
      ? api.patch(`${this.#leases}/${name}`, { metadata: { resourceVersion: lease.metadata.resourceVersion }, spec })
      : api.create(this.#leases, { metadata: { name }, spec });
    if (await write.catch(tolerate(409))) this.#holdUntil(startedMs + electionTimings.giveUpMs);
  }

  /** Frees the lease, so that the other replica need not wait it out. */
  async resign(): Promise<void> {
    const { api, log, name, identity } = this.#options;
    this.#resigned = true;
    this.#stepDown();
    try {
      const { metadata, spec } = await api.get<Lease>(`${this.#leases}/${name}`);
      if (spec.holderIdentity !== identity) return;
      const freed = { metadata: { resourceVersion: metadata.resourceVersion }, spec: { holderIdentity: null } };
      await api.patch(`${this.#leases}/${name}`, freed);
    } catch (error) {
      log.warn({ error: messageOf(error) }, "could not free the lease, so it will run out");
    }
  }

  #holdUntil(untilMs: number): void {
    const { clock, log, lead } = this.#options;
    if (this.#resigned || untilMs <= clock.now()) return;
    const cancelExpiry = clock.after(untilMs - clock.now(), () => this.#stepDown());
    if (this.#term) {
      this.#term.cancelExpiry();
      this.#term.cancelExpiry = cancelExpiry;
      return;
    }
    this.#term = { end: new AbortController(), cancelExpiry };
    log.info({}, "leading");
    lead(this.#term.end.signal);
  }

  #stepDown(): void {
    if (!this.#term) return;
    this.#options.log.info({}, "no longer leading");
    this.#term.cancelExpiry();
    this.#term.end.abort();
    this.#term = undefined;
  }
}
