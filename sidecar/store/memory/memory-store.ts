import type { Clock, Random } from "../../../common/clock.ts";
import { limits } from "../../../common/limits.ts";
import { epochJump } from "../eras.ts";
import { applyPatches } from "../patch.ts";
import { StoreRefusal, importMark, retentionMs } from "../store.ts";
import type * as Contract from "../store.ts";
import type { Caller, Location, Owned } from "../store.ts";
import { Backups } from "./backups.ts";
import { Hosts } from "./hosts.ts";
import { Letters } from "./letters.ts";
import {
  Objects,
  compareKeys,
  firstMessageOf,
  give,
  keepPatch,
  keepSnapshot,
  storedBytesOf,
  takesPatch,
} from "./objects.ts";
import type { ObjectRecord } from "./objects.ts";
import { refusalOf, strike } from "./strikes.ts";

/** A `MemoryStore`'s data at one moment. A store can be restarted from one copy any number of times. */
export interface MemoryCopy {
  readonly hosts: Hosts;
  readonly objects: Objects;
  readonly letters: Letters;
}

/** The store of a fleet that lives in one process. Each call takes effect before it returns its promise. */
export class MemoryStore implements Contract.Store {
  /** While this is set, the store acts as one that is out of room. */
  isFull = false;
  readonly #clock: Pick<Clock, "now">;
  readonly #random: Random;
  readonly #listeners = new Set<() => void>();
  /** Hosts that have registered and not reported their end. Like a connection, this outlasts a wipe. */
  readonly #connected = new Set<string>();
  #hosts = new Hosts();
  #objects = new Objects();
  #letters = new Letters();
  // These two outlast a restart, as a server's clock does.
  #epoch = 0;
  #restarts = 0;

  constructor(clock: Pick<Clock, "now">, random: Random) {
    this.#clock = clock;
    this.#random = random;
  }

  copy(): MemoryCopy {
    return { hosts: this.#hosts.copy(), objects: this.#objects.copy(), letters: this.#letters.copy() };
  }

  /** Rolls back to `from`, or without it wipes the store, and runs the reconnect listeners. The next call begins an era. */
  restart(from?: MemoryCopy): void {
    const { version } = this.#hosts;
    this.#hosts = from?.hosts.copy() ?? new Hosts();
    this.#hosts.version = version + 1;
    this.#objects = from?.objects.copy() ?? new Objects();
    this.#letters = from?.letters.copy() ?? new Letters();
    this.#restarts++;
    for (const listener of this.#listeners) listener();
  }

  /** What `lookup` would say, with no caller and no effect. */
  locate(key: string): Location | undefined {
    const record = this.#objects.get(key);
    return record && this.#location(record);
  }

  onReconnect(listener: () => void): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  /** Does nothing, since other hosts may share the store. */
  async close(): Promise<void> {}

  async register(registration: Contract.Registration): Promise<{ era: string }> {
    const { returning } = registration;
    if (this.#hosts.register(registration, this.#enter()) && returning !== undefined) {
      this.#epoch = Math.max(this.#epoch, returning.highestEpoch + epochJump);
      this.#letters.dropAll(registration.incarnation);
    }
    this.#connected.add(registration.incarnation);
    return { era: this.#hosts.era };
  }

  async assert(caller: Caller, units: readonly Contract.AssertedUnit[], last: boolean): Promise<string[]> {
    this.#admit(caller);
    const lost: string[] = [];
    for (const { objects } of units) {
      const root = objects[0]?.key;
      if (root !== undefined && !this.#assertUnit(caller.incarnation, root, objects)) lost.push(root);
    }
    if (last) this.#hosts.asserted(caller.incarnation);
    return lost;
  }

  async renew(caller: Caller, renewal: Contract.Renewal): Promise<Contract.Renewed> {
    const now = this.#enter();
    this.#hosts.renew(this.#hosts.admit(caller), renewal);
    return {
      version: this.#hosts.version,
      settled: this.#hosts.settled(now),
      beats: renewal.watch.map((incarnation) => this.#hosts.registered.get(incarnation)?.beat),
      wakeful: this.#wakefulRoots(now).length,
      lettersLeftBy: this.#letters.writers.filter((writer) => !this.#hosts.registered.has(writer)),
    };
  }

  async hosts(caller: Caller, since: number): Promise<Contract.HostTable> {
    const now = this.#admit(caller);
    return this.#hosts.table(since, now);
  }

  async reports(caller: Caller): Promise<Map<string, Uint8Array>> {
    this.#admit(caller);
    return this.#hosts.reports();
  }

  async writeVerdicts(caller: Caller, version: number, bytes: Uint8Array): Promise<boolean> {
    this.#admit(caller);
    return this.#hosts.writeVerdicts(version, bytes);
  }

  async end({ incarnation, unless, farewells, blame }: Contract.Ending): Promise<boolean> {
    if (unless === undefined) this.#connected.delete(incarnation);
    const now = unless === undefined ? this.#enter() : this.#admitSettled(unless.caller);
    const host = this.#hosts.registered.get(incarnation);
    if (host !== undefined && unless !== undefined && host.beat !== unless.beat) return false;
    const blamed = host && blame && this.#objects.get(blame.key);
    if (blame !== undefined && blamed?.owner === incarnation) strike(blamed, blame, now);
    this.#hosts.end(incarnation, now, farewells);
    return true;
  }

  async lookup(caller: Caller, keys: readonly string[]): Promise<Contract.Lookup> {
    const now = this.#admit(caller);
    return { settled: this.#hosts.settled(now), locations: keys.map((key) => this.locate(key)) };
  }

  async claim(caller: Caller, operation: string, claims: readonly Contract.Claim[]): Promise<Contract.Claimed[]> {
    const now = this.#admitSettled(caller);
    const answers: Contract.Claimed[] = [];
    let bytes = 0;
    for (const claim of claims) {
      const answer = this.#claim(caller.incarnation, `claim ${operation}`, claim, now);
      answers.push(answer);
      if (answer.kind === "claimed" && (bytes += bytesOf(answer)) >= limits.claimBytes) break;
    }
    return answers;
  }

  async swap(
    caller: Caller,
    operation: string,
    from: string,
    swaps: readonly Contract.Swap[],
  ): Promise<(number | undefined)[]> {
    this.#admitSettled(caller);
    return swaps.map((swap) => this.#swap(caller.incarnation, `swap ${operation}`, from, swap));
  }

  async destroy(caller: Caller, objects: readonly Contract.Destruction[]): Promise<void> {
    const now = this.#admitSettled(caller);
    this.#objects.expireLegacies(now);
    for (const object of objects) {
      const record = this.#objects.held(caller.incarnation, object);
      if (record === undefined) continue;
      this.#objects.remove(record);
      this.#letters.write(caller.incarnation, object.letters ?? [], []);
      if (object.legacy !== undefined) this.#objects.keepLegacy(object.key, object.legacy, now + retentionMs);
    }
  }

  async discard(caller: Caller, { key, epoch }: Owned): Promise<boolean> {
    this.#admitSettled(caller);
    const record = this.#objects.get(key);
    if (record?.epoch !== epoch || this.#liveOwner(record) !== "") return false;
    this.#objects.remove(record);
    return true;
  }

  async release(caller: Caller, key: string): Promise<void> {
    this.#admit(caller);
    const record = this.#objects.get(key);
    if (record?.setAsideFor !== undefined)
      [record.setAsideFor, record.sentence, record.strikes] = [undefined, undefined, 0];
  }

  async setAside(caller: Caller): Promise<string[]> {
    const now = this.#admit(caller);
    const isAside = (record: ObjectRecord): boolean => refusalOf(record, record.setAsideFor ?? "", now) !== undefined;
    return [...this.#objects.all()].filter(isAside).map(({ key }) => key);
  }

  async members(caller: Caller, spots: readonly string[]): Promise<string[][]> {
    this.#admit(caller);
    return spots.map((spot) => this.#objects.membersOf(spot).map(({ key }) => key));
  }

  async list(caller: Caller, type: string, after: string, limit: number): Promise<Location[]> {
    this.#admit(caller);
    return [...this.#objects.all()]
      .filter(({ key }) => (type === "" || key.startsWith(`${type}/`)) && compareKeys(key, after) > 0)
      .sort((a, b) => compareKeys(a.key, b.key))
      .slice(0, limit)
      .map((record) => this.#location(record));
  }

  async wakeful(caller: Caller, limit: number): Promise<string[]> {
    return this.#wakefulRoots(this.#admit(caller))
      .map((key) => ({ key, rank: this.#random() }))
      .sort((a, b) => a.rank - b.rank)
      .slice(0, limit)
      .map(({ key }) => key);
  }

  async save(caller: Caller, groups: readonly (readonly Contract.Snapshot[])[]): Promise<Contract.SaveOutcome[]> {
    const now = this.#admit(caller);
    return groups.map((group) => {
      const held = this.#held(caller.incarnation, group);
      if (held.length < group.length) return "fenced";
      if (held.some(([record, { patch }]) => patch && (this.isFull || !takesPatch(record, patch)))) return "unpatched";
      if (this.isFull && growthOf(held) > 0) return "full";
      for (const [record, snapshot] of held) {
        if (snapshot.patch === undefined) keepSnapshot(record, snapshot, now);
        else keepPatch(record, snapshot.patch, snapshot.wakeful, now);
        record.first = record.backlog = undefined;
        if (snapshot.stable) [record.crashes, record.strikes, record.sentence] = [0, 0, undefined];
      }
      return "saved";
    });
  }

  async park(caller: Caller, units: readonly Contract.Parking[]): Promise<void> {
    const now = this.#admitSettled(caller);
    for (const { objects, backlog, crashed } of units) {
      const held = this.#held(caller.incarnation, objects);
      if (held.length === 0) continue;
      // Part of a unit is not worth saving, but the caller is letting go of it: it comes back as after a crash.
      const whole = held.length === objects.length;
      const epoch = ++this.#epoch;
      for (const [index, [record, { snapshot }]] of held.entries()) {
        give(record, "", epoch);
        record.cause = whole && !crashed ? "parked" : "crashed";
        record.backlog = whole && index === 0 ? backlog && new Uint8Array(backlog) : undefined;
        if (whole && snapshot !== undefined) keepSnapshot(record, snapshot, now);
        if (whole && (snapshot !== undefined || !crashed)) record.first = undefined;
      }
    }
  }

  async farewell(caller: Caller, from: string): Promise<Uint8Array | undefined> {
    const farewells = this.#hosts.ended(from, this.#admit(caller))?.farewells;
    return farewells && (farewells.get(caller.incarnation) ?? new Uint8Array());
  }

  async writeLetters(
    caller: Caller,
    writer: string,
    kept: readonly Contract.Letter[],
    dropped: readonly string[],
  ): Promise<void> {
    this.#admit(caller);
    this.#letters.write(writer, kept, dropped);
  }

  async letters(caller: Caller, writer: string, after: string, limit: number): Promise<Contract.Letter[]> {
    this.#admit(caller);
    return this.#letters.page(writer, after, limit);
  }

  async exportUnits(caller: Caller, keys: readonly string[]): ReturnType<Contract.Store["exportUnits"]> {
    return this.#backups(caller).exportUnits(keys);
  }

  async importUnits(caller: Caller, operation: string, order: Contract.ImportOrder): Promise<Contract.Alteration[]> {
    return this.#backups(caller).importUnits(operation, order);
  }

  async rouse(caller: Caller, keys: readonly string[]): Promise<void> {
    this.#backups(caller).rouse(keys);
  }

  async purge(
    caller: Caller,
    objects: readonly Contract.Generation[],
    vacated: readonly Owned[],
  ): Promise<Contract.Alteration[]> {
    return this.#backups(caller).purge(objects, vacated);
  }

  async purgeRemains(caller: Caller, limit: number): Promise<boolean> {
    this.#admitSettled(caller);
    return [this.#objects.dropLegacies(limit), this.#letters.dropSome(limit)].every(Boolean);
  }

  #backups(caller: Caller): Backups {
    return new Backups({
      now: this.#admitSettled(caller),
      objects: this.#objects,
      isFull: this.isFull,
      liveOwner: (record) => this.#liveOwner(record),
      newEpoch: (atLeast) => (this.#epoch = Math.max(this.#epoch + 1, atLeast)),
    });
  }

  /** Every call starts here. Returns the time. */
  #enter(): number {
    const now = this.#clock.now();
    if (this.#hosts.era === "")
      this.#hosts.beginEra(`era-${this.#restarts + 1}`, now, this.#restarts > 0, this.#connected.size > 0);
    return now;
  }

  #admit(caller: Caller): number {
    const now = this.#enter();
    this.#hosts.admit(caller);
    return now;
  }

  #admitSettled(caller: Caller): number {
    const now = this.#admit(caller);
    if (!this.#hosts.settled(now)) throw new StoreRefusal("unsettled");
    return now;
  }

  #liveOwner({ owner }: ObjectRecord): string {
    return this.#hosts.registered.has(owner) ? owner : "";
  }

  #location(record: ObjectRecord): Location {
    const { key, generation, epoch, spot, shared, firstId, setAsideFor } = record;
    return { key, owner: this.#liveOwner(record), generation, epoch, spot, shared, firstId, setAsideFor };
  }

  /** Those of `objects` that `owner` has at their epochs, each with its record. */
  #held<Item extends Owned>(owner: string, objects: readonly Item[]): [ObjectRecord, Item][] {
    const held: [ObjectRecord, Item][] = [];
    for (const object of objects) {
      const record = this.#objects.held(owner, object);
      if (record !== undefined) held.push([record, object]);
    }
    return held;
  }

  #assertUnit(host: string, root: string, objects: Contract.AssertedUnit["objects"]): boolean {
    for (const { key, epoch } of objects) {
      const record = this.#objects.get(key);
      if (record === undefined) continue;
      if (record.epoch > epoch || (record.epoch === epoch && record.owner !== host)) return false;
    }
    for (const { key, epoch, generation, spot } of objects) {
      const old = this.#objects.get(key);
      if (old?.epoch === epoch) continue;
      const record = old?.generation === generation ? old : this.#objects.create(key, generation);
      give(record, host, epoch);
      record.first = record.backlog = undefined;
      this.#objects.seat(record, key === root ? spot : root, key !== root);
      this.#epoch = Math.max(this.#epoch, epoch);
    }
    const named = new Set(objects.map(({ key }) => key));
    for (const member of this.#objects.membersOf(root)) {
      if (member.shared && !named.has(member.key)) this.#objects.seat(member, "", false);
    }
    return true;
  }

  #claim(host: string, operation: string, claim: Contract.Claim, now: number): Contract.Claimed {
    const found = this.#objects.get(claim.key);
    if (found === undefined && !claim.create) return { kind: "absent" };
    if (found === undefined && this.isFull) return { kind: "full" };
    const root = found ?? this.#objects.create(claim.key, this.#epoch + 1, claim.first, now + retentionMs);
    const owner = this.#liveOwner(root);
    if (owner !== "" && owner !== host) return { kind: "taken", owner };
    if (root.shared) return { kind: "member", root: root.spot };
    const refusal = refusalOf(root, claim.appVersion, now);
    if (refusal !== undefined) return refusal;

    const members = this.#objects.membersOf(root.key);
    const unit = [root, ...members.filter((member) => member.shared && [host, ""].includes(this.#liveOwner(member)))];
    if (owner !== host || root.operation !== operation) {
      if ((root.setAsideFor ?? claim.appVersion) !== claim.appVersion) root.strikes = 0;
      if (root.owner !== "") {
        root.cause = "crashed";
        root.backlog = undefined;
        if (owner === "") root.crashes++;
      }
      const epoch = ++this.#epoch;
      for (const record of unit) give(record, host, epoch, operation);
    }
    return {
      kind: "claimed",
      cause: root.cause,
      epoch: root.epoch,
      objects: unit.map(({ key, generation, spot, snapshot, firstId }) => ({
        key,
        generation,
        spot,
        snapshot: snapshot && { bytes: applyPatches(snapshot.base, snapshot.patches), ageMs: now - snapshot.savedAt },
        legacy: snapshot ? undefined : this.#objects.legacyOf(key),
        imported: firstId.startsWith(importMark),
      })),
      members: members.map(({ key }) => key),
      backlog: root.backlog,
      first: firstMessageOf(root, now),
      crashes: root.crashes,
    };
  }

  #swap(host: string, operation: string, from: string, { objects, join }: Contract.Swap): number | undefined {
    const root = objects[0] && this.#objects.get(objects[0].key);
    if (root === undefined) return undefined;
    const repeat = root.owner === host && root.operation === operation;
    const mayJoin = join === undefined || join.spot === "" || this.#objects.get(join.spot)?.owner === host;
    const held = this.#held(from, objects);
    if (!repeat && (from === "" || held.length < objects.length || !mayJoin)) return undefined;
    // On a repeat too, since an assertion in between may have sent the joiner back to the Entry Spot.
    if (join !== undefined && mayJoin) this.#objects.seat(root, join.spot, join.shared);
    if (repeat) return root.epoch;
    const epoch = ++this.#epoch;
    for (const [record] of held) {
      give(record, host, epoch, operation);
      record.backlog = undefined;
    }
    return epoch;
  }

  #wakefulRoots(now: number): string[] {
    const roots = new Set<string>();
    for (const record of this.#objects.all()) {
      const root = record.shared ? this.#objects.get(record.spot) : record;
      if (root === undefined || root.shared || this.#liveOwner(root) !== "") continue;
      const waiting = (root.owner === "" && root.backlog !== undefined) || firstMessageOf(root, now) !== undefined;
      if (waiting || record.snapshot?.wakeful === true) roots.add(root.key);
    }
    return [...roots];
  }
}

function growthOf(held: readonly [ObjectRecord, Contract.Snapshot][]): number {
  return held.reduce((sum, [record, { bytes }]) => sum + bytes.length - storedBytesOf(record), 0);
}

function bytesOf({ objects, backlog, first }: Contract.ClaimedUnit): number {
  const parts = [backlog, first?.bytes, ...objects.map(({ snapshot }) => snapshot?.bytes)];
  return parts.reduce((sum, part) => sum + (part?.length ?? 0), 0);
}
