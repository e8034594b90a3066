import { describe, expect, test } from "vitest";
import { Rig } from "../../sidecar/fixtures/rig.ts";
import { gate, recordingLog } from "../fixtures/probes.ts";
import { defineActor, defineSpot } from "../index.ts";
import { ignore } from "../link/calls.ts";
import { startTestFleet } from "../testing/index.ts";

const defineThing = (own = {}, handlers = {}) =>
  defineActor({
    type: "thing",
    state: () => ({ total: 0, ticks: 0 }),
    handlers: {
      add: (self, amount) => (self.state.total += amount),
      read: (self) => self.state,
      recovered: (self) => self.recovered,
      tick: (self) => self.timers.set("tick", { everyMs: 1_000 / 30 }),
      spoil(self) {
        self.state.total += 100;
        self.state.problem = new WeakMap();
        self.state.list = [() => {}];
      },
      ...handlers,
    },
    timers: { tick: (self) => self.state.ticks++ },
    onRecover() {},
    ...own,
  });

async function setUp(thing, options = {}) {
  const log = recordingLog();
  const fleet = await startTestFleet({ actors: [thing], hosts: 3, latencyMs: 1, log, ...options });
  return { fleet, log, ref: fleet.actor("thing", "one"), [Symbol.asyncDispose]: () => fleet.close() };
}

describe("through a crash", () => {
  test.each(["confirmed", "real-time"])("a %s object keeps every change that it answered", async (durability) => {
    await using the = await setUp(defineThing({ durability }));
    for (let total = 1; total <= 3; total++) {
      expect(await the.ref.request("add", 1)).toBe(total);
      await the.fleet.crash(the.ref);
      await the.fleet.addHost();
    }
    expect(await the.ref.request("read")).toMatchObject({ total: 3 });
  });

  test.each([0, 330, 790, 2_500])("a 30 Hz object goes back by at most 30 ticks (crash at %i ms)", async (afterMs) => {
    let [highest, recoveredAt] = [0, undefined];
    const timers = { tick: (self) => (highest = ++self.state.ticks) };
    const onRecover = (self) => (recoveredAt = highest - self.state.ticks);
    await using the = await setUp(defineThing({ timers, onRecover }));
    await the.ref.request("tick");
    await the.fleet.advance(3_000 + afterMs);
    await the.fleet.crash(the.ref);
    await the.fleet.until(() => recoveredAt !== undefined);
    expect(recoveredAt).toBeLessThanOrEqual(30);
  });

  test("a turn that has made a call does not run again, and onRecover names it", async () => {
    const ids = [];
    async function pay(self) {
      ids.push(self.messageId);
      self.state.total += 5;
      await self.actor("thing", "other").request("read");
      await gate().opened;
    }
    await using the = await setUp(defineThing({}, { pay }));
    await the.ref.request("read");
    const paid = the.ref.request("pay").catch(({ code }) => code);
    await the.fleet.advance(100);
    await the.fleet.crash(the.ref);
    expect(await paid).toBe("OutcomeUnknown");
    expect(await the.ref.request("recovered")).toMatchObject({ interrupted: { handler: "pay", messageId: ids[0] } });
    expect([ids.length, (await the.ref.request("read")).total]).toEqual([1, 5]);
  });

  test("an object that answered after it asked for its destruction is destroyed", async () => {
    let hangs = true;
    const handlers = { quit: (self) => self.destroy(), hang: () => hangs && gate().opened };
    await using the = await setUp(defineThing({}, handlers));
    await the.ref.request("add", 1);
    const quit = the.ref.request("quit");
    the.ref.request("hang").catch(ignore);
    await quit;
    hangs = false;
    await the.fleet.crash(the.ref);
    await the.fleet.advance(1_000);
    expect(await the.ref.find()).toBeUndefined();
  });
});

describe("while the store is away", () => {
  test("no reply and no call gets out, later turns run, and all of it follows when the store is back", async () => {
    await using rig = new Rig();
    const ran = [];
    const tell = (self, number) => (ran.push(number), void self.actor("thing", "other").send("note", number));
    const { host } = await rig.start({ actors: [defineThing({}, { tell, note: (_, n) => ran.push(`note ${n}`) })] });
    await Promise.all(["one", "other"].map((id) => host.actor("thing", id).request("read")));
    const mend = rig.cutStore();
    for (const number of [1, 2])
      void host
        .actor("thing", "one")
        .request("tell", number)
        .then(() => ran.push(`reply ${number}`));
    await rig.driver.advance(1_000);
    expect(ran).toEqual([1, 2]);
    mend();
    await rig.driver.advance(2_000);
    expect(ran.slice(2).map(String).toSorted()).toEqual(["note 1", "note 2", "reply 1", "reply 2"]);
  });

  test("a request's failure names the store", async () => {
    await using rig = new Rig();
    const { host } = await rig.start({ actors: [defineThing()] });
    await host.actor("thing", "one").request("read");
    const mend = rig.cutStore();
    await expect(host.actor("thing", "one").request("add", 1, { timeoutMs: 2_000 })).rejects.toMatchObject({
      message: expect.stringContaining("the store"),
      mayHaveRun: true,
    });
    mend();
  });
});

test("a full store fails a growing state at once and by name, and the object is saved when there is room", async () => {
  await using rig = new Rig();
  const { host } = await rig.start({ actors: [defineThing()] });
  const ref = host.actor("thing", "one");
  await ref.request("add", 1);
  rig.network.store.isFull = true;
  const before = rig.now();
  await expect(ref.request("add", 1e9)).rejects.toMatchObject({ message: expect.stringMatching(/full/) });
  expect(rig.now() - before).toBeLessThan(100);
  rig.network.store.isFull = false;
  expect(await ref.request("add", 1)).toBe(1e9 + 2);
});

test.each([
  ["fails an answer while it is still full", true, { code: "StoreUnavailable", mayHaveRun: true }],
  ["gives an answer once it has room", false, { total: 1e9 + 2 }],
])("a unit that leaves after the store has refused it %s", async (_, isStillFull, outcome) => {
  await using rig = new Rig();
  const app = { actors: [defineThing({ durability: "real-time" })] };
  const { host } = await rig.start(app);
  const ref = host.actor("thing", "one");
  await ref.request("add", 1);
  await rig.start(app);
  rig.network.store.isFull = true;
  await expect(ref.request("add", 1e9)).rejects.toThrow(/full/);
  const answer = ref.request("add", 1).then(
    (total) => ({ total }),
    (error) => error,
  );
  await rig.driver.advance(20);
  rig.network.store.isFull = isStillFull;
  expect(await host.relocate()).toMatchObject({ moved: 1 });
  expect(await answer).toMatchObject(outcome);
});

test("a store that was full for a moment holds a busy object's sends up for no more than a moment", async () => {
  await using rig = new Rig();
  const pass = (self) =>
    void self
      .actor("thing", "two")
      .send("add", (self.state.total += 1e9))
      .catch(ignore);
  const { host } = await rig.start({ actors: [defineThing({}, { pass })] });
  const [one, two] = ["one", "two"].map((id) => host.actor("thing", id));
  await Promise.all([one, two].map((ref) => ref.request("add", 0)));
  rig.network.store.isFull = true;
  for (let count = 0; count < 8; count++) await expect(one.request("pass")).rejects.toThrow(/full/);
  rig.network.store.isFull = false;
  await rig.driver.advance(1_000);
  expect((await two.request("read")).total).toBe(36e9);
});

describe("a turn that leaves state which cannot be saved", () => {
  test("fails with every bad path, and its confirmed object goes back", async () => {
    await using the = await setUp(defineThing());
    await the.ref.request("add", 1);
    const { code, message } = await the.ref.request("spoil").catch((error) => error);
    expect([code, message]).toEqual(["NotSerializable", expect.stringMatching(/state\.problem.*state\.list\[0\]/)]);
    await the.fleet.move(the.ref);
    expect(await the.ref.request("read")).toEqual({ total: 1, ticks: 0 });
  });

  test("is reported, and its real-time object is saved without the bad values", async () => {
    await using the = await setUp(defineThing({ durability: "real-time" }));
    await the.ref.request("spoil");
    expect(the.log.lines.find(({ level }) => level === "error").err.message).toContain("state.problem");
    await the.fleet.crash(the.ref);
    expect(await the.ref.request("add", 0)).toBe(100);
  });

  test.each(["confirmed", "real-time"])(
    "costs the others in a %s room nothing at a planned stop",
    async (durability) => {
      const thing = defineThing(
        {},
        { enter: (self) => self.join(self.spot("room", "r"), undefined, { orCreate: true }) },
      );
      const room = defineSpot({ type: "room", durability, state: () => ({}) });
      await using the = await setUp(thing, { spots: [room] });
      const mate = the.fleet.actor("thing", "mate");
      for (const each of [the.ref, mate]) await each.request("enter").then(() => the.fleet.advance(200));
      await the.ref.request("spoil").catch(ignore);
      await mate.request("add", 101);
      await the.fleet.terminate(the.fleet.hostOf(mate));
      expect(await mate.request("add", 0)).toBe(101);
    },
  );
});
