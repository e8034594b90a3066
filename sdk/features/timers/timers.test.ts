import { expect, test } from "vitest";
import { limits } from "../../../common/limits.ts";
import { gate, recordingLog } from "../../fixtures/probes.ts";
import { defineActor } from "../../index.ts";
import { startTestFleet } from "../../testing/index.ts";

async function setUp(options = {}, onTick = () => undefined) {
  const ticks = [];
  const { opened, open } = gate();
  const clock = defineActor({
    type: "clock",
    state: () => ({}),
    handlers: {
      set: (self, timer) => self.timers.set("tick", timer),
      clear: (self, key) => self.timers.clear("tick", key),
      remaining: (self) => self.timers.remainingMs("tick"),
      block: () => opened,
      save: (self) => self.save(),
    },
    timers: { tick: (self, tick) => (ticks.push({ ...tick, at: fleet.now() - startedAt }), onTick(self, tick)) },
  });
  const fleet = await startTestFleet({ actors: [clock], ...options });
  const ref = await fleet.create(clock);
  const startedAt = fleet.now();
  return { fleet, ref, ticks, open, [Symbol.asyncDispose]: () => fleet.close() };
}

test.each([
  [
    {},
    [
      [350, 3, 2],
      [400, 4, 0],
      [500, 5, 0],
    ],
  ],
  [
    { overrun: "catch-up" },
    [
      [350, 1, 0],
      [350, 2, 0],
      [350, 3, 0],
      [400, 4, 0],
      [500, 5, 0],
    ],
  ],
  [
    { overrun: "catch-up", catchUpMax: 1 },
    [
      [350, 2, 1],
      [350, 3, 0],
      [400, 4, 0],
      [500, 5, 0],
    ],
  ],
  [
    { overrun: "delay" },
    [
      [350, 1, 0],
      [450, 2, 0],
    ],
  ],
  [
    { mode: "fixed-delay" },
    [
      [350, 1, 0],
      [450, 2, 0],
    ],
  ],
])("a 100 ms timer with %j that is held up for 350 ms", async (options, expected) => {
  await using test = await setUp();
  await test.ref.request("set", { everyMs: 100, ...options });
  void test.ref.send("block");
  await test.fleet.advance(350);
  test.open();
  await test.fleet.settle();
  await test.fleet.advance(170);
  expect(test.ticks.map(({ at, index, skipped }) => [at, index, skipped])).toEqual(expected);
  expect(test.ticks[0].elapsedMs).toBe(350);
});

test("a fixed-delay timer counts from the end of its tick", async () => {
  const slow = gate();
  await using test = await setUp({}, () => slow.opened);
  await test.ref.request("set", { everyMs: 100, mode: "fixed-delay" });
  await test.fleet.advance(130);
  slow.open();
  await test.fleet.settle();
  await test.fleet.advance(120);
  expect(test.ticks.map(({ at }) => at)).toEqual([100, 230]);
});

test("a fixed-rate timer does not drift, though it moves after every tick", async () => {
  await using test = await setUp({ moveAfterEveryTurn: true });
  await test.ref.request("set", { everyMs: 1_000 / 30, payload: new Set(["kept"]) });
  await test.fleet.advance(5_010);
  expect(test.ticks).toHaveLength(150);
  for (const { at, index, payload } of test.ticks) {
    expect(Math.abs(at - (index * 1_000) / 30)).toBeLessThanOrEqual(1.001);
    expect(payload).toEqual(new Set(["kept"]));
  }
});

test("setting a repeating timer again keeps it going, and a one-shot starts over", async () => {
  await using test = await setUp();
  for (let count = 0; count < 5; count++) {
    await test.ref.request("set", { everyMs: 100 });
    await test.ref.request("set", { afterMs: 100, key: "once" });
    await test.ref.request("set", { afterMs: 100, key: "never" });
    await test.fleet.advance(60);
  }
  expect(await test.ref.request("clear", "never")).toBe(true);
  await test.fleet.advance(60);
  expect(test.ticks.map(({ at, index, key }) => [at, index, key])).toEqual([
    [100, 1, ""],
    [200, 2, ""],
    [300, 3, ""],
    [340, 1, "once"],
  ]);
});

test("a tick that waits behind the turn that clears its timer never runs", async () => {
  const slow = gate();
  await using test = await setUp({}, (self) => slow.opened.then(() => self.timers.clear("tick", "second")));
  await test.ref.request("set", { afterMs: 10 });
  await test.ref.request("set", { afterMs: 20, key: "second" });
  await test.fleet.advance(50);
  slow.open();
  await test.fleet.advance(50);
  expect(test.ticks).toHaveLength(1);
});

test.each([
  ["continue", 3],
  ["stop", 1],
])("a tick that throws is logged, and onError: %s decides", async (onError, count) => {
  const log = recordingLog();
  await using test = await setUp({ log }, () => Promise.reject(new Error("broken")));
  await test.ref.request("set", { everyMs: 100, onError });
  await test.fleet.advance(350);
  expect(test.ticks).toHaveLength(count);
  expect(log.lines.filter(({ level }) => level === "error")).toHaveLength(count);
});

test("a parked timer resumes with the time that it had left, with nobody calling and no flood", async () => {
  await using test = await setUp({ hosts: 1 });
  await test.ref.request("set", { everyMs: 100, overrun: "catch-up" });
  await test.fleet.advance(250);
  await test.fleet.hosts[0].shutdown();
  await test.fleet.advance(30_000);
  await test.fleet.addHost();
  await test.fleet.until(() => test.ticks.length >= 4);
  expect(test.ticks.slice(2)).toMatchObject([
    { index: 3, skipped: 0 },
    { index: 4, skipped: 0 },
  ]);
  expect(test.ticks[3].at - test.ticks[2].at).toBe(100);
});

test("a crash does not put a long timer back to its checkpoint", async () => {
  await using test = await setUp();
  await test.ref.request("set", { afterMs: 60_000 });
  await test.fleet.advance(40_000);
  await test.fleet.crash(test.ref);
  await test.fleet.advance(25_000);
  expect(test.ticks).toHaveLength(1);
  expect(Math.abs(test.ticks[0].at - 60_000)).toBeLessThan(100);
});

test("a tick that saves is not repeated after a crash", async () => {
  await using test = await setUp({}, (self) => self.save());
  await test.ref.request("set", { everyMs: 1_000 });
  await test.fleet.advance(1_100);
  await test.fleet.crash(test.ref);
  expect(await test.ref.request("remaining")).toBeGreaterThan(0);
  await test.fleet.advance(1_000);
  expect(test.ticks.map(({ index }) => index)).toEqual([1, 2]);
});

test.each([
  [{}, /afterMs.*everyMs/],
  [{ everyMs: 0 }, /everyMs/],
  [{ afterMs: "5" }, /afterMs/],
  [{ every: 5 }, /`every` is not an option/],
  [{ everyMs: 5, overrun: "burst" }, /overrun/],
])("the options %j are refused", async (options, cause) => {
  await using test = await setUp();
  await expect(test.ref.request("set", options)).rejects.toThrow(cause);
});

test("the number of timers is bounded", async () => {
  await using test = await setUp();
  const set = (key) => test.ref.request("set", { afterMs: 1e6, key: String(key) });
  await Promise.all(Array.from({ length: limits.timersPerObject }, (_, key) => set(key)));
  await expect(set("one more")).rejects.toThrow(/1024 timers/);
  await set(0);
});
