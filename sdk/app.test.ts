import { create } from "@bufbuild/protobuf";
import { expect, test } from "vitest";
import { Cause, SidecarBatchSchema } from "../proto/gen/handover/app/v1/app_pb.ts";
import { gate, recordingLog } from "./fixtures/probes.ts";
import { defineActor } from "./index.ts";
import { Driver } from "./testing/driver.ts";
import { startApp } from "./app.ts";

/** An app whose sidecar is the test. */
async function setUp(handlers = {}, durability = "periodic") {
  const driver = new Driver(() => ({ waiting: false, working: false }));
  const connections = [];
  const thing = defineActor({
    type: "thing",
    durability,
    state: () => ({ total: 0 }),
    handlers: { add: (self) => ++self.state.total, get: (self) => self.state.total, ...handlers },
  });
  const connect = (incoming) => {
    const connection = { incoming, batches: [] };
    connections.push(connection);
    return { send: ({ frames }) => connection.batches.push(frames.map(({ body }) => body)), close() {} };
  };
  const app = startApp({ actors: [thing] }, { connect, clock: driver.clock, random: () => 0.5, log: recordingLog() });
  const tell = (...frames) => {
    const bodies = frames.map(([name, value]) => ({ body: { case: name, value } }));
    connections.at(-1).incoming.send(create(SidecarBatchSchema, { frames: bodies }));
    return driver.idle();
  };
  const heard = (name) =>
    connections
      .at(-1)
      .batches.flat()
      .filter((body) => body.case === name)
      .map(({ value }) => value);
  const start = (slot, load = {}) => [
    ["load", { cause: Cause.NEW, objects: [{ slot, key: `thing/${slot}`, generation: 1 }], ...load }],
    ["open", { unit: slot, objects: [{ slot, epoch: 1 }] }],
  ];
  const run = (handler, slot = 1) => ["run", { slot, handler, wantsReply: true }];
  await tell(["lease", { untilMs: 100_000 }], ["welcome", { incarnation: "first" }], ...start(1));
  return { app, driver, connections, tell, heard, start, run };
}

test("what gathers in one turn of the event loop goes as one batch", async () => {
  const { connections, tell, run } = await setUp();
  await tell(run("add"), run("add"), run("add"));
  expect(connections[0].batches.at(-1).map((body) => body.case)).toEqual(["done", "done", "done"]);
});

test("answers wait for the store, later turns do not, and all units share one batch", async () => {
  const { connections, tell, heard, start, run } = await setUp({}, "confirmed");
  await tell(...start(2), run("add"), run("add", 2), run("add"));
  expect(connections[0].batches.at(-1).map((body) => body.case)).toEqual(["checkpoint", "checkpoint"]);
  await tell(run("get"));
  expect(heard("done")).toEqual([]);
  // The sidecar gives these out itself, once the store has their checkpoint.
  expect(heard("checkpoint").map(({ dones }) => dones.map(({ slot }) => slot))).toEqual([[1, 1], [2]]);
  await tell(["saved", { id: heard("checkpoint")[0].id }]);
  expect(heard("done").map(({ slot }) => slot)).toEqual([1]);
});

test("a turn that changed nothing is answered without a write", async () => {
  const { tell, heard, run } = await setUp({}, "confirmed");
  await tell(run("add"));
  await tell(["saved", { id: heard("checkpoint")[0].id }]);
  await tell(run("get"));
  expect([heard("checkpoint").length, heard("done").length]).toEqual([1, 1]);
});

test("no turn starts past the lease, and turns go on when it is extended", async () => {
  const { driver, tell, heard, run } = await setUp();
  await driver.advance(100_001);
  await tell(run("add"));
  expect(heard("done")).toEqual([]);
  await tell(["lease", { untilMs: 200_000 }]);
  expect(heard("done")).toHaveLength(1);
});

test("losing the link discards the objects, fails calls as OutcomeUnknown and lets new ones wait", async () => {
  const { opened, open } = gate();
  const { app, driver, connections, tell, heard, run } = await setUp({
    slow: (self) => opened.then(() => self.actor("thing", "other").send("add")),
  });
  await tell(run("slow"));
  const sent = app.host.actor("thing", "x").request("add");
  await driver.idle();
  connections[0].incoming.close("reset");
  await expect(sent).rejects.toMatchObject({ code: "OutcomeUnknown" });

  const impatient = app.host
    .actor("thing", "y")
    .request("add", undefined, { timeoutMs: 100 })
    .catch((error) => error);
  void app.host.actor("thing", "z").send("add", undefined, { timeoutMs: 5_000 });
  await driver.advance(1_000);
  expect(await impatient).toMatchObject({ code: "SidecarUnavailable", mayHaveRun: false });
  expect(heard("hello")).toMatchObject([{ previousIncarnation: "first" }]);
  await tell(["lease", { untilMs: 100_000 }], ["welcome", { incarnation: "second" }], run("get"));
  open();
  await driver.idle();
  expect(heard("call")).toMatchObject([{ key: "thing/z", timeoutMs: 4_000 }]);
  expect(heard("done")).toEqual([]);
});

test("a call to a stalled sidecar still ends", async () => {
  const { app, driver } = await setUp();
  const call = app.host.actor("thing", "x").request("add", undefined, { timeoutMs: 100 });
  await expect(driver.wait(call)).rejects.toMatchObject({ code: "DeadlineExceeded", mayHaveRun: true });
});

test("checkpoints are spread over the interval, and skip what has not changed", async () => {
  const { driver, tell, heard, start, run } = await setUp();
  const slots = Array.from({ length: 100 }, (_, index) => index + 2);
  await tell(...slots.flatMap((slot) => [...start(slot), run("add", slot)]));
  for (let second = 1; second <= 5; second++) {
    await driver.advance(1_000);
    await driver.idle();
    expect(Math.abs(heard("checkpoint").length - 20 * second)).toBeLessThan(4);
  }
  await tell(...slots.map((slot) => run(slot === 7 ? "add" : "get", slot)));
  await driver.advance(20_000);
  expect(heard("checkpoint").slice(100)).toMatchObject([{ images: [{ slot: 7 }] }]);
  await tell(["resave", {}]);
  expect(heard("checkpoint")).toHaveLength(201);
});

test("a freeze waits for the running turn, discards the rest, and can be withdrawn", async () => {
  const { opened, open } = gate();
  const { driver, tell, heard, run } = await setUp({ slow: () => opened });
  await tell(run("slow"), run("add"), ["freeze", { unit: 1, attempt: 1 }], ["unfreeze", { unit: 1 }]);
  await tell(["freeze", { unit: 1, attempt: 1 }], ["unfreeze", { unit: 1 }], ["freeze", { unit: 1, attempt: 2 }]);
  expect(heard("frozen")).toMatchObject([{ failure: { code: "Aborted" } }]);
  open();
  await driver.idle();
  expect(heard("frozen")[1]).toMatchObject({ images: [{ slot: 1, unsaved: true }] });
  expect(heard("done")).toHaveLength(1);
});

test("the start of a traced turn is on the wire before the turn runs", async () => {
  let tracesSeen;
  const { tell, heard, start, run } = await setUp({ risky: () => void (tracesSeen = heard("trace")) });
  await tell(...start(2, { tracedMs: 1_000 }), run("risky", 2));
  expect(tracesSeen).toMatchObject([{ slot: 2, running: true }]);
});

test("an image of an unknown format is refused, and not taken for empty", async () => {
  const { tell, heard } = await setUp();
  await tell([
    "load",
    { cause: Cause.MOVED, objects: [{ slot: 2, key: "thing/2", image: new Uint8Array(10).fill(9) }] },
  ]);
  expect(heard("loaded")).toMatchObject([
    { failure: { code: "StateIncompatible", message: expect.stringContaining("format 9") } },
  ]);
});

test("an object that comes before the Welcome waits for it, and does not outlive a link that had none", async () => {
  let turns = 0;
  const { driver, connections, tell, heard, start, run } = await setUp({ count: () => ++turns });
  const reconnect = async () => {
    connections.at(-1).incoming.close("reset");
    await driver.advance(1_000);
    await tell(["lease", { untilMs: 100_000 }], ...start(1), run("count"));
  };
  await reconnect();
  await reconnect();
  expect(turns).toBe(0);
  await tell(["welcome", { incarnation: "third" }]);
  expect([turns, heard("done").length]).toEqual([1, 1]);
});
