import { expect, test } from "vitest";
import { recordingLog } from "../fixtures/probes.ts";
import { defineActor, defineSpot } from "../index.ts";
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
