import { expect, test, vi } from "vitest";
import { limits } from "../../common/limits.ts";
import { defineActor } from "../../sdk/index.ts";
import { Rig } from "../fixtures/rig.ts";

const book = defineActor({
  type: "book",
  // So that each request makes exactly one write.
  durability: "periodic",
  checkpointMs: 3_600_000,
  state: () => ({ front: "", pages: Array.from({ length: 5_000 }, (_, page) => `page ${page}`) }),
  handlers: {
    async write(self, front: string) {
      self.state.front = front;
      await self.save();
    },
    read: ({ state }) => [state.front, state.pages.length],
  },
});
const served = { actors: [book] };

/** A book that has been saved once. `numbers` gives the patch of each write since it was last called, or 0 for a whole one. */
async function startBook(rig: Rig) {
  const pod = await rig.start(served);
  const ref = (await rig.start()).host.actor(book, "b");
  await ref.request("write", "");
  const { store } = rig.network;
  const seen = [];
  const realSave = store.save.bind(store);
  const noteAndSave = (caller, groups) => {
    seen.push(...groups.flat().map(({ patch }) => patch?.number ?? 0));
    return realSave(caller, groups);
  };
  const save = vi.spyOn(store, "save").mockImplementation(noteAndSave);
  const write = async (...fronts: string[]) => {
    for (const front of fronts) await ref.request("write", front);
  };
  const afterCrash = async ({ app } = pod) => {
    app.abort();
    await rig.start(served);
    return ref.request("read");
  };
  return { pod, store, save, noteAndSave, write, afterCrash, numbers: () => seen.splice(0) };
}

test("a large state is patched until the patches outgrow it", async () => {
  await using rig = new Rig();
  const { write, numbers, afterCrash } = await startBook(rig);
  await write(..."abcdef".split("").map((letter) => letter.repeat(15_000)), "last");
  expect(numbers()).toEqual([1, 2, 3, 4, 0, 1, 2]);
  expect(await afterCrash()).toEqual(["last", 5_000]);
});

test("the number of patches on one image is bounded", async () => {
  await using rig = new Rig();
  const { pod, numbers } = await startBook(rig);
  const { checkpoints, residents } = pod.sidecar.serving.parts;
  const images = [{ slot: residents.withKey("book/b").slot, bytes: new Uint8Array(2 ** 17), wakeful: false }];
  for (let count = 0; count < limits.patchesPerImage + 3; count++) {
    checkpoints.onCheckpoint({ id: 0, images, dones: [] });
    await rig.driver.advance(1);
  }
  expect(numbers().slice(-3)).toEqual([limits.patchesPerImage, 0, 1]);
});

test("a patch whose answer was lost is repeated, and counts once", async () => {
  await using rig = new Rig();
  const { save, noteAndSave, write, numbers, afterCrash } = await startBook(rig);
  save.mockImplementationOnce((...call) => noteAndSave(...call).then(() => Promise.reject(new Error("no answer"))));
  await write("one", "second");
  expect(numbers()).toEqual([1, 1, 2]);
  expect(await afterCrash()).toEqual(["second", 5_000]);
});

test("a write that meets a new era is repeated whole", async () => {
  await using rig = new Rig();
  const { store, save, noteAndSave, write, numbers, afterCrash } = await startBook(rig);
  await write("a");
  const older = store.copy();
  await write("bb");
  save.mockImplementationOnce((...call) => (store.restart(older), noteAndSave(...call)));
  await write("ccc");
  expect(numbers().slice(0, 4)).toEqual([1, 2, 3, 0]);
  await rig.driver.advance(2_000);
  expect(await afterCrash()).toEqual(["ccc", 5_000]);
});

test("a new era and a new owner each begin with a whole image", async () => {
  await using rig = new Rig();
  const { pod, store, write, numbers, afterCrash } = await startBook(rig);
  await write("a");
  store.restart(store.copy());
  await rig.driver.advance(2_000);
  expect(numbers()).toEqual([1, 0]);
  const next = await rig.start(served);
  await pod.host.relocate();
  await write("bb", "ccc");
  expect(numbers().slice(0, 2)).toEqual([0, 1]);
  expect(await afterCrash(next)).toEqual(["ccc", 5_000]);
});

test("after the store has declined a patch, images go whole for a while", async () => {
  await using rig = new Rig();
  const { store, write, numbers } = await startBook(rig);
  await write("aa");
  store.isFull = true;
  await write("bb", "cc");
  store.isFull = false;
  expect(numbers()).toEqual([1, 2, 0, 0]);
  await rig.driver.advance(6_000);
  await write("dd");
  expect(numbers()).toEqual([1]);
});
