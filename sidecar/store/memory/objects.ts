import type { Claim, ClaimedUnit, Owned, Patch, Snapshot } from "../store.ts";

export interface ObjectRecord {
  readonly key: string;
  readonly generation: number;
  firstId: string;
  /** Empty while parked. An orphan keeps the name of its last owner. */
  owner: string;
  epoch: number;
  spot: string;
  shared: boolean;
  /** The claim or swap that gave the object to its owner. */
  operation: string | undefined;
  /** While parked, what the next claim will say. Otherwise, what the last one said. */
  cause: ClaimedUnit["cause"];
  crashes: number;
  strikes: number;
  setAsideFor: string | undefined;
  /** It counts only along with `setAsideFor`. It is kept until a stable save, for the versions that the unit has struck. */
  sentence?: { readonly until: number; readonly send: string; readonly versions: readonly string[] };
  snapshot: StoredSnapshot | undefined;
  /** After a claim, the backlog stays only to answer a repeat of that claim. */
  backlog: Uint8Array | undefined;
  first: { readonly bytes: Uint8Array; readonly until: number } | undefined;
}

interface StoredSnapshot {
  readonly base: Uint8Array;
  readonly patches: readonly Uint8Array[];
  readonly wakeful: boolean;
  readonly savedAt: number;
}

/** Object records, and each Spot's members. */
export class Objects {
  readonly #records = new Map<string, ObjectRecord>();
  readonly #members = new Map<string, Set<ObjectRecord>>();
  /** By key, the oldest first. */
  readonly #legacies = new Map<string, { readonly bytes: Uint8Array; readonly until: number }>();

  copy(): Objects {
    const copy = new Objects();
    for (const [key, legacy] of this.#legacies) copy.#legacies.set(key, legacy);
    for (const original of this.all()) {
      const record = { ...original };
      copy.#records.set(record.key, record);
      copy.seat(record, record.spot, record.shared);
    }
    return copy;
  }

  all(): Iterable<ObjectRecord> {
    return this.#records.values();
  }

  get(key: string): ObjectRecord | undefined {
    return this.#records.get(key);
  }

  held(owner: string, { key, epoch }: Owned): ObjectRecord | undefined {
    const record = this.#records.get(key);
    return record?.owner === owner && record.epoch === epoch ? record : undefined;
  }

  /** Replaces any record of that key. The key's members stay. */
  create(key: string, generation: number, first?: Claim["first"], firstUntil: number = 0): ObjectRecord {
    const old = this.#records.get(key);
    if (old !== undefined) this.seat(old, "", false);
    const record: ObjectRecord = {
      key,
      generation,
      firstId: first?.id ?? "",
      owner: "",
      epoch: generation,
      spot: "",
      shared: false,
      operation: undefined,
      cause: "new",
      crashes: 0,
      strikes: 0,
      setAsideFor: undefined,
      snapshot: undefined,
      backlog: undefined,
      first: first && { bytes: new Uint8Array(first.bytes), until: firstUntil },
    };
    this.#records.set(key, record);
    return record;
  }

  remove(record: ObjectRecord): void {
    this.seat(record, "", false);
    for (const member of this.membersOf(record.key)) this.seat(member, "", false);
    this.#records.delete(record.key);
  }

  legacyOf(key: string): Uint8Array | undefined {
    return this.#legacies.get(key)?.bytes;
  }

  keepLegacy(key: string, bytes: Uint8Array, until: number): void {
    this.#legacies.delete(key);
    this.#legacies.set(key, { bytes: new Uint8Array(bytes), until });
  }

  dropLegacy(key: string): void {
    this.#legacies.delete(key);
  }

  /** Returns whether none is left. */
  dropLegacies(limit: number): boolean {
    for (const key of [...this.#legacies.keys()].slice(0, limit)) this.dropLegacy(key);
    return this.#legacies.size === 0;
  }

  expireLegacies(now: number): void {
    for (const [key, { until }] of this.#legacies) {
      if (until > now) return;
      this.#legacies.delete(key);
    }
  }

  seat(record: ObjectRecord, spot: string, shared: boolean): void {
    const left = this.#members.get(record.spot);
    left?.delete(record);
    if (left?.size === 0) this.#members.delete(record.spot);
    record.spot = spot;
    record.shared = shared && spot !== "";
    if (spot !== "") this.#members.set(spot, (this.#members.get(spot) ?? new Set<ObjectRecord>()).add(record));
  }

  membersOf(spot: string): ObjectRecord[] {
    const members = this.#members.get(spot);
    return members === undefined ? [] : [...members].sort((a, b) => compareKeys(a.key, b.key));
  }
}

export function give(record: ObjectRecord, owner: string, epoch: number, operation?: string): void {
  record.owner = owner;
  record.epoch = epoch;
  record.operation = operation;
  record.setAsideFor = undefined;
}

export function takesPatch({ snapshot }: ObjectRecord, { number }: Patch): boolean {
  return snapshot !== undefined && (number === snapshot.patches.length || number === snapshot.patches.length + 1);
}

export function keepSnapshot(
  record: ObjectRecord,
  { bytes, wakeful }: Pick<Snapshot, "bytes" | "wakeful">,
  now: number,
): void {
  record.snapshot = { base: new Uint8Array(bytes), patches: [], wakeful, savedAt: now };
}

/** Only after `takesPatch`. */
export function keepPatch(record: ObjectRecord, { number, bytes }: Patch, wakeful: boolean, now: number): void {
  const { base, patches } = record.snapshot as StoredSnapshot;
  record.snapshot = { base, patches: [...patches.slice(0, number - 1), new Uint8Array(bytes)], wakeful, savedAt: now };
}

export function storedBytesOf({ snapshot }: ObjectRecord): number {
  return snapshot?.patches.reduce((sum, { length }) => sum + length, snapshot.base.length) ?? 0;
}

export function firstMessageOf({ first, firstId }: ObjectRecord, now: number): Claim["first"] {
  return first !== undefined && now < first.until ? { id: firstId, bytes: first.bytes } : undefined;
}

/** The order of UTF-8 bytes, which is that of code points and not that of JavaScript's `<`. */
export function compareKeys(a: string, b: string): number {
  let at = 0;
  while (at < a.length && a.charCodeAt(at) === b.charCodeAt(at)) at++;
  return (a.codePointAt(at) ?? -1) - (b.codePointAt(at) ?? -1);
}
