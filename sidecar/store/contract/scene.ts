import assert from "node:assert/strict";
import { eraGraceMs } from "../eras.ts";
import { makePatch } from "../patch.ts";
import type * as Contract from "../store.ts";
import type { Caller, Owned, Store } from "../store.ts";

/** An empty store, and the faults that the contract speaks of. Each case needs a fresh one. */
export interface StoreUnderTest {
  readonly store: Store;
  /** Moves the store's clock forward. Real time may pass as well. */
  advance(ms: number): Promise<void>;
  /** Returns a function that takes the store back to this moment, as a failover to a stale replica would. */
  backUp(): Promise<() => Promise<void>>;
  wipe(): Promise<void>;
  /** Leaves the store with no room, or gives it room again. */
  setFull(isFull: boolean): Promise<void>;
  /** Breaks the store's connections, and returns once it works again. */
  reconnect(): Promise<void>;
}

export interface ContractCase {
  readonly name: string;
  /** Rejects with an `AssertionError` if the store breaks the contract. It does not close the store. */
  readonly run: (subject: StoreUnderTest) => Promise<void>;
}

export type Cases = Record<string, (scene: ContractScene) => Promise<void>>;

/** So long that the time which a case really takes does not count. */
export const leaseMs = 10 * 60_000;

export const bytes = (text: string): Uint8Array => new TextEncoder().encode(text);
export const text = (data: Uint8Array | undefined): string | undefined => data && new TextDecoder().decode(data);

export function refused(call: Promise<unknown>, reason: Contract.RefusalReason): Promise<void> {
  return assert.rejects(call, { name: "StoreRefusal", reason });
}

export function snapshot(object: Owned, state: string, flags: Partial<Contract.Snapshot> = {}): Contract.Snapshot {
  return { key: object.key, epoch: object.epoch, bytes: bytes(state), wakeful: false, stable: false, ...flags };
}

/** A state that is long enough for a patch to pay, with `middle` in it. */
export const long = (middle: string): string => `${"the start, ".repeat(20)}${middle}${", the end".repeat(20)}`;

/** The snapshot of `long(to)`, with the patch that leads there from `long(from)`. */
export function patched(object: Owned, number: number, from: string, to: string): Contract.Snapshot {
  const patch = makePatch(bytes(long(from)), bytes(long(to))) ?? assert.fail("no patch");
  return snapshot(object, long(to), { patch: { number, bytes: patch } });
}

export function claimOf(key: string, fields: Partial<Contract.Claim> = {}): Contract.Claim {
  return { key, create: true, appVersion: "v1", ...fields };
}

/** An object as its owner would assert it. */
export type Held = Contract.AssertedUnit["objects"][number];

/** A settled store with the hosts a, b and c, and shorthand for the calls that set a case up. */
export class ContractScene {
  readonly subject: StoreUnderTest;
  readonly store: Store;
  readonly a: Caller;
  readonly b: Caller;
  readonly c: Caller;
  #operations = 0;

  static async open(subject: StoreUnderTest): Promise<ContractScene> {
    const { store } = subject;
    const scene = new ContractScene(
      subject,
      await register(store, "a"),
      await register(store, "b"),
      await register(store, "c"),
    );
    await subject.advance(eraGraceMs);
    return scene;
  }

  private constructor(subject: StoreUnderTest, a: Caller, b: Caller, c: Caller) {
    this.subject = subject;
    this.store = subject.store;
    this.a = a;
    this.b = b;
    this.c = c;
  }

  register(incarnation: string): Promise<Caller> {
    return register(this.store, incarnation);
  }

  /** Registers in a new era, and lets the wait for unknown hosts pass. */
  async comeBack(host: Caller, returning: Partial<Contract.Registration["returning"]> = {}): Promise<Caller> {
    const caller = await register(this.store, host.incarnation, {
      highestEpoch: 0,
      known: [],
      ended: [],
      ...returning,
    });
    await this.subject.advance(eraGraceMs);
    return caller;
  }

  /** A new era with all data kept. */
  async restart(): Promise<void> {
    const rollBack = await this.subject.backUp();
    await rollBack();
  }

  async settled(host: Caller): Promise<boolean> {
    const { settled } = await this.store.lookup(host, []);
    assert.equal((await this.renew(host)).settled, settled);
    assert.equal((await this.store.hosts(host, 0)).settled, settled);
    return settled;
  }

  renew(host: Caller, ...watch: string[]): Promise<Contract.Renewed> {
    return this.store.renew(host, { load: 0, watch });
  }

  async beat(watcher: Caller, incarnation: string): Promise<number> {
    return (await this.renew(watcher, incarnation)).beats[0] ?? assert.fail(`${incarnation} is not registered`);
  }

  async hostNames(host: Caller): Promise<string[]> {
    return (await this.store.hosts(host, 0)).hosts.map(({ incarnation }) => incarnation);
  }

  end({ incarnation }: Caller, blamed?: Owned): Promise<boolean> {
    return this.store.end({ incarnation, blame: blamed && { key: blamed.key, appVersion: "v1" } });
  }

  async tryClaim(host: Caller, key: string, fields?: Partial<Contract.Claim>): Promise<Contract.Claimed | undefined> {
    return (await this.store.claim(host, `operation ${++this.#operations}`, [claimOf(key, fields)]))[0];
  }

  async claim(host: Caller, key: string, fields?: Partial<Contract.Claim>): Promise<Contract.ClaimedUnit & Held> {
    const unit = await this.tryClaim(host, key, fields);
    assert(unit?.kind === "claimed" && unit.objects[0] !== undefined, `the claim of ${key} was ${unit?.kind}`);
    return { ...unit, ...unit.objects[0] };
  }

  async swap(host: Caller, from: Caller, objects: Owned[], join?: Contract.Swap["join"]): Promise<number | undefined> {
    return (await this.store.swap(host, `operation ${++this.#operations}`, from.incarnation, [{ objects, join }]))[0];
  }

  /** Creates an object on the Spot's host, as its member. */
  async member(host: Caller, key: string, spot: Owned, shared: boolean): Promise<Held> {
    const created = await this.claim(host, key);
    const epoch = await this.swap(host, host, [created], { spot: spot.key, shared });
    return { key, generation: created.generation, spot: spot.key, epoch: epoch ?? assert.fail("the join lost") };
  }

  park(host: Caller, objects: Contract.Parking["objects"], fields: Partial<Contract.Parking> = {}): Promise<void> {
    const bare = objects.map(({ key, epoch }) => ({ key, epoch }));
    return this.store.park(host, [{ objects: bare, crashed: false, ...fields }]);
  }

  async locate(host: Caller, key: string): Promise<Contract.Location | undefined> {
    return (await this.store.lookup(host, [key])).locations[0];
  }

  /** Asserts the given fields of an object's location. */
  async expectAt(host: Caller, key: string, expected: Partial<Contract.Location>): Promise<void> {
    const location = (await this.locate(host, key)) ?? assert.fail(`${key} has no record`);
    const fields = Object.keys(expected) as (keyof Contract.Location)[];
    assert.deepEqual(Object.fromEntries(fields.map((field) => [field, location[field]])), expected);
  }

  async wakeful(host: Caller): Promise<string[]> {
    const roots = await this.store.wakeful(host, 1_000);
    assert.equal((await this.renew(host)).wakeful === 0, roots.length === 0);
    return roots.sort();
  }
}

async function register(
  store: Store,
  incarnation: string,
  returning?: Contract.Registration["returning"],
): Promise<Caller> {
  const { era } = await store.register({ incarnation, info: bytes(`about ${incarnation}`), leaseMs, returning });
  return { incarnation, era, barrier: 0 };
}
