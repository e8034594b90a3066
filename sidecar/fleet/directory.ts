import { isOpen } from "../../common/standing.ts";
import { HostReportFormat } from "../../proto/gen/handover/fleet/v1/fleet_format.ts";
import type { HostReport } from "../../proto/gen/handover/fleet/v1/fleet_pb.ts";
import { HostInfoFormat } from "../../proto/gen/handover/model/v1/model_format.ts";
import { type HostInfo, HostState, Standing, type TypeInfo } from "../../proto/gen/handover/model/v1/model_pb.ts";
import { VerdictBook } from "../releases/verdict-book.ts";
import type { Scheduler } from "../scheduler.ts";
import type { Timings } from "../settings.ts";
import type { HostTable } from "../store/store.ts";
import type { StoreSession } from "./store-session.ts";

export interface HostView {
  readonly info: HostInfo;
  readonly types: ReadonlyMap<string, TypeInfo>;
  /** As of its latest renewal. */
  reportedLoad: number;
  /** The reported load, plus what this host has sent its way since. */
  load: number;
  /** When `load` was last set to the reported one. */
  reportedAtMs: number;
}

const endedHostsRemembered = 10_000;

interface DirectoryNeeds {
  readonly incarnationId: string;
  readonly timings: Timings;
  readonly scheduler: Scheduler;
  readonly session: StoreSession;
  onFleetChanged(): void;
  /** `view` is undefined for a host that this one never saw in the table. */
  onHostEnded(incarnation: string, view: HostView | undefined): void;
}

/** This host's copy of the host table. */
export class HostDirectory {
  readonly hosts = new Map<string, HostView>();
  /** Every incarnation in the store, oldest first. */
  registered: readonly string[] = [];
  settled = false;
  /** Some host's app does not confirm answers, as during an upgrade from 0.1.0. */
  hasOlderApps = false;
  /** Every type that some host has offered. A type can be without a host for a while, as in a `Recreate` rollout. */
  readonly knownTypes = new Map<string, TypeInfo>();
  /** The serving hosts whose release is on trial. */
  onTrial: readonly HostView[] = [];
  readonly book: VerdictBook;
  private readonly ended = new Set<string>();
  private version = 0;
  private era = "";
  private readAtMs = -Infinity;
  private reading: Promise<void> | undefined;
  private nextReading: Promise<void> | undefined;
  private readonly needs: DirectoryNeeds;

  constructor(needs: DirectoryNeeds) {
    this.needs = needs;
    this.book = new VerdictBook({ session: needs.session, refresh: () => this.refresh() });
  }

  hasEnded(incarnation: string): boolean {
    return this.ended.has(incarnation);
  }

  hasServingPeer(): boolean {
    return [...this.hosts.values()].some(
      ({ info, types }) => info.incarnation !== this.needs.incarnationId && isOpen(info) && types.size > 0,
    );
  }

  isOffered(type: string): boolean {
    return [...this.hosts.values()].some(({ types }) => types.has(type));
  }

  /** A release has left the type out. Hosts of an earlier release may still serve it. */
  isRemoved(type: string): boolean {
    return this.book.verdicts.removedTypes.includes(type);
  }

  /** By incarnation, as the store has them now. */
  async reports(): Promise<Map<string, HostReport>> {
    const encoded = await this.needs.session.run((store, caller) => store.reports(caller));
    return new Map(Array.from(encoded, ([incarnation, bytes]) => [incarnation, HostReportFormat.decode(bytes)]));
  }

  recentlyEnded(count: number): string[] {
    return [...this.ended].slice(-count);
  }

  /** Takes in what a renewal said about the table. */
  notice(version: number, settled: boolean): void {
    if (version !== this.version || settled !== this.settled || this.era !== this.needs.session.era)
      void this.refresh();
  }

  /** Resolves after a read that began no earlier than this call. */
  refresh(): Promise<void> {
    if (this.reading === undefined) return (this.reading = this.read());
    return (this.nextReading ??= this.reading.then(() => {
      this.nextReading = undefined;
      return (this.reading ??= this.read());
    }));
  }

  /** A read costs more in a larger fleet, so there an older copy counts as fresh. */
  async refreshIfStale(): Promise<void> {
    const freshMs = Math.max(50, 10 * this.hosts.size);
    if (this.needs.scheduler.now() - this.readAtMs >= freshMs) await (this.reading ?? this.refresh());
  }

  /** Waits until a host that is known to have been registered is found, or is found to have ended. */
  async find(incarnation: string): Promise<HostView | undefined> {
    while (!this.hosts.has(incarnation) && !this.ended.has(incarnation)) {
      await this.refresh();
      if (this.hosts.has(incarnation)) break;
      if (this.settled) this.markEnded(incarnation);
      else await this.needs.scheduler.sleep(100);
    }
    return this.hosts.get(incarnation);
  }

  markEnded(incarnation: string): void {
    if (this.ended.has(incarnation) || incarnation === this.needs.incarnationId) return;
    this.ended.add(incarnation);
    if (this.ended.size > endedHostsRemembered) this.ended.delete(this.ended.values().next().value ?? "");
    const view = this.hosts.get(incarnation);
    this.hosts.delete(incarnation);
    this.needs.onHostEnded(incarnation, view);
  }

  private async read(): Promise<void> {
    const { session, scheduler } = this.needs;
    const table = await session.run((store, caller) => store.hosts(caller, caller.era === this.era ? this.version : 0));
    this.era = session.era;
    this.readAtMs = scheduler.now();
    this.reading = undefined;
    this.apply(table);
  }

  private apply({ version, settled, hosts, verdicts }: HostTable): void {
    const changed = version !== this.version || settled !== this.settled;
    this.version = version;
    this.settled = settled;
    this.registered = hosts.map(({ incarnation }) => incarnation);
    // Objects placed on a host may have ended before that host reported them, and must not count in its load for good.
    const outdatedMs = this.readAtMs - 2 * this.needs.timings.renewMs;
    for (const { incarnation, load, info } of hosts) {
      if (this.ended.has(incarnation)) continue;
      const view = this.hosts.get(incarnation);
      if (info !== undefined) this.hosts.set(incarnation, this.viewOf(info, load));
      else if (view !== undefined && (view.reportedLoad !== load || view.reportedAtMs < outdatedMs)) {
        view.load = view.reportedLoad = load;
        view.reportedAtMs = this.readAtMs;
      }
    }
    // Until a new era has settled, a live host may be missing only because it has not come back yet.
    if (settled) {
      const present = new Set(this.registered);
      for (const incarnation of this.hosts.keys()) if (!present.has(incarnation)) this.markEnded(incarnation);
    }
    this.hasOlderApps = [...this.hosts.values()].some(({ info, types }) => types.size > 0 && !info.confirmsAnswers);
    this.onTrial = [...this.hosts.values()].filter(
      ({ info }) => info.standing === Standing.ON_TRIAL && info.state === HostState.SERVING,
    );
    this.book.onRead(verdicts);
    if (changed) this.needs.onFleetChanged();
  }

  private viewOf(encoded: Uint8Array, load: number): HostView {
    const info = HostInfoFormat.decode(encoded);
    const types = new Map(info.offering?.types.map((type) => [type.name, type]));
    for (const [name, type] of types) this.knownTypes.set(name, type);
    return { info, types, reportedLoad: load, load, reportedAtMs: this.readAtMs };
  }
}
