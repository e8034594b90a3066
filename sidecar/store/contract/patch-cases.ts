import assert from "node:assert/strict";
import type { Caller, Owned, Snapshot } from "../store.ts";
import { long, patched, snapshot, text } from "./scene.ts";
import type { Cases, ContractScene } from "./scene.ts";

async function save(s: ContractScene, host: Caller, ...group: Snapshot[]): Promise<void> {
  assert.deepEqual(await s.store.save(host, [group]), ["saved"]);
}

/** Claims the object, and asserts that its state is `long(middle)`. */
async function claimAs(s: ContractScene, host: Caller, key: string, middle: string): Promise<Owned> {
  const unit = await s.claim(host, key);
  assert.equal(text(unit.objects[0]?.snapshot?.bytes), long(middle));
  return unit;
}

/** An object of a's, whose state is `long("22")` after two patches. */
async function twicePatched(s: ContractScene, key: string): Promise<Owned> {
  const object = await s.claim(s.a, key);
  await save(s, s.a, snapshot(object, long("")));
  await save(s, s.a, patched(object, 1, "", "1"));
  await save(s, s.a, patched(object, 2, "1", "22"));
  return object;
}

/** A store that ignores patches, and keeps each snapshot's bytes, passes these too. */
export const patchCases: Cases = {
  async "a claim returns the whole snapshot, also after a repeated patch, a fence and a park without a snapshot"(s) {
    const object = await twicePatched(s, "t/x");
    await save(s, s.a, patched(object, 2, "1", "22"));
    const fenced = { key: object.key, epoch: (await s.swap(s.a, s.a, [object])) ?? 0 };
    assert.deepEqual(await s.store.save(s.a, [[patched(object, 3, "22", "late")]]), ["fenced"]);
    await save(s, s.a, { ...patched(fenced, 3, "22", "333"), wakeful: true });
    await s.end(s.a);
    assert.deepEqual(await s.wakeful(s.b), ["t/x"]);
    await s.park(s.b, [await claimAs(s, s.b, "t/x", "333")], { crashed: true });
    await claimAs(s, s.c, "t/x", "333");
  },

  async "a whole snapshot, a park with one and a destruction each end the patches before them"(s) {
    const [saved, parked, gone] = [
      await twicePatched(s, "t/x"),
      await twicePatched(s, "t/y"),
      await twicePatched(s, "t/z"),
    ];
    await save(s, s.a, snapshot(saved, long("whole")));
    await save(s, s.a, patched(saved, 1, "whole", "patched again"));
    await claimAs(s, s.a, saved.key, "patched again");
    await s.park(s.a, [], { objects: [{ ...parked, snapshot: snapshot(parked, long("parked")) }] });
    await claimAs(s, s.b, parked.key, "parked");
    await s.store.destroy(s.a, [gone]);
    assert.equal((await s.claim(s.b, gone.key)).objects[0]?.snapshot, undefined);
  },

  async "a group with a patch that does not follow on is never stored wrongly, or in part"(s) {
    const [x, y, blank] = [await twicePatched(s, "t/x"), await twicePatched(s, "t/y"), await s.claim(s.a, "t/z")];
    const groups = [[patched(x, 3, "22", "x"), patched(y, 4, "333", "y")], [patched(blank, 1, "", "z")]];
    const [gap, baseless] = await s.store.save(s.a, groups);
    await claimAs(s, s.a, x.key, gap === "unpatched" ? "22" : "x");
    await claimAs(s, s.a, y.key, gap === "unpatched" ? "22" : "y");
    if (baseless !== "unpatched") await claimAs(s, s.a, blank.key, "z");
  },

  async "a full store takes a whole snapshot of the same size in place of a patch"(s) {
    const object = await twicePatched(s, "t/x");
    await s.subject.setFull(true);
    try {
      const [outcome] = await s.store.save(s.a, [[patched(object, 3, "22", "33")]]);
      assert.notEqual(outcome, "full");
      if (outcome === "unpatched") await save(s, s.a, snapshot(object, long("33")));
      await claimAs(s, s.a, object.key, "33");
    } finally {
      await s.subject.setFull(false);
    }
  },
};
