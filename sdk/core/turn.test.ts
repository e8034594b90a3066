import { AsyncLocalStorage } from "node:async_hooks";
import { describe, expect, test } from "vitest";
import { gate, recordingLog } from "../fixtures/probes.ts";
import { defineActor } from "../index.ts";
import { ignore } from "../link/calls.ts";
import { startTestFleet } from "../testing/index.ts";

async function setUp(handlers, own = {}, options = {}) {
  const thing = defineActor({
    type: "thing",
    state: () => ({ got: [], inner: { late: false } }),
    ...own,
    handlers: { take: (self, value) => void self.state.got.push(value), read: (self) => self.state, ...handlers },
  });
  const log = recordingLog();
  const fleet = await startTestFleet({ actors: [thing], log, ...options });
  const errors = () => log.lines.filter(({ level }) => level === "error");
  return { fleet, thing, errors, ref: fleet.actor(thing, "a"), [Symbol.asyncDispose]: () => fleet.close() };
}

describe("a turn that does not end", () => {
  test("fails after a minute, its late code has no effect, and its object goes on", async () => {
    const late = gate();
    let thrown;
    async function stall(self) {
      const { inner } = self.state;
      await late.opened;
      inner.late = true;
      thrown = await self
        .actor("thing", "a")
        .send("take", "late")
        .catch(({ code }) => code);
    }
    await using the = await setUp({ stall });
    const stalled = the.ref.request("stall", undefined, { timeoutMs: 90_000 }).catch((error) => error);
    await the.ref.send("take", 1);
    await the.fleet.advance(59_000);
    expect(the.errors()).toEqual([]);
    await the.fleet.advance(2_000);
    expect(await stalled).toMatchObject({ code: "HandlerFailed", message: expect.stringContaining("had not ended") });
    late.open();
    await the.fleet.advance(100);
    expect([await the.ref.request("read"), thrown]).toEqual([{ got: [1], inner: { late: false } }, "TurnEnded"]);
  });

  test("does not keep its object from being destroyed, or from starting anew", async () => {
    let starts = 0;
    const own = { turnTimeoutMs: 100, onStart: () => ++starts === 1 && gate().opened, onClose: () => gate().opened };
    await using the = await setUp({}, own);
    await expect(the.ref.request("read")).rejects.toMatchObject({ code: "HandlerFailed" });
    await the.ref.request("read");
    await the.ref.destroy();
    expect([starts, await the.ref.find()]).toEqual([2, undefined]);
  });

  test("runs again on the next host if it is a send that only a termination has cut short", async () => {
    let runs = 0;
    async function pay(self) {
      self.state.got.push("began");
      if (++runs === 1) await gate().opened;
      self.state.got.push("paid");
    }
    await using the = await setUp({ pay });
    await the.ref.request("take", 0);
    await Promise.all([the.ref.send("pay"), the.ref.send("take", 1)]);
    await Promise.all([the.fleet.terminate(the.fleet.hostOf(the.ref)), the.fleet.advance(31_000)]);
    expect((await the.ref.request("read")).got).toEqual([0, "began", "paid", 1]);
  });

  test("does not keep its unit from being parked, although the hook behind it hangs too", async () => {
    const own = { durability: "periodic", checkpointMs: 1e6, onUndelivered: () => gate().opened };
    const stall = (self) => (
      void self.actor("thing", "a").send("missing").catch(ignore),
      void self.spot("thing", "b").send("x").catch(ignore),
      gate().opened
    );
    await using the = await setUp({ stall }, own);
    await the.ref.request("take", 5);
    await the.ref.send("stall");
    await Promise.all([the.fleet.terminate(the.fleet.hostOf(the.ref)), the.fleet.advance(35_000)]);
    expect((await the.ref.request("read")).got).toEqual([5]);
  });

  test("cannot reach a real-time state through a value that the codec refuses", async () => {
    const late = gate();
    async function stall({ state }) {
      await (state.pending = late.opened);
      state.inner.late = true;
    }
    await using the = await setUp({ stall }, { durability: "real-time", turnTimeoutMs: 100 });
    await the.ref.request("stall").catch(ignore);
    late.open();
    await the.fleet.advance(100);
    expect((await the.ref.request("read")).inner).toEqual({ late: false });
  });

  test.each(["stall", "spoil"])("has the hooks renew `local`, as does a turn that is undone: %s", async (mistake) => {
    const heard = [];
    const open = (self) => void heard.push((self.local.line = "open"));
    const own = {
      turnTimeoutMs: 100,
      local: () => ({}),
      onStart: open,
      onArrive: open,
      onClose: () => heard.push("closed"),
    };
    const handlers = {
      stall: () => gate().opened,
      spoil: (self) => void (self.state.f = ignore),
      line: (self) => self.local.line,
    };
    await using the = await setUp(handlers, own);
    await the.ref.request("take", 0);
    await the.ref.request(mistake).catch(ignore);
    expect([await the.ref.request("line"), heard]).toEqual(["open", ["open", "closed", "open"]]);
  });

  test("costs the messages behind it nothing at a termination", async () => {
    await using the = await setUp({ stall: () => gate().opened }, { turnTimeoutMs: Infinity });
    await the.ref.request("take", 0);
    the.ref.request("stall").catch(ignore);
    const behind = the.ref.request("take", 1, { timeoutMs: 90_000 });
    await the.fleet.advance(10);
    await Promise.all([the.fleet.terminate(the.fleet.hostOf(the.ref)), the.fleet.advance(31_000), behind]);
    expect((await the.ref.request("read")).got).toEqual([0, 1]);
  });
});

test("no turn sees another's AsyncLocalStorage store", async () => {
  const storage = new AsyncLocalStorage();
  const enter = async (self) => (
    storage.enterWith("mine"),
    self.timers.set("look", { afterMs: 1 }),
    await Promise.resolve()
  );
  const look = (self) => void self.state.got.push(storage.getStore());
  await using the = await setUp({ enter, look }, { timers: { look } });
  await Promise.all([the.ref.request("enter"), the.ref.request("look")]);
  await the.fleet.advance(10);
  expect((await the.ref.request("read")).got).toEqual([undefined, undefined]);
});

test("self.now() follows the kit's clock", async () => {
  await using the = await setUp({ now: (self) => self.now() });
  const before = await the.ref.request("now");
  await the.fleet.advance(5_000);
  expect(Math.abs(before - Date.now())).toBeLessThan(60_000);
  expect((await the.ref.request("now")) - before).toBeCloseTo(5_000, -2);
});

test.each([
  ["before the next turn", false, /state\.inner\.late was changed;/],
  ["after a move", true, /state\.inner\.late was changed after the object had left/],
])("a change outside a turn, %s, is an error that names it", async (_, moves, message) => {
  let kept;
  await using the = await setUp({ keep: (self) => void (kept = self.state.inner) });
  await the.ref.request("keep");
  if (moves) await the.fleet.move(the.ref);
  kept.late = true;
  await the.ref.request("read");
  await the.fleet.advance(1_000);
  expect(the.errors().map(({ err }) => err.message)).toEqual([expect.stringMatching(message)]);
});

test.each([1, 2])(
  "termination waits for background work, whose outcome follows its object (%i hosts)",
  async (hosts) => {
    const insert = gate();
    const begin = (self) => self.background(the.thing, "take", () => insert.opened.then(() => "row"));
    await using the = await setUp({ begin }, {}, { hosts });
    await the.ref.request("begin");
    const host = the.fleet.hostOf(the.ref);
    const terminated = the.fleet.terminate(host);
    await the.fleet.advance(8_000);
    expect(host.state).not.toBe("Stopped");
    insert.open();
    await terminated;
    await the.fleet.addHost();
    await the.fleet.advance(4_000);
    expect((await the.ref.request("read")).got).toEqual([{ ok: true, value: "row" }]);
  },
);
