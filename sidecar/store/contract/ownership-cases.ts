import assert from "node:assert/strict";
import type { Claimed } from "../store.ts";
import { bytes, claimOf, snapshot, text } from "./scene.ts";
import type { Cases } from "./scene.ts";

export const ownershipCases: Cases = {
  async "a claim creates an object only if asked to, and its generation is its first epoch"(s) {
    assert.deepEqual(await s.tryClaim(s.a, "t/x", { create: false }), { kind: "absent" });
    assert.equal(await s.locate(s.a, "t/x"), undefined);
    const { cause, epoch, generation, crashes, members, objects, backlog, first } = await s.claim(s.a, "t/x");
    assert.deepEqual([cause, generation, crashes, members, objects.length], ["new", epoch, 0, [], 1]);
    assert.deepEqual([backlog, first, objects[0]?.snapshot], [undefined, undefined, undefined]);
    const rest = { spot: "", shared: false, firstId: "", setAsideFor: undefined };
    await s.expectAt(s.b, "t/x", { key: "t/x", owner: "a", epoch, generation, ...rest });
  },

  async "epochs come from one rising counter"(s) {
    const x = await s.claim(s.a, "t/x");
    const y = await s.claim(s.b, "u/y");
    const moved = (await s.swap(s.b, s.a, [x])) ?? 0;
    const z = await s.claim(s.c, "t/z");
    assert(x.epoch > 0 && x.epoch < y.epoch && y.epoch < moved && moved < z.epoch && Number.isSafeInteger(z.epoch));
  },

  async "of racing claims one wins"(s) {
    const answers = await Promise.all([s.a, s.b, s.c].map((host) => s.tryClaim(host, "t/x")));
    const taken = { kind: "taken", owner: (await s.locate(s.a, "t/x"))?.owner };
    assert.deepEqual(
      answers.filter((answer) => answer?.kind !== "claimed"),
      [taken, taken],
    );
  },

  async "an orphan and a record of the caller's own are claimed as crashed, with a new epoch"(s) {
    const created = await s.claim(s.a, "t/x");
    const own = await s.claim(s.a, "t/x");
    await s.end(s.a);
    const orphan = await s.claim(s.b, "t/x", { create: false });
    assert.deepEqual([own.cause, own.crashes, orphan.cause, orphan.crashes], ["crashed", 0, "crashed", 1]);
    assert(created.epoch < own.epoch && own.epoch < orphan.epoch);
    assert.equal(orphan.generation, created.generation);
  },

  async "a repeated claim gives the same answer, and a later one finds no backlog"(s) {
    const [parked, orphan] = [await s.claim(s.a, "t/parked"), await s.claim(s.a, "t/orphan")];
    await s.store.save(s.a, [[snapshot(parked, "state")]]);
    await s.park(s.a, [parked], { backlog: bytes("queue") });
    await s.end(s.a);
    const claims = [parked.key, orphan.key, "t/new"].map((key) => claimOf(key));
    const brief = (unit: Claimed): unknown[] =>
      unit.kind === "claimed" ? [unit.cause, text(unit.backlog), unit.crashes, unit.epoch] : [unit.kind];
    const answer = (await s.store.claim(s.b, "once", claims)).map(brief);
    assert.deepEqual(
      answer.map((row) => row.slice(0, 3).join()),
      ["parked,queue,0", "crashed,,1", "new,,0"],
    );
    await s.claim(s.b, "t/other");
    await s.swap(s.c, s.b, [await s.claim(s.b, "t/moved")]);
    assert.deepEqual((await s.store.claim(s.b, "once", claims)).map(brief), answer);
    assert.deepEqual((await s.store.claim(s.c, "once", claims))[0], { kind: "taken", owner: "b" });
    const later = await s.claim(s.b, parked.key);
    assert.deepEqual(
      [later.cause, later.backlog, text(later.objects[0]?.snapshot?.bytes)],
      ["crashed", undefined, "state"],
    );
  },

  async "a unit is claimed by its root, with the members that share its queue"(s) {
    const room = await s.claim(s.a, "room/r");
    const inside = await s.member(s.a, "t/inside", room, true);
    const beside = await s.member(s.a, "t/beside", room, false);
    assert.deepEqual(await s.tryClaim(s.b, inside.key), { kind: "taken", owner: "a" });
    assert.deepEqual(await s.tryClaim(s.a, inside.key), { kind: "member", root: room.key });
    await s.end(s.a);
    assert.deepEqual(await s.tryClaim(s.b, inside.key), { kind: "member", root: room.key });
    const unit = await s.claim(s.b, room.key);
    assert.deepEqual(
      unit.objects.map(({ key, generation, spot }) => [key, generation, spot]),
      [room, inside].map(({ key, generation, spot }) => [key, generation, spot]),
    );
    assert.deepEqual(unit.members.toSorted(), [beside.key, inside.key]);
    await s.expectAt(s.b, inside.key, { owner: "b", epoch: unit.epoch, spot: room.key, shared: true });
    assert.equal((await s.claim(s.c, beside.key)).spot, room.key);
  },

  async "a claim of a root leaves a member that has another live owner"(s) {
    const room = await s.claim(s.a, "room/r");
    const epoch = await s.swap(s.b, s.a, [await s.member(s.a, "t/x", room, true)]);
    await s.end(s.a);
    assert.equal((await s.claim(s.c, room.key)).objects.length, 1);
    await s.expectAt(s.c, "t/x", { owner: "b", epoch });
  },

  async "a swap moves each unit that is as described, whole or not at all"(s) {
    const [x, y, z] = [await s.claim(s.a, "t/x"), await s.claim(s.a, "t/y"), await s.claim(s.a, "t/z")];
    const foreign = await s.claim(s.c, "t/foreign");
    const units = [[z, { ...y, epoch: y.epoch + 1 }], [z, foreign], [{ key: "t/none", epoch: 1 }], [x, y]];
    const swaps = units.map((objects) => ({ objects }));
    const [stale, others, missing, epoch] = await s.store.swap(s.b, "wave", "a", swaps);
    assert.deepEqual([stale, others, missing], [undefined, undefined, undefined]);
    for (const { key, generation } of [x, y]) await s.expectAt(s.c, key, { owner: "b", epoch, generation });
    await s.expectAt(s.c, z.key, { owner: "a", epoch: z.epoch });
  },

  async "a swap wins from a host that has ended, unless the orphan was claimed first"(s) {
    const [x, y] = [await s.claim(s.a, "t/x"), await s.claim(s.a, "t/y")];
    await s.end(s.a);
    await s.claim(s.c, y.key);
    assert.notEqual(await s.swap(s.b, s.a, [x]), undefined);
    assert.equal(await s.swap(s.b, s.a, [y]), undefined);
  },

  async "of a swap and a fence the first wins, and repeats change neither answer"(s) {
    for (const [winner, loser] of [[s.a, s.b] as const, [s.b, s.a] as const]) {
      const swaps = [{ objects: [await s.claim(s.a, `t/won by ${winner.incarnation}`)] }];
      const won = await s.store.swap(winner, "move", "a", swaps);
      assert.notEqual(won[0], undefined);
      assert.deepEqual(await s.store.swap(loser, "move", "a", swaps), [undefined]);
      assert.deepEqual(await s.store.swap(winner, "move", "a", swaps), won);
      assert.deepEqual(await s.store.swap(winner, "another", "a", swaps), [undefined]);
    }
  },

  async "a join changes owner and membership in one step, if the caller owns the Spot"(s) {
    const [here, there] = [await s.claim(s.a, "room/here"), await s.claim(s.b, "room/there")];
    const actor = await s.member(s.a, "t/x", here, true);
    for (const spot of [here.key, "room/none"]) {
      assert.equal(await s.swap(s.b, s.a, [actor], { spot, shared: false }), undefined);
    }
    assert.deepEqual(await s.store.members(s.c, [here.key, there.key, "room/none"]), [[actor.key], [], []]);
    const epoch = (await s.swap(s.b, s.a, [actor], { spot: there.key, shared: false })) ?? 0;
    await s.expectAt(s.c, actor.key, { owner: "b", epoch, spot: there.key, shared: false });
    const moved = (await s.swap(s.c, s.b, [{ ...actor, epoch }])) ?? 0;
    assert.deepEqual(await s.store.members(s.c, [here.key, there.key]), [[], [actor.key]]);
    await s.swap(s.c, s.c, [{ ...actor, epoch: moved }], { spot: "", shared: false });
    await s.expectAt(s.c, actor.key, { spot: "", shared: false });
    assert.deepEqual(await s.store.members(s.c, [there.key]), [[]]);
  },

  async "a repeated join seats the joiner again"(s) {
    const room = await s.claim(s.b, "room/r");
    const swaps = [{ objects: [await s.claim(s.a, "t/x")], join: { spot: room.key, shared: true } }];
    const won = await s.store.swap(s.b, "join", "a", swaps);
    await s.store.assert(s.b, [{ objects: [room] }], true);
    await s.expectAt(s.b, "t/x", { spot: "" });
    assert.deepEqual(await s.store.swap(s.b, "join", "a", swaps), won);
    await s.expectAt(s.b, "t/x", { spot: room.key, shared: true, epoch: won[0] });
  },

  async "destroy skips what the caller does not own at that epoch, and leaves no trace of the rest"(s) {
    const room = await s.claim(s.a, "room/r");
    const actor = await s.member(s.a, "t/x", room, true);
    const foreign = await s.claim(s.b, "u/foreign");
    await s.store.save(s.a, [[snapshot(actor, "state", { wakeful: true })]]);
    await s.store.destroy(s.a, [foreign, { ...room, epoch: room.epoch + 1 }, actor, actor]);
    await s.expectAt(s.b, foreign.key, { owner: "b" });
    await s.expectAt(s.b, room.key, { owner: "a" });
    assert.deepEqual([await s.store.members(s.b, [room.key]), await s.store.list(s.b, "t", "", 9)], [[[]], []]);
    await s.end(s.a);
    assert.deepEqual(await s.wakeful(s.b), []);
    const again = await s.claim(s.b, actor.key);
    assert.deepEqual([again.cause, again.spot, again.objects[0]?.snapshot], ["new", "", undefined]);
    assert(again.generation > actor.epoch);
  },

  async "a legacy reaches each claim of the next generation until that has a snapshot"(s) {
    const legacyIn = ({ objects }: { objects: readonly { legacy?: Uint8Array }[] }): string | undefined =>
      objects[0]?.legacy && Buffer.from(objects[0].legacy).toString();
    const old = await s.claim(s.a, "t/x");
    await s.store.destroy(s.a, [{ ...old, legacy: Buffer.from("numbers") }]);
    await s.store.destroy(s.b, [{ ...old, legacy: Buffer.from("of no owner") }]);
    assert.equal(legacyIn(await s.claim(s.a, "t/x")), "numbers");
    await s.end(s.a);
    const recovered = await s.claim(s.b, "t/x");
    assert.equal(legacyIn(recovered), "numbers");
    await s.store.save(s.b, [[snapshot(recovered, "state")]]);
    assert.equal(legacyIn(await s.claim(s.b, "t/x")), undefined);
  },

  async "the members of a destroyed Spot go back to the Entry Spot"(s) {
    const room = await s.claim(s.a, "room/r");
    const members = [await s.member(s.a, "t/x", room, true), await s.member(s.a, "t/y", room, false)];
    await s.store.destroy(s.a, [room]);
    for (const { key, epoch } of members) await s.expectAt(s.b, key, { owner: "a", epoch, spot: "", shared: false });
    assert.deepEqual((await s.claim(s.b, room.key)).members, []);
  },

  async "discard destroys only an object with no live owner"(s) {
    const room = await s.claim(s.a, "room/r");
    const actor = await s.member(s.a, "t/x", room, true);
    assert.equal(await s.store.discard(s.b, room), false);
    await s.end(s.a);
    assert.equal(await s.store.discard(s.b, { ...room, epoch: room.epoch + 1 }), false);
    assert.deepEqual([await s.store.discard(s.b, room), await s.store.discard(s.b, room)], [true, false]);
    assert.equal(await s.locate(s.b, room.key), undefined);
    await s.expectAt(s.b, actor.key, { spot: "", shared: false });
  },

  async "a list pages through one type in byte order"(s) {
    const keys = ["t/ ", "t/B", "t/a", "t/a/b", "t/é", "t/\uff5e", "t/😀", "t/😁"];
    for (const key of [...keys.toReversed(), "s/z", "t.x/a", "t0/a", "tt/a"]) await s.claim(s.a, key);
    const page = async (after: string, limit: number): Promise<string[]> =>
      (await s.store.list(s.b, "t", after, limit)).map(({ key }) => key);
    assert.deepEqual(await page("", 99), keys);
    assert.deepEqual(await page("", 2), keys.slice(0, 2));
    assert.deepEqual(await page("t/a", 4), keys.slice(3, 7));
    assert.deepEqual(await page("t/b", 1), ["t/é"]);
    assert.deepEqual(await page("t/😁", 9), []);
    assert.deepEqual(await s.store.list(s.b, "t", "", 1), [await s.locate(s.b, "t/ ")]);
  },

  async "ids with any characters stay apart"(s) {
    const ids = ["x", "X", "x ", "x\0", "x\0y", "x:y", "{x}", "%78", "x*", "x\r\n", "xÿ", "\ufeffx", "1", "1.0", "방"];
    const rooms = [];
    for (const id of ids) rooms.push(await s.claim(s.a, `room/${id}`));
    for (const room of rooms) await s.member(s.a, `t/${room.key}`, room, true);
    const keys = rooms.map(({ key }) => key);
    assert.deepEqual(
      await s.store.members(s.b, keys),
      keys.map((key) => [`t/${key}`]),
    );
  },

  async "one call takes ten thousand objects"(s) {
    const claims = Array.from({ length: 10_000 }, (_, id) => claimOf(`t/${id}`));
    const units = await s.store.claim(s.a, "many", claims);
    const objects = claims.map(({ key }, at) => ({ key, epoch: units[at]?.kind === "claimed" ? units[at].epoch : 0 }));
    assert.notEqual(await s.swap(s.b, s.a, objects), undefined);
    assert.equal((await s.store.list(s.c, "t", "", 20_000)).filter(({ owner }) => owner === "b").length, 10_000);
  },
};
