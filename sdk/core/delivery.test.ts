import { describe, expect, test } from "vitest";
import { limits } from "../../common/limits.ts";
import { gate, recordingLog } from "../fixtures/probes.ts";
import { defineActor, defineSpot, refuse } from "../index.ts";
import { ignore } from "../link/calls.ts";
import { startTestFleet } from "../testing/index.ts";

const defineTrader = (own = {}, handlers = {}) =>
  defineActor({
    type: "trader",
    state: () => ({ sent: 0, got: [], undelivered: [] }),
    handlers: {
      pay(self, { to, count, type = "trader" }) {
        for (let made = 0; made < count; made++) self.actor(type, to).send("take", ++self.state.sent).catch(ignore);
      },
      take: (self, number) => void self.state.got.push(number),
      read: (self) => self.state,
      ...handlers,
    },
    onRecover() {},
    ...own,
  });

async function setUp(trader = defineTrader()) {
  const log = recordingLog();
  const fleet = await startTestFleet({ actors: [trader], hosts: 3, latencyMs: 1, log });
  const [ann, bob] = await Promise.all(["ann", "bob"].map((id) => fleet.actor("trader", id).create()));
  if (fleet.hostOf(ann) === fleet.hostOf(bob)) await fleet.move(bob);
  return { fleet, log, ann, bob, [Symbol.asyncDispose]: () => fleet.close() };
}

test.each([["ann"], ["bob"], ["ann", "bob"]].map((victims) => [victims]))(
  "a confirmed turn's sends run once and in order, whenever the hosts of %j crash",
  async (victims) => {
    const outcomes = new Set();
    for (let afterMs = 0; afterMs <= 14; afterMs++) {
      await using the = await setUp();
      the.ann.request("pay", { to: "bob", count: 3 }).catch(ignore);
      await the.fleet.advance(afterMs);
      for (const host of victims.map((id) => the.fleet.hostOf(the[id]))) await the.fleet.crash(host);
      await the.ann.request("pay", { to: "bob", count: 2 });
      await the.fleet.advance(20_000);
      const { sent } = await the.ann.request("read");
      outcomes.add(sent);
      const expected = Array.from({ length: sent }, (_, index) => index + 1);
      expect((await the.bob.request("read")).got, `crash after ${afterMs} ms`).toEqual(expected);
    }
    expect(outcomes).toContain(5);
  },
);

test("a send whose turn a crash took runs again, with the same message id", async () => {
  const ids = [];
  async function once(self) {
    if (ids.push(self.messageId) === 1) await gate().opened;
    self.state.got.push("once");
  }
  await using the = await setUp(defineTrader({}, { once }));
  await the.bob.send("once");
  await the.fleet.until(() => ids.length === 1);
  await the.fleet.crash(the.bob);
  await the.fleet.advance(10_000);
  expect([(await the.bob.request("read")).got, ids]).toEqual([["once"], [ids[0], ids[0]]]);
});

test("a send that starts its object at the second try runs again if a crash takes its turn", async () => {
  let [starts, runs] = [0, 0];
  const onStart = () => ++starts === 1 && refuse("not yet");
  async function once(self) {
    if (++runs === 1) await gate().opened;
    self.state.got.push("once");
  }
  await using fleet = await startTestFleet({ actors: [defineTrader({ onStart }, { once })], hosts: 2, latencyMs: 1 });
  const cy = fleet.actor("trader", "cy");
  await expect(cy.request("read")).rejects.toMatchObject({ code: "Refused" });
  await cy.send("once");
  await fleet.until(() => runs === 1);
  await fleet.crash(cy);
  await fleet.advance(10_000);
  expect((await cy.request("read")).got).toEqual(["once"]);
});

test("a send outlasts its deadline while no host serves its receiver", async () => {
  await using the = await setUp();
  const late = defineTrader({ type: "late" });
  const first = await the.fleet.addHost({ actors: [late] });
  await the.fleet.actor(late, "cy").create();
  await the.fleet.terminate(first);
  await the.ann.request("pay", { type: "late", to: "cy", count: 2 });
  await the.fleet.advance(120_000);
  await the.fleet.addHost({ actors: [late] });
  await the.fleet.advance(10_000);
  expect((await the.fleet.actor(late, "cy").request("read")).got).toEqual([1, 2]);
});

test("each send that can never be delivered is told to its sender", async () => {
  const onUndelivered = (self, { to, handler, payload, error }) =>
    self.state.undelivered.push([to.id, handler, payload, error.code]);
  const ask = (self) => [1, 2].forEach((each) => void self.actor("trader", "bob").send("missing", each));
  await using the = await setUp(defineTrader({ onUndelivered }, { ask }));
  await the.ann.request("ask");
  await the.fleet.advance(1_000);
  expect((await the.ann.request("read")).undelivered).toEqual(
    [1, 2].map((n) => ["bob", "missing", n, "UnknownHandler"]),
  );
  expect(the.log.lines.filter(({ message }) => message === "a send cannot be delivered")).toHaveLength(2);
});

test("a full outbox throws in the turn", async () => {
  const half = new Uint8Array(limits.payloadBytes / 2);
  function flood(self) {
    for (;;) self.actor("trader", "bob").send("read", half).catch(ignore);
  }
  await using the = await setUp(defineTrader({ durability: "periodic" }, { flood }));
  await expect(the.ann.request("flood")).rejects.toThrow(/Overloaded: the object has \d+ undelivered sends/);
});

test("a request behind sends that cannot be delivered yet keeps its deadline", async () => {
  const ask = (self) =>
    self
      .actor("late", "cy")
      .request("read", undefined, { timeoutMs: 1_000 })
      .catch(({ code }) => code);
  await using the = await setUp(defineTrader({}, { ask }));
  const first = await the.fleet.addHost({ actors: [defineTrader({ type: "late" })] });
  await the.fleet.actor("late", "cy").create();
  await the.fleet.terminate(first);
  for (let round = 0; round < 2; round++) {
    await the.ann.request("pay", { type: "late", to: "cy", count: 1 });
    await the.fleet.advance(40_000);
  }
  expect(await the.ann.request("ask", undefined, { timeoutMs: 2_000 })).toBe("DeadlineExceeded");
});

describe("a send that no object's state holds", () => {
  /** Bob takes no turn until the host that he is on has crashed. */
  async function withBusyBob(own = {}) {
    let isFirst = true;
    const stall = () => (isFirst ? ((isFirst = false), gate().opened) : undefined);
    const the = await setUp(defineTrader(own, { stall }));
    the.bob.request("stall").catch(ignore);
    await the.fleet.until(() => !isFirst);
    return the;
  }

  test("runs once and in order, although the caller crashes along with the receiver", async () => {
    await using the = await withBusyBob();
    const host = the.fleet.hostOf(the.bob);
    for (const number of [1, 2, 3]) await host.actor("trader", "bob").send("take", number);
    await the.fleet.crash(host);
    await the.fleet.advance(20_000);
    expect((await the.bob.request("read")).got).toEqual([1, 2, 3]);
  });

  test("runs although its sender has been destroyed, and both hosts crash", async () => {
    await using the = await withBusyBob({
      onClose: (self, why) => {
        if (why === "destroyed") void self.actor("trader", "bob").send("take", 9);
      },
    });
    const hosts = [the.ann, the.bob].map((ref) => the.fleet.hostOf(ref));
    await the.ann.request("pay", { to: "bob", count: 1 });
    await the.ann.destroy();
    for (const host of hosts) await the.fleet.crash(host);
    await the.fleet.advance(20_000);
    expect((await the.bob.request("read")).got).toEqual([1, 9]);
  });

  test("is not repeated when its caller crashes long after it has run", async () => {
    const held = gate();
    await using the = await setUp(defineTrader({}, { stall: () => held.opened }));
    const host = the.fleet.hostOf(the.ann);
    await host.actor("trader", "bob").send("stall");
    await host.actor("trader", "bob").send("take", 1);
    held.open();
    await the.fleet.advance(20_000);
    await the.fleet.crash(host);
    await the.fleet.advance(20_000);
    expect((await the.bob.request("read")).got).toEqual([1]);
  });
});

test("a send that could not be delivered is still reported after a crash, if its sender was busy until then", async () => {
  const told = [];
  const payer = defineActor({
    type: "payer",
    state: () => ({}),
    handlers: {
      async pay(self) {
        await self
          .spot("vault", "none")
          .send("put", 5)
          .catch(() => {});
        await self.save();
        await new Promise(() => {});
      },
    },
    onUndelivered: (_self, { payload, error }) => told.push([payload, error.code]),
    onRecover() {},
  });
  const vault = defineSpot({ type: "vault", state: () => ({}), handlers: { put() {} } });
  await using fleet = await startTestFleet({ actors: [payer], spots: [vault], log: recordingLog() });
  const ref = await fleet.actor(payer, "p").create();
  await ref.send("pay");
  await fleet.advance(100);
  expect(told).toEqual([]);
  await fleet.crash(ref);
  await fleet.advance(10_000);
  expect(told).toEqual([[5, "NotFound"]]);
});

test("a send that has resolved is delivered, although its signal is aborted while it waits to be repeated", async () => {
  const { opened, open } = gate();
  await using the = await setUp(defineTrader({}, { wait: () => opened }));
  the.bob.send("wait").catch(ignore);
  const controller = new AbortController();
  const sent = the.bob.send("take", 1, { signal: controller.signal }).then(() => controller.abort());
  await the.fleet.advance(5);
  const crashed = the.fleet.crash(the.fleet.hostOf(the.bob));
  open();
  await Promise.all([sent, crashed]);
  await the.fleet.advance(1_000);
  expect((await the.bob.request("read")).got).toEqual([1]);
});
