import assert from "node:assert/strict";
import { limits } from "../../../common/limits.ts";
import type { Alteration, ImportOrder, StoredUnit } from "../store.ts";
import { bytes, long, patched, refused, snapshot, text } from "./scene.ts";
import type { Cases, ContractScene } from "./scene.ts";

const unitOf = (...keys: string[]): StoredUnit => ({
  objects: keys.map((key) => ({ key, generation: 1, snapshot: bytes(`old ${key}`), wakeful: true })),
  spot: "",
});

async function put(s: ContractScene, id: string, unit: StoredUnit, order?: Partial<ImportOrder>): Promise<Alteration> {
  const [alteration] = await s.store.importUnits(s.c, id, { units: [unit], overwrites: true, vacated: [], ...order });
  return alteration ?? assert.fail("no answer");
}

async function exported(s: ContractScene, ...keys: string[]): Promise<unknown[]> {
  const { units } = await s.store.exportUnits(s.c, keys);
  return units.map(({ objects, spot, backlog }) => [
    ...objects.map((object) => `${object.key}: ${text(object.snapshot)}`),
    spot,
    text(backlog),
  ]);
}

export const backupCases: Cases = {
  async "an export has each unit once and whole, with patches applied and a parked backlog"(s) {
    const [room, hall] = [await s.claim(s.a, "room/1"), await s.claim(s.a, "hall/1")];
    const [seated, guest] = [await s.member(s.a, "t/x", room, true), await s.member(s.a, "t/y", hall, false)];
    await s.claim(s.a, "t/unborn", { first: { id: "1", bytes: bytes("first") } });
    await s.store.save(s.a, [[snapshot(room, long("1")), snapshot(seated, "x")], [snapshot(guest, "y")]]);
    await s.store.save(s.a, [[patched(room, 1, "1", "2")]]);
    await s.park(s.a, [guest], { backlog: bytes("mail") });
    assert.deepEqual(await exported(s, "t/x", "t/none", "room/1", "t/unborn", "t/y"), [
      [`room/1: ${long("2")}`, "t/x: x", "", undefined],
      ["t/y: y", "hall/1", "mail"],
    ]);
    const all = await s.store.list(s.c, "", "hall/1", 2);
    assert.deepEqual(
      all.map(({ key }) => key),
      ["room/1", "t/unborn"],
    );
  },

  async "an export stops at its limit of bytes, and waits for the era to settle"(s) {
    const [x] = [await s.claim(s.a, "t/x"), await s.claim(s.a, "t/y")];
    await s.store.save(s.a, [[snapshot(x, "x".repeat(limits.claimBytes))]]);
    assert.equal((await s.store.exportUnits(s.c, ["t/x", "t/y"])).answered, 1);
    await s.restart();
    await refused(s.store.exportUnits(await s.comeBack(s.c), ["t/x"]), "unsettled");
  },

  async "an imported unit comes back as after a crash, and is wakeful once it has been roused"(s) {
    assert.equal((await put(s, "1", unitOf("room/1", "t/x"))).kind, "done");
    assert.deepEqual(await s.wakeful(s.a), []);
    await s.store.rouse(s.c, ["t/x", "t/none"]);
    assert.deepEqual(await s.wakeful(s.a), ["room/1"]);
    const { cause, crashes, objects } = await s.claim(s.a, "room/1");
    assert.deepEqual([cause, crashes], ["crashed", 0]);
    assert.deepEqual(
      objects.map((object) => [object.generation, object.imported, text(object.snapshot?.bytes)]),
      [
        [1, true, "old room/1"],
        [1, true, "old t/x"],
      ],
    );
    assert.equal((await put(s, "1", unitOf("room/1", "t/x"))).kind, "done");
    await s.expectAt(s.c, "room/1", { owner: "a" });
  },

  async "an import overwrites only when told to, and only what its owners have vacated"(s) {
    const [room, other] = [await s.claim(s.a, "room/1"), await s.claim(s.b, "room/2")];
    const [newcomer, strayed] = [await s.member(s.a, "t/y", room, true), await s.member(s.b, "t/x", other, true)];
    const unit = { ...unitOf("room/1", "t/x"), backlog: bytes("mail") };
    assert.equal((await put(s, "1", unit, { overwrites: false })).kind, "exists");
    const owned = [room, newcomer, other, strayed].map(({ key, epoch }) => ({ key, epoch }));
    assert.deepEqual(await put(s, "2", unit, { vacated: [room, other, { ...strayed, epoch: 1 }] }), {
      kind: "held",
      units: [
        { owner: "a", objects: owned.slice(0, 2) },
        { owner: "b", objects: owned.slice(2) },
      ],
    });
    assert.equal((await put(s, "3", unit, { vacated: owned })).kind, "done");
    assert.deepEqual(await s.store.save(s.a, [[snapshot(room, "late")]]), ["fenced"]);
    assert.deepEqual(await exported(s, "t/x"), [["room/1: old room/1", "t/x: old t/x", "", "mail"]]);
    await s.expectAt(s.c, "t/x", { owner: "", generation: strayed.generation });
    await s.expectAt(s.c, "t/y", { owner: "a", spot: "" });
    assert.deepEqual(await s.store.members(s.c, ["room/2"]), [[]]);
  },

  async "a full store takes no import, and purges all the same"(s) {
    await put(s, "1", unitOf("t/x"));
    await s.subject.setFull(true);
    assert.equal((await put(s, "2", unitOf("t/y"))).kind, "full");
    await s.store.purge(s.c, [{ key: "t/x", generation: 1 }], []);
    assert.deepEqual(await s.store.list(s.c, "", "", 9), []);
    await s.subject.setFull(false);
  },

  async "a purge waits for the owners of the object and of its members, and spares a later generation"(s) {
    const hall = await s.claim(s.a, "hall/1");
    const guest = await s.member(s.a, "t/x", hall, false);
    assert.equal((await s.store.purge(s.c, [hall], [hall]))[0]?.kind, "held");
    assert.deepEqual(await s.store.purge(s.c, [hall], [hall, guest]), [{ kind: "done" }]);
    await s.expectAt(s.c, "t/x", { spot: "" });
    const next = await s.claim(s.a, "hall/1");
    assert.deepEqual([next.cause, await s.store.purge(s.c, [hall], [next])], ["new", [{ kind: "done" }]]);
    await s.expectAt(s.c, "hall/1", { generation: next.generation });
  },

  async "legacies and letters are purged a few at a time"(s) {
    const letters = ["1", "2"].map((id) => ({ id, bytes: bytes(id) }));
    await s.store.destroy(s.a, [{ ...(await s.claim(s.a, "t/x")), legacy: bytes("numbers"), letters }]);
    assert.deepEqual([await s.store.purgeRemains(s.c, 1), await s.store.purgeRemains(s.c, 1)], [false, true]);
    assert.deepEqual(await s.store.letters(s.c, "a", "", 9), []);
    assert.equal((await s.claim(s.a, "t/x")).objects[0]?.legacy, undefined);
  },
};
