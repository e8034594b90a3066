import { describe, expect, test } from "vitest";
import { limits } from "../common/limits.ts";
import { gate, recordingLog } from "./fixtures/probes.ts";
import { defineActor, defineSpot } from "./index.ts";
import { startTestFleet } from "./testing/index.ts";

const counter = defineActor({
  type: "counter",
  state: () => ({ total: 0 }),
  handlers: {
    add: (self, amount) => (self.state.total += amount),
    id: (self) => self.id,
    tell: (self, other) => self.actor("counter", other).send("add", 1),
    ask: (self, other) => self.actor("counter", other).request("add", 0),
    fail() {
      throw new Error("no such luck");
    },
    leak: () => ({ callback() {} }),
    run: (self, name) => scripts[name](self),
  },
});
const lobby = defineSpot({ type: "lobby", state: () => ({}), handlers: { ping() {} } });

/** Test code that runs within a turn. */
const scripts = {};
function inTurn(fleet, id, script, options) {
  const name = String(Object.keys(scripts).length);
  scripts[name] = script;
  return fleet.actor(counter, id).request("run", name, options);
}

const start = (options) => startTestFleet({ actors: [counter], spots: [lobby], ...options });

test("calls keep their order unawaited, also between Actors", async () => {
  await using fleet = await start({ latencyMs: 3 });
  const ref = fleet.actor(counter, "c");
  void ref.send("add", 1);
  expect(await Promise.all([ref.request("add", 10), ref.request("add", 100)])).toEqual([11, 111]);
  await fleet.actor(counter, "d").request("tell", "c");
  expect(await fleet.actor("counter", "d").request("ask", "c")).toBe(112);
});

test("turns never overlap across an await, and a long one is named", async () => {
  const log = recordingLog();
  await using fleet = await start({ log });
  const { opened, open } = gate();
  const first = inTurn(fleet, "c", (self) => opened.then(() => (self.state.total = 5)));
  const second = fleet.actor(counter, "c").request("add", 1);
  await fleet.advance(1_500);
  expect(log.lines.filter(({ level }) => level === "warn")).toMatchObject([
    { key: "counter/c", handler: "run", elapsedMs: 1_000 },
  ]);
  open();
  expect(await Promise.all([first, second])).toEqual([5, 6]);
});

test("a turn lasts until its own requests settle, and self throws afterwards", async () => {
  await using fleet = await start();
  let kept;
  void inTurn(fleet, "c", (self) => {
    kept = self;
    void self
      .actor(counter, "d")
      .request("add", 7)
      .then((total) => total)
      .then((total) => (self.state.total = total));
  });
  expect(await fleet.actor(counter, "c").request("add", 1)).toBe(8);
  expect(() => kept.state).toThrow(expect.objectContaining({ code: "TurnEnded" }));
  expect(() => kept.timers.set("any", { afterMs: 1 })).toThrow(expect.objectContaining({ code: "TurnEnded" }));
  await expect(kept.actor(counter, "d").send("add", 1)).rejects.toMatchObject({ code: "TurnEnded" });
});

test("a handler may wait for the world outside without the fake clock running away", async () => {
  await using fleet = await start();
  expect(await inTurn(fleet, "c", () => new Promise((resolve) => setTimeout(resolve, 30, "done")))).toBe("done");
});

test("a throwing handler fails only its request, and never passes on the code of a call that it made", async () => {
  await using fleet = await start();
  const ref = fleet.actor(counter, "c");
  await ref.request("add", 1);
  await expect(ref.request("fail")).rejects.toMatchObject({
    code: "HandlerFailed",
    message: 'fail of "counter/c" threw: no such luck',
  });
  await expect(ref.request("ask", "c")).rejects.toMatchObject({
    code: "HandlerFailed",
    message: expect.stringMatching(/^ask of "counter\/c" threw: SelfRequest: /),
  });
  expect(await ref.request("add", 1)).toBe(2);
});

test("an unawaited send that fails is logged, and rejects nothing unhandled", async () => {
  const log = recordingLog();
  await using fleet = await start({ log });
  await inTurn(fleet, "c", (self) => void self.spot(lobby, "missing").send("ping"));
  await fleet.advance(2_000);
  void fleet.actor(counter, "").send("add", 1);
  await fleet.settle();
  expect(log.lines.filter(({ message }) => message === "a message failed")).toMatchObject([
    { code: "NotFound" },
    { code: "InvalidArgument" },
  ]);
});

test("a deadline and a signal end the waiting, and the accepted message still runs", async () => {
  await using fleet = await start();
  const { opened, open } = gate();
  const ref = fleet.actor(counter, "c");
  const holding = inTurn(fleet, "c", () => opened);
  const controller = new AbortController();
  const late = ref.request("add", 1, { timeoutMs: 200 }).catch((error) => error);
  const aborted = ref.request("add", 10, { signal: controller.signal }).catch((error) => error);
  await fleet.advance(500);
  controller.abort();
  expect(await late).toMatchObject({ code: "DeadlineExceeded", mayHaveRun: true });
  expect(await aborted).toMatchObject({ code: "Aborted", mayHaveRun: true });
  await expect(ref.request("add", 100, { signal: controller.signal })).rejects.toMatchObject({
    code: "Aborted",
    mayHaveRun: false,
  });
  open();
  await holding;
  expect(await ref.request("add", 0)).toBe(11);
});

test("ids of any shape work and never collide", async () => {
  await using fleet = await start({ moveAfterEveryTurn: true });
  const ids = ["a b", "a:b", "a/b", "{a}", "%41", "A", "a", "방", "__proto__", "é", "e\u0301", "x".repeat(255)];
  for (const id of ids) {
    expect(await fleet.actor(counter, id).request("add", 1)).toBe(1);
    expect(await fleet.actor(counter, id).request("id")).toBe(id);
  }
});

describe("bad input gets a prompt error that names the cause, and harms no other call", () => {
  test.each([
    ["UnknownType", /ghost/, (fleet) => fleet.actor("ghost", "c").request("add", 1)],
    ["UnknownHandler", /subtract/, (fleet) => fleet.actor("counter", "c").request("subtract", 1)],
    ["UnknownHandler", /subtract/, (fleet) => fleet.actor("counter", "c").send("subtract", 1)],
    ["UnknownHandler", /toString/, (fleet) => fleet.actor("counter", "c").request("toString")],
    ["UnknownHandler", /\$destroy/, (fleet) => fleet.actor("counter", "c").request("$destroy")],
    ["InvalidArgument", /empty/, (fleet) => fleet.actor(counter, "").request("add", 1)],
    ["InvalidArgument", /256 bytes/, (fleet) => fleet.actor(counter, "x".repeat(256)).request("add", 1)],
    ["InvalidArgument", /timeoutMs/, (fleet) => fleet.actor(counter, "c").request("add", 1, { timeoutMs: Number.NaN })],
    ["InvalidArgument", /`timeout` is not/, (fleet) => fleet.actor(counter, "c").request("add", 1, { timeout: 5 })],
    ["InvalidArgument", /one payload/, (fleet) => fleet.actor(counter, "c").send("add", 1, 2)],
    ["NotSerializable", /payload\.on/, (fleet) => fleet.actor(counter, "c").request("add", { on() {} })],
    ["NotSerializable", /reply\.callback/, (fleet) => fleet.actor(counter, "c").request("leak")],
    [
      "PayloadTooLarge",
      /limit/,
      (fleet) => fleet.actor(counter, "c").send("add", new Uint8Array(limits.payloadBytes + 1)),
    ],
    ["WrongType", /counter/, (fleet) => fleet.spot("counter", "c").request("add", 1)],
    ["WrongType", /lobby/, (fleet) => fleet.actor(lobby, "c").request("ping")],
    ["NotFound", /lobby/, (fleet) => fleet.spot(lobby, "c").request("ping")],
  ])("%s %s", async (code, cause, call) => {
    await using fleet = await start();
    await fleet.actor(counter, "c").request("add", 1);
    const before = fleet.now();
    await expect(call(fleet)).rejects.toMatchObject({ code, message: expect.stringMatching(cause) });
    expect(fleet.now() - before).toBeLessThan(5_000);
    expect(await fleet.actor(counter, "c").request("add", 1)).toBe(2);
  });
});

describe("background work", () => {
  async function setUp() {
    const { opened, open } = gate();
    const outcomes = [];
    const worker = defineActor({
      type: "worker",
      state: () => ({}),
      handlers: {
        begin: (self, fails) =>
          self.background(worker, "finish", () =>
            opened.then(() => (fails ? Promise.reject(new Error("no database")) : 42)),
          ),
        finish: (self, outcome) => void outcomes.push({ ...outcome, hostId: self.hostId }),
        ping: () => "pong",
      },
    });
    const fleet = await startTestFleet({ actors: [worker] });
    return { fleet, ref: fleet.actor(worker, "w"), open, outcomes };
  }

  test.each([
    [false, { ok: true, value: 42 }],
    [true, { ok: false, error: "no database" }],
  ])("blocks no turn, and its outcome follows the object (failing: %s)", async (fails, outcome) => {
    const { fleet, ref, open, outcomes } = await setUp();
    await ref.request("begin", fails);
    expect(await ref.request("ping")).toBe("pong");
    const { hostId } = await fleet.move(ref);
    open();
    await fleet.advance(60_000);
    expect(outcomes).toEqual([{ ...outcome, hostId }]);
    await fleet.close();
  });

  test("is waited for by a host that terminates", async () => {
    const { fleet, ref, open, outcomes } = await setUp();
    await ref.request("begin");
    const ended = fleet.terminate(fleet.hostOf(ref));
    await fleet.advance(2_000);
    open();
    await ended;
    await fleet.advance(100);
    expect(outcomes).toEqual([{ ok: true, value: 42, hostId: fleet.hostOf(ref).hostId }]);
    await fleet.close();
  });

  test("ends as a failure when its host is killed first", async () => {
    const { fleet, ref, open, outcomes } = await setUp();
    await ref.request("begin");
    await fleet.crash(ref);
    open();
    await fleet.advance(60_000);
    expect(outcomes).toMatchObject([{ ok: false, error: expect.stringContaining("in time") }]);
    await fleet.close();
  });

  test("never reaches a later generation", async () => {
    const { fleet, ref, open, outcomes } = await setUp();
    await ref.request("begin");
    await ref.destroy();
    await ref.request("ping");
    open();
    await fleet.advance(60_000);
    expect(outcomes).toEqual([]);
    await fleet.close();
  });
});

test("a handler may throw what is not an Error", async () => {
  await using fleet = await start();
  const odd = Object.assign(Object.create(null), { status: 404 });
  await expect(inTurn(fleet, "c", () => Promise.reject(odd))).rejects.toThrow(/status: 404/);
  expect(await fleet.actor(counter, "c").request("add", 1)).toBe(1);
});

test("background work that is a promise, and not a function, is refused", async () => {
  const clerk = defineActor({
    type: "clerk",
    state: () => ({}),
    handlers: { begin: (self) => self.background(clerk, "done", Promise.resolve(7)), done() {} },
  });
  await using fleet = await startTestFleet({ actors: [clerk] });
  await expect(fleet.actor(clerk, "c").request("begin")).rejects.toThrow("must be a function");
});
