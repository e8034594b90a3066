import assert from "node:assert/strict";
import { retentionMs } from "../store.ts";
import type { Caller, Owned, Store } from "../store.ts";
import { bytes, claimOf, leaseMs, refused, snapshot, text } from "./scene.ts";
import type { Cases } from "./scene.ts";

type Calls = Record<string, () => Promise<unknown>>;

/** The calls that wait for an era to settle, each aimed at `object`. */
export function waitingCalls(store: Store, caller: Caller, object: Owned): Calls {
  return {
    claim: () => store.claim(caller, "refused", [claimOf(object.key)]),
    swap: () => store.swap(caller, "refused", "a", [{ objects: [object] }]),
    park: () => store.park(caller, [{ objects: [{ key: object.key, epoch: object.epoch }], crashed: false }]),
    destroy: () => store.destroy(caller, [object]),
    discard: () => store.discard(caller, object),
    end: () => store.end({ incarnation: "c", unless: { caller, beat: 0 } }),
  };
}

export function otherCalls(store: Store, caller: Caller, object: Owned): Calls {
  return {
    assert: () => store.assert(caller, [], false),
    renew: () => store.renew(caller, { load: 0, watch: [] }),
    hosts: () => store.hosts(caller, 0),
    reports: () => store.reports(caller),
    writeVerdicts: () => store.writeVerdicts(caller, -1, bytes("late")),
    setAside: () => store.setAside(caller),
    lookup: () => store.lookup(caller, [object.key]),
    members: () => store.members(caller, [object.key]),
    list: () => store.list(caller, "t", "", 1),
    wakeful: () => store.wakeful(caller, 1),
    save: () => store.save(caller, [[snapshot(object, "late")]]),
    farewell: () => store.farewell(caller, "b"),
  };
}

export const hostCases: Cases = {
  async "every call checks the era, then the host, then the barrier, and a refusal changes nothing"(s) {
    const object = await s.claim(s.a, "t/x");
    await s.renew({ ...s.a, barrier: 5 });
    const callers = [
      ["stale-era", { incarnation: "nobody", era: "another", barrier: 0 }],
      ["stale-era", { ...s.a, era: "another", barrier: 9 }],
      ["dead", { ...s.a, incarnation: "nobody" }],
      ["superseded", { ...s.a, barrier: 4 }],
    ] as const;
    for (const [reason, caller] of callers) {
      const calls = { ...waitingCalls(s.store, caller, object), ...otherCalls(s.store, caller, object) };
      for (const call of Object.values(calls)) await refused(call(), reason);
    }
    await s.expectAt(s.b, "t/x", { owner: "a", epoch: object.epoch });
    assert.equal((await s.claim({ ...s.a, barrier: 5 }, "t/x")).objects[0]?.snapshot, undefined);
  },

  async "a host's report stays until its next one or its end, and changes no version"(s) {
    const { version } = await s.store.renew(s.a, { load: 0, watch: [] });
    await s.store.renew(s.a, { load: 0, watch: [], report: bytes("first") });
    await s.store.renew(s.a, { load: 0, watch: [], report: bytes("second") });
    assert.equal((await s.store.renew(s.a, { load: 0, watch: [] })).version, version);
    const reports = await s.store.reports(s.b);
    assert.deepEqual([[...reports.keys()], text(reports.get("a"))], [["a"], "second"]);
    await s.store.end({ incarnation: "a" });
    assert.equal((await s.store.reports(s.b)).size, 0);
  },

  async "the verdicts are replaced only at their version, and come with the host table"(s) {
    const before = await s.store.hosts(s.a, 0);
    assert.deepEqual(before.verdicts, { version: 0 });
    assert.equal(await s.store.writeVerdicts(s.a, 0, bytes("a's")), true);
    assert.equal(await s.store.writeVerdicts(s.b, 0, bytes("b's")), false);
    const after = await s.store.hosts(s.b, before.version);
    assert.equal(text(after.verdicts.bytes), "a's");
    assert(after.version > before.version);
    assert.deepEqual((await s.store.hosts(s.b, after.version)).verdicts, { version: after.verdicts.version });
    assert.equal(await s.store.writeVerdicts(s.b, after.verdicts.version, bytes("b's")), true);
    assert.equal(text((await s.store.hosts(s.a, after.version)).verdicts.bytes), "b's");
  },

  async "any call raises the barrier, and each incarnation has its own"(s) {
    await s.store.lookup({ ...s.a, barrier: 1 }, []);
    await refused(s.renew(s.a), "superseded");
    await s.store.save({ ...s.a, barrier: 2 }, []);
    await refused(s.renew({ ...s.a, barrier: 1 }), "superseded");
    await s.renew(s.b);
  },

  async "hosts are listed in the order of registration, with their loads"(s) {
    for (const name of ["z", "0", "m"]) await s.register(name);
    await s.store.renew(s.b, { load: 7, info: bytes("new"), watch: [] });
    const { hosts } = await s.store.hosts(s.a, 0);
    const rows = hosts.map(({ incarnation, load, info }) => `${incarnation} ${load} ${text(info)}`);
    assert.deepEqual(rows, ["a 0 about a", "b 7 new", "c 0 about c", "z 0 about z", "0 0 about 0", "m 0 about m"]);
  },

  async "the version rises when a host comes, goes or changes its info, and only newer info is sent"(s) {
    let { version } = await s.store.hosts(s.a, 0);
    const sentSince = async (): Promise<string[]> => {
      const table = await s.store.hosts(s.a, version);
      assert(table.version > version);
      assert.equal((await s.renew(s.a)).version, table.version);
      version = table.version;
      return table.hosts.flatMap(({ incarnation, info }) => (info === undefined ? [] : [incarnation]));
    };
    await s.register("d");
    assert.deepEqual(await sentSince(), ["d"]);
    await s.store.renew(s.b, { load: 0, info: new Uint8Array(), watch: [] });
    assert.deepEqual(await sentSince(), ["b"]);
    await s.end(s.c);
    assert.deepEqual(await sentSince(), []);
  },

  async "a repeated registration changes nothing"(s) {
    await s.store.renew({ ...s.a, barrier: 1 }, { load: 3, info: bytes("changed"), watch: [] });
    const before = [await s.store.hosts(s.b, 0), await s.beat(s.b, "a")];
    assert.deepEqual(await s.register("a"), s.a);
    assert.deepEqual([await s.store.hosts(s.b, 0), await s.beat(s.b, "a")], before);
    await refused(s.renew(s.a), "superseded");
  },

  async "a beat changes with each renewal and with nothing else"(s) {
    const first = await s.beat(s.b, "a");
    await s.claim(s.a, "t/x");
    assert.deepEqual((await s.renew(s.b, "nobody", "a")).beats, [undefined, first]);
    await s.renew(s.a);
    assert.notEqual(await s.beat(s.b, "a"), first);
  },

  async "an ended host is gone for good, and its objects are orphans"(s) {
    const { epoch } = await s.claim(s.a, "t/x");
    assert.deepEqual([await s.end(s.a), await s.end(s.a)], [true, true]);
    assert.deepEqual(await s.hostNames(s.b), ["b", "c"]);
    assert.deepEqual((await s.renew(s.b, "a")).beats, [undefined]);
    await s.expectAt(s.b, "t/x", { owner: "", epoch });
    await refused(s.renew(s.a), "dead");
    await refused(s.register("a"), "dead");
  },

  async "ending a host keeps out its registration that arrives late"(s) {
    assert.equal(await s.store.end({ incarnation: "late" }), true);
    await refused(s.register("late"), "dead");
  },

  async "a death mark takes effect only while the beat stands still"(s) {
    const mark = (beat: number): Promise<boolean> => s.store.end({ incarnation: "a", unless: { caller: s.b, beat } });
    const old = await s.beat(s.b, "a");
    await s.renew(s.a);
    assert.equal(await mark(old), false);
    assert.equal(await mark(await s.beat(s.b, "a")), true);
    assert.deepEqual(await s.hostNames(s.b), ["b", "c"]);
    assert.equal(await mark(old), true);
  },

  async "a host that is never marked outlives its lease"(s) {
    await s.subject.advance(2 * leaseMs);
    assert.deepEqual(await s.hostNames(s.a), ["a", "b", "c"]);
  },

  async "farewells reach the hosts that they are for"(s) {
    assert.equal(await s.store.farewell(s.b, "a"), undefined);
    await s.store.end({ incarnation: "a", farewells: new Map([["b", bytes("bye")]]) });
    await s.store.end({ incarnation: "a", farewells: new Map([["c", bytes("too late")]]) });
    assert.equal(text(await s.store.farewell(s.b, "a")), "bye");
    assert.equal(text(await s.store.farewell(s.b, "a")), "bye");
    assert.equal(text(await s.store.farewell(s.c, "a")), "");
  },

  async "no farewells at all differ from an empty set of them"(s) {
    await s.store.end({ incarnation: "a", farewells: new Map() });
    await s.end(s.b);
    await s.store.end({ incarnation: "b", farewells: new Map([["c", bytes("too late")]]) });
    assert.equal(text(await s.store.farewell(s.c, "a")), "");
    assert.equal(await s.store.farewell(s.c, "b"), undefined);
  },

  async "farewells and the names of ended hosts expire"(s) {
    await s.store.end({ incarnation: "a", farewells: new Map([["b", bytes("bye")]]) });
    await s.subject.advance(retentionMs - leaseMs);
    await s.renew(s.b);
    assert.equal(text(await s.store.farewell(s.b, "a")), "bye");
    await refused(s.register("a"), "dead");
    await s.subject.advance(leaseMs);
    assert.equal(await s.store.farewell(s.b, "a"), undefined);
    await s.register("a");
  },

  async "listeners hear of each new connection until they are removed"(s) {
    const heard: string[] = [];
    const remove = s.store.onReconnect(() => heard.push("first"));
    s.store.onReconnect(() => heard.push("second"));
    await s.subject.reconnect();
    remove();
    await s.subject.reconnect();
    assert.deepEqual(heard, ["first", "second", "second"]);
  },
};
