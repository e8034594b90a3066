import { expect, test, vi } from "vitest";
import { sleep } from "../../common/clock.ts";
import { defineActor, defineSpot } from "../../sdk/index.ts";
import { Rig } from "../fixtures/rig.ts";

const handlers = {
  async write(self, text: string) {
    self.state.text = text;
    return self.save().then(
      () => "saved",
      (error) => `${error.code}: ${error.message}`,
    );
  },
  read: (self) => self.state.text,
};
const note = defineActor({
  type: "note",
  // So that only `save()` writes.
  durability: "periodic",
  checkpointMs: 3_600_000,
  state: () => ({ text: "" }),
  handlers: { ...handlers, join: (self) => self.join(self.spot("board", "b")) },
});
const board = defineSpot({
  type: "board",
  durability: "periodic",
  members: [note],
  state: () => ({ text: "" }),
  handlers,
});
const served = { actors: [note], spots: [board] };
const isFull = expect.stringMatching(/^StoreUnavailable: the store is full/);

test("a checkpoint that a full store refuses fails at once, and lands when there is room", async () => {
  await using rig = new Rig();
  const { store } = rig.network;
  const { host, app, sidecar } = await rig.start(served);
  const ref = host.actor(note, "n");
  await ref.request("write", "short");
  store.isFull = true;
  expect(await ref.request("write", "other")).toBe("saved");
  const [longer, startMs] = ["longer".repeat(100), rig.now()];
  expect(await ref.request("write", longer).catch((error) => `${error.code}: ${error.message}`)).toEqual(isFull);
  expect(rig.now() - startMs).toBeLessThan(10);

  await rig.driver.advance(60_000);
  expect(sidecar.admin.status().checkpointAgeMs).toBeGreaterThanOrEqual(60_000);
  store.isFull = false;
  await rig.driver.advance(4_000);
  app.abort();
  expect(await (await rig.start(served)).host.actor(note, "n").request("read")).toBe(longer);
});

test("a full store is asked once for a new object, however many hosts there are", async () => {
  await using rig = new Rig();
  const { store } = rig.network;
  const [{ host }] = [await rig.start(served), await rig.start(served), await rig.start(served)];
  store.isFull = true;
  const claim = vi.spyOn(store, "claim");
  await expect(host.actor(note, "n").request("read")).rejects.toMatchObject({
    code: "StoreUnavailable",
    message: expect.stringMatching(/the store is full.*note\/n cannot be created/),
    mayHaveRun: false,
  });
  expect(claim).toHaveBeenCalledTimes(1);
  store.isFull = false;
  expect(await host.actor(note, "n").request("read")).toBe("");
});

/** A board with the member n, and the writer of their host. */
async function startBoard(rig: Rig) {
  const pod = await rig.start(served);
  await pod.host.spot(board, "b").create();
  await pod.host.actor(note, "n").request("join");
  await rig.driver.advance(6_000);
  const { residents, checkpoints, app } = pod.sidecar.serving.parts;
  const answers = [];
  const send = app.send.bind(app);
  app.send = (frame, bytes) => {
    if (frame.case === "saved") answers.push([frame.value.id, frame.value.failure?.code, rig.now()]);
    else send(frame, bytes);
  };
  const checkpoint = (id: number, sizes: Record<string, number>) => {
    const image = ([key, size]) => ({ slot: residents.withKey(key).slot, bytes: new Uint8Array(size), wakeful: false });
    checkpoints.onCheckpoint({ id, images: Object.entries(sizes).map(image), dones: [] });
  };
  return { residents, checkpoint, answers };
}

const sizesIn = ([, groups]) => groups.map((group) => group.map(({ key, bytes }) => `${key} ${bytes.length}`));

test("the writer repeats what a full store refused ever more slowly, until there is room", async () => {
  await using rig = new Rig();
  const { residents, checkpoint } = await startBoard(rig);
  rig.network.store.isFull = true;
  const save = vi.spyOn(rig.network.store, "save");
  checkpoint(1, { "note/n": 5_000 });
  await rig.driver.advance(60_000);
  expect(save.mock.calls.length).toBeLessThan(25);
  expect(residents.withKey("note/n").unsavedImage).toBeDefined();
  rig.network.store.isFull = false;
  await rig.driver.advance(4_000);
  expect(residents.withKey("note/n").unsavedImage).toBeUndefined();
});

test("a later checkpoint of a unit is not stored without an earlier one that was refused", async () => {
  await using rig = new Rig();
  const { checkpoint, answers } = await startBoard(rig);
  rig.network.store.isFull = true;
  checkpoint(1, { "note/n": 5_000 });
  await rig.driver.advance(1);
  rig.network.store.isFull = false;
  const save = vi.spyOn(rig.network.store, "save");
  checkpoint(2, { "board/b": 1 });
  await rig.driver.advance(10_000);
  expect(save.mock.calls.map(sizesIn)).toEqual([[["note/n 5000", "board/b 1"]]]);
  expect(answers).toMatchObject([
    [1, "StoreUnavailable", expect.anything()],
    [2, undefined, expect.anything()],
  ]);
});

test("the repeat of an unanswered call does not store part of a later checkpoint", async () => {
  await using rig = new Rig();
  const { checkpoint } = await startBoard(rig);
  const save = vi.spyOn(rig.network.store, "save").mockRejectedValueOnce(new Error("no answer"));
  checkpoint(1, { "board/b": 1 });
  await rig.driver.advance(1);
  checkpoint(2, { "board/b": 2, "note/n": 2 });
  await rig.driver.advance(1_000);
  expect(save.mock.calls.map(sizesIn)).toEqual([[["board/b 1"]], [["board/b 1"]], [["board/b 2", "note/n 2"]]]);
});

test.each([
  ["before", 0, 10],
  ["after", 8, 16],
])("a write that a fence overtook is repeated at once, if the fence is answered %s it", async (_, lateMs, mostMs) => {
  await using rig = new Rig();
  const { residents, checkpoint, answers } = await startBoard(rig);
  const { store } = rig.network;
  const object = residents.withKey("board/b");
  const save = store.save.bind(store);
  vi.spyOn(store, "save").mockImplementationOnce(async (caller, groups) => {
    const [epoch] = await store.swap(caller, "fence", caller.incarnation, [{ objects: [object] }]);
    rig.driver.clock.after(lateMs, () => residents.setEpoch(object, epoch));
    await sleep(rig.driver.clock, 5);
    checkpoint(2, { "board/b": 2 });
    return save(caller, groups);
  });
  const startMs = rig.now();
  checkpoint(1, { "board/b": 1 });
  await rig.driver.advance(200);
  expect(answers.map(([id, code]) => [id, code])).toEqual([
    [1, undefined],
    [2, undefined],
  ]);
  expect(answers[1][2] - startMs).toBeLessThanOrEqual(mostMs);
});
