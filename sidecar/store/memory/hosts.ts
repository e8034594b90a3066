import { anyReturningHost, epochJump, eraGraceMs } from "../eras.ts";
import { StoreRefusal, retentionMs } from "../store.ts";
import type { Caller, Ending, HostTable, Registration, Renewal } from "../store.ts";

interface HostRecord {
  /** The last era in which the host registered. */
  era: string;
  barrier: number;
  beat: number;
  load: number;
  info: Uint8Array;
  infoVersion: number;
  report?: Uint8Array;
}

interface Ended {
  readonly until: number;
  readonly farewells: Ending["farewells"];
}

/** Registered and ended hosts, and the era that waits for them. */
export class Hosts {
  readonly registered = new Map<string, HostRecord>();
  version = 0;
  verdicts: HostTable["verdicts"] = { version: 0 };
  /** Oldest first. */
  readonly #ended = new Map<string, Ended>();
  #era = { id: "", beganAt: 0, graceMs: 0, awaited: new Set<string>() };
  #leaseMs = Infinity;

  /** Copies all but the era, which no restart survives. */
  copy(): Hosts {
    const copy = new Hosts();
    for (const [incarnation, host] of this.registered) copy.registered.set(incarnation, { ...host });
    for (const [incarnation, ended] of this.#ended) copy.#ended.set(incarnation, ended);
    copy.version = this.version;
    copy.verdicts = this.verdicts;
    copy.#leaseMs = this.#leaseMs;
    return copy;
  }

  /** Empty until `beginEra`. */
  get era(): string {
    return this.#era.id;
  }

  beginEra(id: string, now: number, follows: boolean, isAnyConnected: boolean): void {
    this.#era = { id, beganAt: now, graceMs: follows ? eraGraceMs : 0, awaited: new Set(this.registered.keys()) };
    if (isAnyConnected) this.#era.awaited.add(anyReturningHost);
  }

  settled(now: number): boolean {
    const { beganAt, graceMs, awaited } = this.#era;
    return now - beganAt >= this.#leaseMs || (awaited.size === 0 && now - beganAt >= graceMs);
  }

  admit(caller: Caller): HostRecord {
    if (caller.era !== this.#era.id) throw new StoreRefusal("stale-era");
    const host = this.registered.get(caller.incarnation);
    if (host === undefined) throw new StoreRefusal("dead");
    if (caller.barrier < host.barrier) throw new StoreRefusal("superseded");
    host.barrier = caller.barrier;
    return host;
  }

  /** Returns false for a repeat. */
  register({ incarnation, info, leaseMs, returning }: Registration, now: number): boolean {
    const { id: era, beganAt, awaited } = this.#era;
    const held = this.registered.get(incarnation);
    if (held?.era === era) return false;
    const tooLate = returning !== undefined && held === undefined && now - beganAt >= leaseMs;
    if (tooLate || this.ended(incarnation, now) !== undefined) throw new StoreRefusal("dead");

    this.#leaseMs = leaseMs;
    // A version is never reused, so it also keeps this era's beats apart from those that a rollback lost.
    const beat = ++this.version * epochJump;
    const kept = { barrier: held?.barrier ?? 0, load: held?.load ?? 0, report: held?.report };
    this.registered.set(incarnation, { ...kept, era, beat, info: new Uint8Array(info), infoVersion: this.version });
    if (returning === undefined) {
      awaited.delete(incarnation);
      return true;
    }
    awaited.add(incarnation).delete(anyReturningHost);
    for (const other of returning.ended) if (other !== incarnation) this.end(other, now);
    for (const other of returning.known) {
      if (this.registered.get(other)?.era !== era && this.ended(other, now) === undefined) awaited.add(other);
    }
    return true;
  }

  renew(host: HostRecord, { load, info, report }: Renewal): void {
    host.beat++;
    host.load = load;
    if (report !== undefined) host.report = new Uint8Array(report);
    if (info === undefined) return;
    host.info = new Uint8Array(info);
    host.infoVersion = ++this.version;
  }

  table(since: number, now: number): HostTable {
    const hosts = [...this.registered].map(([incarnation, { load, info, infoVersion }]) =>
      infoVersion > since ? { incarnation, load, info } : { incarnation, load },
    );
    const verdicts = this.verdicts.version > since ? this.verdicts : { version: this.verdicts.version };
    return { version: this.version, settled: this.settled(now), hosts, verdicts };
  }

  reports(): Map<string, Uint8Array> {
    return new Map(
      [...this.registered].flatMap(([incarnation, { report }]) => (report ? [[incarnation, report]] : [])),
    );
  }

  writeVerdicts(version: number, bytes: Uint8Array): boolean {
    if (version !== this.verdicts.version) return false;
    this.verdicts = { version: ++this.version, bytes: new Uint8Array(bytes) };
    return true;
  }

  asserted(incarnation: string): void {
    this.#era.awaited.delete(incarnation);
  }

  end(incarnation: string, now: number, farewells?: Ending["farewells"]): void {
    if (this.ended(incarnation, now) !== undefined) return;
    if (this.registered.delete(incarnation)) this.version++;
    this.#era.awaited.delete(incarnation);
    const copies = farewells && new Map([...farewells].map(([to, bytes]) => [to, new Uint8Array(bytes)]));
    this.#ended.set(incarnation, { until: now + retentionMs, farewells: copies });
  }

  ended(incarnation: string, now: number): Ended | undefined {
    for (const [oldest, { until }] of this.#ended) {
      if (now < until) break;
      this.#ended.delete(oldest);
    }
    return this.#ended.get(incarnation);
  }
}
