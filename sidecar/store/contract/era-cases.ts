import assert from "node:assert/strict";
import { eraGraceMs } from "../eras.ts";
import { otherCalls, waitingCalls } from "./host-cases.ts";
import { bytes, leaseMs, refused, snapshot, text } from "./scene.ts";
import type { Cases } from "./scene.ts";

export const eraCases: Cases = {
  async "every restart, rollback and wipe begins an era of its own"(s) {
    const rollBack = await s.subject.backUp();
    let caller = s.a;
    const eras = new Set([caller.era]);
    for (const fault of [() => s.restart(), rollBack, rollBack, () => s.subject.wipe(), () => s.subject.wipe()]) {
      await fault();
      await refused(s.renew(caller), "stale-era");
      caller = await s.comeBack(caller);
      eras.add(caller.era);
    }
    assert.equal(eras.size, 6);
  },

  async "an unsettled era refuses what changes an owner, and nothing else"(s) {
    const object = await s.claim(s.a, "t/x");
    await s.restart();
    const a = { ...(await s.comeBack(s.a)), barrier: 1 };
    for (const call of Object.values(waitingCalls(s.store, a, object))) await refused(call(), "unsettled");
    await refused(s.tryClaim({ ...a, barrier: 0 }, "t/x"), "superseded");
    for (const call of Object.values(otherCalls(s.store, a, object))) await call();
    await s.expectAt(a, "t/x", { owner: "a", epoch: object.epoch });
  },

  async "an era settles once every host in the store has finished asserting or has ended"(s) {
    await s.restart();
    const [a, b] = [await s.comeBack(s.a), await s.comeBack(s.b)];
    await s.store.assert(a, [], true);
    await s.end(s.c);
    await s.store.assert(b, [], false);
    assert.equal(await s.settled(a), false);
    await s.store.assert(b, [], true);
    assert.equal(await s.settled(a), true);
    await s.comeBack(s.a);
    assert.equal(await s.settled(a), true);
    assert.deepEqual(await s.hostNames(a), ["a", "b"]);
  },

  async "a host that registers as new owns nothing, and is not awaited"(s) {
    await s.restart();
    const a = await s.comeBack(s.a, { ended: ["c"] });
    await s.store.assert(a, [], true);
    await s.register("b");
    assert.equal(await s.settled(a), true);
  },

  async "an era settles a lease period after its first call, and silent hosts stay registered"(s) {
    await s.claim(s.b, "t/x");
    await s.restart();
    await s.subject.advance(2 * leaseMs);
    const a = await s.comeBack(s.a);
    await s.subject.advance(leaseMs / 2);
    assert.equal(await s.settled(a), false);
    await s.subject.advance(leaseMs / 2);
    assert.equal(await s.settled(a), true);
    assert.deepEqual(await s.tryClaim(a, "t/x"), { kind: "taken", owner: "b" });
    await s.comeBack(s.c, { known: ["stranger"] });
    assert.equal(await s.settled(a), true);
    assert.equal(await s.store.end({ incarnation: "b", unless: { caller: a, beat: await s.beat(a, "b") } }), true);
  },

  async "hosts that a returning one knows are awaited, even if the era had settled"(s) {
    await s.subject.wipe();
    const a = await s.comeBack(s.a);
    assert.equal(await s.settled(a), false);
    await s.store.assert(a, [], true);
    await s.register("newcomer");
    await s.store.end({ incarnation: "gone" });
    assert.equal(await s.settled(a), true);
    await s.store.assert(await s.comeBack(s.b, { known: ["a", "b", "c", "newcomer", "gone"] }), [], true);
    assert.equal(await s.settled(a), false);
    await s.store.assert(await s.comeBack(s.c, { known: ["a", "b"] }), [], true);
    assert.equal(await s.settled(a), true);
  },

  async "a newcomer that is the first to find the store wiped starts nothing until the earlier hosts are back"(s) {
    const object = await s.claim(s.a, "t/x");
    await s.subject.wipe();
    const newcomer = await s.register("newcomer");
    await s.subject.advance(leaseMs / 2);
    await refused(s.tryClaim(newcomer, "t/x"), "unsettled");
    await s.store.assert(await s.comeBack(s.a), [{ objects: [object] }], true);
    assert.deepEqual(await s.tryClaim(newcomer, "t/x"), { kind: "taken", owner: "a" });
  },

  async "a store that is wiped after its hosts have ended awaits nobody"(s) {
    for (const host of [s.a, s.b, s.c]) await s.end(host);
    await s.subject.wipe();
    const newcomer = await s.register("newcomer");
    await s.subject.advance(eraGraceMs);
    assert.equal(await s.settled(newcomer), true);
  },

  async "a returning host that the store does not hold is dead once the era is a lease period old"(s) {
    await s.subject.wipe();
    await s.comeBack(s.a, { known: ["b"] });
    await s.subject.advance(leaseMs);
    await refused(s.comeBack(s.b), "dead");
    await s.register("newcomer");
  },

  async "hosts that a rollback revived are ended again"(s) {
    await s.claim(s.b, "t/x");
    const rollBack = await s.subject.backUp();
    await s.end(s.b);
    await rollBack();
    const a = await s.comeBack(s.a, { ended: ["b"] });
    await refused(s.comeBack(s.b), "dead");
    await s.expectAt(a, "t/x", { owner: "" });
  },

  async "a beat from before a rollback marks nobody who has come back"(s) {
    const rollBack = await s.subject.backUp();
    const old = new Set<number>();
    for (let count = 0; count < 3; count++) old.add((await s.renew(s.a, "a")).beats[0] ?? 0);
    await s.subject.advance(leaseMs);
    await rollBack();
    const a = await s.comeBack(s.a);
    for (let count = 0; count < 3; count++) assert(!old.has(await s.beat(a, "a")));
  },

  async "new epochs start above those that a rollback lost"(s) {
    const rollBack = await s.subject.backUp();
    let lost = await s.claim(s.a, "t/x");
    for (let count = 0; count < 5; count++) lost = await s.claim(s.a, "t/x");
    await rollBack();
    const newcomer = await s.register("newcomer");
    await s.subject.advance(leaseMs);
    assert((await s.claim(newcomer, "t/x")).epoch > lost.epoch);
  },

  async "new epochs start above the highest that a host has seen, and stay exact near 2^53"(s) {
    const highestEpoch = 2 ** 53 - 2 ** 32 - 1;
    await s.subject.wipe();
    const a = await s.comeBack(s.a, { highestEpoch });
    await s.store.assert(a, [], true);
    const [x, y] = [await s.claim(a, "t/x"), await s.claim(a, "t/y")];
    assert(highestEpoch < x.epoch && x.epoch < y.epoch && Number.isSafeInteger(y.epoch));
    await s.expectAt(a, "t/x", { epoch: x.epoch, generation: x.epoch });
    assert.equal(await s.swap(a, a, [{ ...x, epoch: x.epoch + 1 }]), undefined);
    assert.notEqual(await s.swap(a, a, [x]), undefined);
  },

  async "new epochs start above those that have been asserted"(s) {
    const object = { key: "t/x", epoch: 2 ** 53 - 2 ** 32, generation: 1, spot: "" };
    await s.subject.wipe();
    const a = await s.comeBack(s.a);
    await s.store.assert(a, [{ objects: [object] }], true);
    assert((await s.claim(a, "t/y")).epoch > object.epoch);
  },

  async "assertions rebuild a wiped store"(s) {
    const room = await s.claim(s.a, "room/r");
    const inside = await s.member(s.a, "t/inside", room, true);
    const beside = await s.member(s.a, "t/beside", room, false);
    const keys = [room.key, inside.key, beside.key];
    const { locations } = await s.store.lookup(s.a, keys);
    await s.subject.wipe();
    const a = await s.comeBack(s.a, { highestEpoch: beside.epoch });
    assert.deepEqual(await s.store.assert(a, [{ objects: [beside] }], false), []);
    for (const last of [false, true])
      assert.deepEqual(await s.store.assert(a, [{ objects: [room, inside] }], last), []);
    assert.deepEqual(await s.store.lookup(a, keys), { settled: true, locations });
    assert.deepEqual((await s.store.members(a, [room.key]))[0]?.toSorted(), [beside.key, inside.key]);
    assert.equal((await s.store.list(a, "t", "", 9)).length, 2);
  },

  async "an assertion replaces an older record, and discards its backlog and first message"(s) {
    const queued = await s.claim(s.a, "t/queued");
    await s.store.save(s.a, [[snapshot(queued, "state")]]);
    await s.park(s.a, [queued], { backlog: bytes("queue") });
    const started = await s.claim(s.a, "t/started", { first: { id: "1", bytes: bytes("hello") } });
    const rollBack = await s.subject.backUp();
    const held = [await s.claim(s.b, queued.key), { ...started, epoch: (await s.swap(s.b, s.a, [started])) ?? 0 }];
    await rollBack();
    const b = await s.comeBack(s.b, { ended: ["a", "c"] });
    const units = held.map((object) => ({ objects: [object] }));
    assert.deepEqual(await s.store.assert(b, units, true), []);
    for (const { key, epoch } of held) await s.expectAt(b, key, { owner: "b", epoch });
    await s.end(b);
    const d = await s.register("d");
    assert.deepEqual(await s.wakeful(d), []);
    const unit = await s.claim(d, queued.key);
    assert.deepEqual([unit.backlog, text(unit.objects[0]?.snapshot?.bytes)], [undefined, "state"]);
    assert.equal((await s.claim(d, started.key)).first, undefined);
  },

  async "an asserted generation does not inherit the state of a destroyed one"(s) {
    const old = await s.claim(s.a, "t/x");
    await s.store.save(s.a, [[snapshot(old, "destroyed")]]);
    const rollBack = await s.subject.backUp();
    await s.store.destroy(s.a, [old]);
    const again = await s.claim(s.a, "t/x");
    await rollBack();
    const a = await s.comeBack(s.a, { ended: ["b", "c"] });
    await s.store.assert(a, [{ objects: [again] }], true);
    const unit = await s.claim(a, "t/x");
    assert.deepEqual([unit.generation, unit.objects[0]?.snapshot], [again.generation, undefined]);
  },

  async "a unit is lost whole when a record is newer, or as new with another owner"(s) {
    const [newer, equal] = [await s.claim(s.b, "t/newer"), await s.claim(s.b, "t/equal")];
    await s.restart();
    const a = await s.comeBack(s.a);
    const room = { key: "room/r", epoch: 1, generation: 1, spot: "" };
    const units = [{ objects: [room, { ...newer, epoch: newer.epoch - 1, spot: room.key }] }, { objects: [equal] }];
    assert.deepEqual(await s.store.assert(a, units, true), [room.key, equal.key]);
    assert.equal(await s.locate(a, room.key), undefined);
    for (const { key, epoch } of [newer, equal]) await s.expectAt(a, key, { owner: "b", epoch, spot: "" });
  },

  async "an assertion unseats the members that it omits, if they shared the queue"(s) {
    const room = await s.claim(s.a, "room/r");
    const stays = await s.member(s.a, "t/stays", room, true);
    const left = await s.member(s.a, "t/left", room, true);
    const beside = await s.member(s.a, "t/beside", room, false);
    await s.restart();
    const a = await s.comeBack(s.a);
    await s.store.assert(a, [{ objects: [room, stays] }], true);
    await s.expectAt(a, left.key, { spot: "", shared: false });
    assert.deepEqual((await s.store.members(a, [room.key]))[0]?.toSorted(), [beside.key, stays.key]);
  },
};
