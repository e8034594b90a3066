import { expect, test } from "vitest";
import { recordingLog } from "../fixtures/probes.ts";
import { defineActor, defineClass, defineSpot } from "../index.ts";
import { startTestFleet } from "../testing/index.ts";

const room = defineSpot({ type: "room", state: () => ({}), handlers: { size: (self) => self.members.size } });
const deeds = {
  "sets a timer": (self) => self.timers.set("ring", { afterMs: 100, key: "new" }),
  "clears a timer": (self) => self.timers.clear("ring"),
  "replaces a timer": (self) => self.timers.set("ring", { afterMs: 90_000 }),
  "joins a room": (self) => self.join(self.spot(room, "r")),
  "destroys its object": (self) => self.destroy(),
  nothing() {},
};
const thing = defineActor({
  type: "thing",
  state: () => ({ rung: [], got: [], padding: "" }),
  onCreate(self, padding) {
    self.state.padding = "x".repeat(padding);
    self.timers.set("ring", { afterMs: 1_000 });
  },
  timers: { ring: (self, { key }) => self.state.rung.push(key) },
  handlers: {
    spoil(self, deed) {
      deeds[deed](self);
      self.state.bad = () => {};
    },
    take: (self, number) => void self.state.got.push(number),
    read: ({ state: { rung, got } }) => ({ rung, got }),
  },
  onRecover() {},
});

const start = () => startTestFleet({ actors: [thing], spots: [room], log: recordingLog() });

test.each(Object.keys(deeds).flatMap((deed) => [0, 50_000].map((padding) => [deed, padding])))(
  "a turn that %s and leaves a bad value is undone whole (%i bytes)",
  async (deed, padding) => {
    await using fleet = await start();
    const [ref, spot] = [await fleet.actor(thing, "a").create(padding), await fleet.spot(room, "r").create()];
    await expect(ref.request("spoil", deed)).rejects.toThrow(/state\.bad is a function.*undone/);
    await fleet.advance(5_000);
    expect(await ref.request("read")).toEqual({ rung: [""], got: [] });
    expect(await spot.request("size")).toBe(0);
  },
);

test("the sends that share a capture with such a turn still run once and in order", async () => {
  await using fleet = await start();
  const ref = await fleet.actor(thing, "a").create(50_000);
  const sends = [ref.send("take", 1), ref.send("take", 2), ref.send("spoil", "nothing"), ref.send("take", 3)];
  await Promise.allSettled(sends);
  await fleet.advance(5_000);
  expect(await ref.request("read")).toEqual({ rung: [""], got: [1, 2, 3] });
});

class Doc {
  isFreed = false;
}
const classes = [
  defineClass(Doc, { name: "Doc", encode: (doc) => (doc.isFreed ? JSON.parse("freed") : 1), decode: () => new Doc() }),
];

test("an `onClose` that frees part of the state still gets its last send out", async () => {
  const bank = defineActor({
    type: "bank",
    state: () => ({ gold: 0 }),
    handlers: { put: (self, gold) => (self.state.gold += gold) },
  });
  const saver = defineActor({
    type: "saver",
    classes,
    state: () => ({ doc: new Doc() }),
    onClose(self) {
      void self.actor(bank, "b").send("put", 5);
      self.state.doc.isFreed = true;
    },
  });
  await using fleet = await startTestFleet({ actors: [bank, saver], log: recordingLog() });
  await fleet.actor(bank, "b").create();
  await (await fleet.actor(saver, "s").create()).destroy();
  await fleet.advance(1_000);
  expect(await fleet.actor(bank, "b").request("put", 0)).toBe(5);
});

test("objects share no part of their first state, also beside an instance that encodes itself", async () => {
  const defaults = { items: [] };
  const made = [];
  const state = () => ({ ...defaults, doc: (made[0] = new Doc()) });
  const add = (self) => [self.state.items.push("sword"), self.state.doc === made[0]];
  await using fleet = await startTestFleet({
    actors: [defineActor({ type: "hero", classes, state, handlers: { add } })],
  });
  for (const id of ["x", "y"]) expect(await (await fleet.actor("hero", id).create()).request("add")).toEqual([1, true]);
});

test("a kick is undone with its turn", async () => {
  const guest = defineActor({
    type: "guest",
    state: () => ({}),
    handlers: { enter: (self) => self.join(self.spot("inn", "i")) },
  });
  const handlers = {
    kick: (self) => (self.members.get("g").kick(), void (self.state.f = () => {})),
    size: (self) => self.members.size,
  };
  const inn = defineSpot({ type: "inn", state: () => ({}), handlers });
  await using fleet = await startTestFleet({ actors: [guest], spots: [inn], log: recordingLog() });
  const room = await fleet.spot(inn, "i").create();
  await (await fleet.actor(guest, "g").create()).request("enter");
  await fleet.advance(100);
  await expect(room.request("kick")).rejects.toThrow("undone");
  await fleet.advance(5_000);
  expect(await room.request("size")).toBe(1);
});
