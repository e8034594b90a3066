import assert from "node:assert/strict";
import { limits } from "../../../common/limits.ts";
import { retentionMs, setAsideMs, strikesToSetAside } from "../store.ts";
import type { ClaimedUnit, Owned } from "../store.ts";
import { bytes, claimOf, leaseMs, snapshot, text } from "./scene.ts";
import type { Cases, ContractScene } from "./scene.ts";

const first = { id: "message 1", bytes: bytes("hello") };
const states = (unit: ClaimedUnit): unknown[] => unit.objects.map((object) => text(object.snapshot?.bytes));

/** A new host claims the object, and dies in one of its turns. */
async function strike(s: ContractScene, key: string, name: string): Promise<Owned> {
  const host = await s.register(name);
  const object = await s.claim(host, key);
  await s.end(host, object);
  await s.end(host, object);
  return object;
}

export const snapshotCases: Cases = {
  async "a group is saved whole, and only by its owner at its epochs"(s) {
    const [x, y, foreign] = [await s.claim(s.a, "t/x"), await s.claim(s.a, "t/y"), await s.claim(s.b, "t/z")];
    const groups = [
      [snapshot(x, "old"), snapshot(y, "")],
      [snapshot(x, "new")],
      [snapshot(x, "bad"), snapshot({ ...y, epoch: y.epoch - 1 }, "bad")],
      [snapshot(x, "bad"), snapshot(foreign, "bad")],
      [snapshot({ key: "t/none", epoch: 1 }, "bad")],
    ];
    assert.deepEqual(await s.store.save(s.a, groups), ["saved", "saved", "fenced", "fenced", "fenced"]);
    await s.swap(s.b, s.a, [x]);
    assert.deepEqual(await s.store.save(s.a, [[snapshot(x, "late")]]), ["fenced"]);
    await s.end(s.a);
    await s.end(s.b);
    assert.deepEqual([states(await s.claim(s.c, x.key)), states(await s.claim(s.c, y.key))], [["new"], [""]]);
  },

  async "a snapshot comes back byte for byte, with its age"(s) {
    const object = await s.claim(s.a, "t/x");
    const buffer = Uint8Array.from({ length: 600 }, (_, at) => at);
    const expected = [...buffer.subarray(3, 515)];
    await s.store.save(s.a, [[snapshot(object, "", { bytes: buffer.subarray(3, 515) })]]);
    buffer.fill(0);
    await s.subject.advance(leaseMs);
    const found = (await s.claim(s.a, "t/x")).objects[0]?.snapshot ?? assert.fail("no snapshot");
    assert.deepEqual([...found.bytes], expected);
    assert(found.ageMs >= leaseMs && found.ageMs < 2 * leaseMs);
  },

  async "later saves replace the bytes and the age, in the order of their groups"(s) {
    const [x, y] = [await s.claim(s.a, 't/"\\\0😀'), await s.claim(s.a, "t/y")];
    await s.store.save(s.a, [[snapshot(x, "first"), snapshot(y, "first")]]);
    await s.subject.advance(leaseMs);
    const groups = [
      [snapshot(x, "second")],
      [snapshot(y, "second")],
      [snapshot(x, "bad"), snapshot({ ...y, epoch: y.epoch + 1 }, "bad")],
      [snapshot(y, "third", { wakeful: true })],
      [snapshot(y, "fourth")],
    ];
    assert.deepEqual(await s.store.save(s.a, groups), ["saved", "saved", "fenced", "saved", "saved"]);
    assert.deepEqual(await s.store.save(s.b, [[snapshot(x, "bad")]]), ["fenced"]);
    await s.end(s.a);
    assert.deepEqual(await s.wakeful(s.b), []);
    const units = [await s.claim(s.b, x.key), await s.claim(s.b, y.key)];
    assert.deepEqual(units.flatMap(states), ["second", "fourth"]);
    assert(units.every(({ objects }) => (objects[0]?.snapshot?.ageMs ?? Infinity) < leaseMs));
  },

  async "a full store refuses new objects and groups that grow, and takes the rest"(s) {
    const [x, y, parked] = [await s.claim(s.a, "t/x"), await s.claim(s.a, "t/y"), await s.claim(s.a, "t/parked")];
    await s.store.save(s.a, [[snapshot(x, "xx"), snapshot(y, "yy")]]);
    const [won] = await s.store.claim(s.b, "unanswered", [claimOf("t/won")]);
    await s.subject.setFull(true);
    try {
      const groups = [
        [snapshot(x, "123"), snapshot(y, "4")],
        [snapshot(x, "1"), snapshot(y, "2345")],
        [snapshot(parked, "1")],
      ];
      assert.deepEqual(await s.store.save(s.a, groups), ["saved", "full", "full"]);
      assert.deepEqual(await s.store.claim(s.b, "unanswered", [claimOf("t/won")]), [won]);
      await s.park(s.a, [], { objects: [{ ...parked, snapshot: snapshot(parked, "last") }] });
      const d = await s.register("d");
      const [created, woken] = await s.store.claim(d, "both", [claimOf("t/new", { first }), claimOf(parked.key)]);
      assert.deepEqual([created, woken?.kind === "claimed" && states(woken)], [{ kind: "full" }, ["last"]]);
      assert.equal(await s.locate(d, "t/new"), undefined);
      await s.store.destroy(d, [{ ...y, epoch: (await s.swap(d, s.a, [y])) ?? 0 }]);
      assert.equal(await s.locate(d, y.key), undefined);
      await s.renew(d);
      await s.end(s.a);
      assert.deepEqual(states(await s.claim(d, x.key)), ["123"]);
    } finally {
      await s.subject.setFull(false);
    }
  },

  async "a claim stops once its answer is full, and leaves the rest as they are"(s) {
    const half = new Uint8Array(limits.claimBytes / 2);
    const [saved, queued, last] = [await s.claim(s.a, "t/x"), await s.claim(s.a, "t/y"), await s.claim(s.a, "t/z")];
    await s.store.save(s.a, [[snapshot(saved, "", { bytes: half })]]);
    await s.park(s.a, [saved]);
    await s.park(s.a, [queued], { backlog: half });
    await s.park(s.a, [last], { backlog: bytes("queue") });
    const claims = [saved, queued, last].map(({ key }) => claimOf(key));
    assert.equal((await s.store.claim(s.b, "once", claims)).length, 2);
    await s.expectAt(s.b, last.key, { owner: "" });
    const [rest] = await s.store.claim(s.b, "once", claims.slice(2));
    assert.equal(rest?.kind === "claimed" && text(rest.backlog), "queue");
  },

  async "parking saves a unit and gives it up, and an object without a snapshot keeps its last"(s) {
    const room = await s.claim(s.a, "room/r");
    const actor = await s.member(s.a, "t/x", room, true);
    await s.store.save(s.a, [[snapshot(room, "old"), snapshot(actor, "kept")]]);
    const objects = [{ ...room, snapshot: snapshot(room, "parked") }, actor];
    await s.park(s.a, [], { objects, backlog: bytes("queue") });
    const parked = (await s.locate(s.b, room.key)) ?? assert.fail("no record");
    assert(parked.owner === "" && parked.epoch > actor.epoch);
    await s.expectAt(s.b, actor.key, { owner: "", epoch: parked.epoch });
    const unit = await s.claim(s.b, room.key);
    assert.deepEqual(
      [unit.cause, unit.crashes, text(unit.backlog), ...states(unit)],
      ["parked", 0, "queue", "parked", "kept"],
    );
    await s.end(s.b);
    const later = await s.claim(s.c, room.key);
    assert.deepEqual([later.cause, later.backlog, ...states(later)], ["crashed", undefined, "parked", "kept"]);
  },

  async "a repeated park does not touch a unit that has been claimed since"(s) {
    const object = await s.claim(s.a, "t/x");
    await s.park(s.a, [object]);
    const { epoch } = await s.claim(s.a, "t/x");
    await s.park(s.a, [object]);
    await s.expectAt(s.b, "t/x", { owner: "a", epoch });
  },

  async "a unit that the caller holds only in part is given up unsaved"(s) {
    const [mine, foreign] = [await s.claim(s.a, "t/x"), await s.claim(s.b, "t/y")];
    const objects = [mine, foreign].map((object) => ({ ...object, snapshot: snapshot(object, "bad") }));
    await s.park(s.a, [], { objects, backlog: bytes("queue") });
    await s.expectAt(s.c, foreign.key, { owner: "b", epoch: foreign.epoch });
    const unit = await s.claim(s.c, mine.key);
    assert.deepEqual([unit.cause, unit.backlog, ...states(unit)], ["crashed", undefined, undefined]);
  },

  async "crashes are counted until a stable save, and a claim that is given back does not count"(s) {
    await s.claim(s.a, "t/x");
    await s.end(s.a);
    await s.park(s.b, [await s.claim(s.b, "t/x")], { crashed: true });
    const once = await s.claim(s.b, "t/x");
    assert.deepEqual([once.cause, once.crashes], ["crashed", 1]);
    await s.store.save(s.b, [[snapshot(once, "")]]);
    await s.end(s.b);
    const twice = await s.claim(s.c, "t/x");
    assert.equal(twice.crashes, 2);
    await s.store.save(s.c, [[snapshot(twice, "", { stable: true })]]);
    await s.end(s.c);
    assert.equal((await s.claim(await s.register("d"), "t/x")).crashes, 1);
  },

  async "strikes set a unit aside until another app version claims it"(s) {
    for (let count = 0; count < strikesToSetAside; count++) await strike(s, "t/x", `host ${count}`);
    await s.expectAt(s.a, "t/x", { owner: "", setAsideFor: "v1" });
    assert.equal((await s.tryClaim(s.a, "t/x"))?.kind, "set-aside");
    const object = await s.claim(s.a, "t/x", { appVersion: "v2" });
    await s.end(s.a, object);
    await s.expectAt(s.b, "t/x", { setAsideFor: undefined });
  },

  async "a unit is set aside for a time, which the next strike doubles"(s) {
    const blame = { key: "t/x", appVersion: "v1", isCertain: true, send: "the send" };
    for (const forMs of [setAsideMs.first, 2 * setAsideMs.first]) {
      const host = await s.register(`host ${forMs}`);
      await s.claim(host, "t/x");
      await s.store.end({ incarnation: host.incarnation, blame });
      await s.subject.advance(forMs / 2);
      const refusal = await s.tryClaim(s.a, "t/x");
      assert(refusal?.kind === "set-aside");
      assert.deepEqual([refusal.send, Math.ceil((4 * refusal.remainingMs) / forMs)], [blame.send, 2]);
      assert.deepEqual(await s.store.setAside(s.a), ["t/x"]);
      await s.subject.advance(forMs / 2);
      assert.deepEqual(await s.store.setAside(s.a), []);
    }
    await s.claim(s.a, "t/x");
  },

  async "a unit that strikes two app versions in turn is set aside for both"(s) {
    for (const appVersion of ["v1", "v2"]) {
      const host = await s.register(`host of ${appVersion}`);
      await s.claim(host, "t/x", { appVersion });
      await s.store.end({ incarnation: host.incarnation, blame: { key: "t/x", appVersion } });
    }
    for (const appVersion of ["v1", "v2"])
      assert.equal((await s.tryClaim(s.a, "t/x", { appVersion }))?.kind, "set-aside");
  },

  async "a unit that has struck two app versions is set aside for both, until it has been stable"(s) {
    const strikeIn = async (appVersion: string, name: string): Promise<void> => {
      const host = await s.register(name);
      await s.claim(host, "t/x", { appVersion });
      await s.store.end({ incarnation: host.incarnation, blame: { key: "t/x", appVersion, isCertain: true } });
    };
    await strikeIn("v1", "first");
    await strikeIn("v2", "second");
    assert.equal((await s.tryClaim(s.a, "t/x"))?.kind, "set-aside");
    const object = await s.claim(s.a, "t/x", { appVersion: "v3" });
    await s.store.save(s.a, [[snapshot(object, "", { stable: true })]]);
    await s.end(s.a);
    await strikeIn("v3", "third");
    await s.claim(s.b, "t/x");
  },

  async "a release lets a unit start at once, and forgets its strikes"(s) {
    for (let count = 0; count < strikesToSetAside; count++) await strike(s, "t/x", `host ${count}`);
    await s.store.release(s.a, "t/x");
    await strike(s, "t/x", "later");
    await s.claim(s.a, "t/x");
  },

  async "strikes count only in a row"(s) {
    await strike(s, "t/x", "first");
    await s.claim(s.a, "t/x");
    await s.end(s.a);
    await strike(s, "t/x", "second");
    await s.expectAt(s.c, "t/x", { setAsideFor: undefined });
    await strike(s, "t/x", "third");
    await s.expectAt(s.c, "t/x", { setAsideFor: "v1" });
  },

  async "a stable save forgets strikes, and blame for what a host does not own is none"(s) {
    await strike(s, "t/x", "first");
    const object = await s.claim(s.a, "t/x");
    await s.end(s.b, object);
    await s.expectAt(s.c, "t/x", { setAsideFor: undefined });
    await s.store.save(s.a, [[snapshot(object, "", { stable: true })]]);
    await s.end(s.a, object);
    await s.expectAt(s.c, "t/x", { setAsideFor: undefined });
  },

  async "a first message is kept from the claim that creates until the first save"(s) {
    await s.claim(s.a, "t/x", { first });
    await s.end(s.a);
    const orphan = await s.claim(s.b, "t/x", { first: { id: "message 2", bytes: bytes("other") } });
    assert.deepEqual([orphan.first?.id, text(orphan.first?.bytes)], [first.id, "hello"]);
    await s.store.save(s.b, [[snapshot(orphan, "")]]);
    assert.equal((await s.claim(s.b, "t/x", { first })).first, undefined);
    await s.expectAt(s.b, "t/x", { firstId: first.id });
  },

  async "parking drops a first message, unless it gives the unit back as crashed with no snapshot"(s) {
    const kept = async (key: string, crashed: boolean, saved: boolean): Promise<boolean> => {
      const { epoch } = await s.claim(s.a, key, { first });
      const objects = [{ key, epoch, snapshot: saved ? { bytes: bytes(""), wakeful: false } : undefined }];
      await s.park(s.a, [], { objects, crashed });
      return (await s.claim(s.b, key)).first !== undefined;
    };
    assert.equal(await kept("t/given back", true, false), true);
    assert.equal(await kept("t/given back saved", true, true), false);
    assert.equal(await kept("t/parked", false, true), false);
  },

  async "a destruction drops the legacies that have expired"(s) {
    await s.store.destroy(s.a, [{ ...(await s.claim(s.a, "t/old")), legacy: bytes("old") }]);
    await s.subject.advance(retentionMs - leaseMs);
    await s.store.destroy(s.a, [{ ...(await s.claim(s.a, "t/new")), legacy: bytes("new") }]);
    await s.subject.advance(leaseMs);
    await s.store.destroy(s.a, [await s.claim(s.a, "t/other")]);
    const claimed = [await s.claim(s.a, "t/old"), await s.claim(s.a, "t/new")];
    assert.deepEqual(
      claimed.map(({ objects }) => text(objects[0]?.legacy)),
      [undefined, "new"],
    );
  },

  async "a first message that nobody ran expires"(s) {
    for (const key of ["t/x", "t/y"]) await s.claim(s.a, key, { first });
    await s.end(s.a);
    await s.subject.advance(retentionMs - leaseMs);
    assert.deepEqual(await s.wakeful(s.b), ["t/x", "t/y"]);
    await s.subject.advance(leaseMs);
    assert.equal((await s.claim(s.b, "t/x")).first, undefined);
    assert.deepEqual(await s.wakeful(s.b), []);
  },

  async "a unit with timers, a backlog or a first message is wakeful while it has no live owner"(s) {
    const [timed, queued, idle] = [
      await s.claim(s.a, "t/timed"),
      await s.claim(s.a, "t/queued"),
      await s.claim(s.a, "t/idle"),
    ];
    await s.claim(s.a, "t/first", { first });
    await s.store.save(s.a, [[snapshot(timed, "", { wakeful: true }), snapshot(idle, "", { wakeful: true })]]);
    await s.store.save(s.a, [[snapshot(idle, "")]]);
    assert.deepEqual(await s.wakeful(s.b), []);
    await s.park(s.a, [queued], { backlog: bytes("queue") });
    assert.deepEqual(await s.wakeful(s.b), ["t/queued"]);
    await s.end(s.a);
    assert.deepEqual(await s.wakeful(s.b), ["t/first", "t/queued", "t/timed"]);
    for (const key of ["t/first", "t/queued", "t/timed"]) await s.claim(s.b, key);
    assert.deepEqual(await s.wakeful(s.c), []);
    await s.end(s.b);
    assert.deepEqual(await s.wakeful(s.c), ["t/first", "t/timed"]);
  },

  async "a member's timers wake the root of its unit"(s) {
    const [wide, loose, left] = [
      await s.claim(s.a, "room/wide"),
      await s.claim(s.a, "room/loose"),
      await s.claim(s.a, "room/left"),
    ];
    const leaver = await s.member(s.a, "t/leaver", left, true);
    const members = [await s.member(s.a, "t/x", wide, true), await s.member(s.a, "t/y", wide, true), leaver];
    members.push(await s.member(s.a, "t/own", loose, false));
    await s.store.save(s.a, [members.map((member) => snapshot(member, "", { wakeful: true }))]);
    await s.swap(s.a, s.a, [leaver], { spot: "", shared: false });
    await s.end(s.a);
    assert.deepEqual(await s.wakeful(s.b), ["room/wide", "t/leaver", "t/own"]);
  },

  async "wakeful units are picked at random, up to the limit"(s) {
    for (let id = 0; id < 6; id++) await s.claim(id < 3 ? s.a : s.b, `t/${id}`, { first });
    await s.end(s.a);
    await s.end(s.b);
    const seen = new Set<string>();
    // A fair store misses a unit in this many rounds less than once in 10^34 runs.
    for (let round = 0; round < 200 && seen.size < 6; round++) {
      const picked = new Set(await s.store.wakeful(s.c, 2));
      assert.equal(picked.size, 2);
      for (const key of picked) seen.add(key);
    }
    assert.equal(seen.size, 6);
  },
};
