import { expect, test, vi } from "vitest";
import { limits } from "../../common/limits.ts";
import { createCall } from "../../proto/gen/handover/model/v1/model_format.ts";
import { gate } from "../../sdk/fixtures/probes.ts";
import { defineActor } from "../../sdk/index.ts";
import { defineCounter } from "../fixtures/counter.ts";
import { Rig } from "../fixtures/rig.ts";
import { detachEveryMs, shortQueue } from "./detach.ts";
import { Lane, PendingCall } from "./lane.ts";
import { Outbox } from "./outbox.ts";

const counter = defineCounter();

test("the last caller of an object that has moved goes straight to its new host", async () => {
  await using rig = new Rig();
  const [source, caller] = [await rig.start({ actors: [counter] }), await rig.start()];
  const add = () => rig.driver.wait(caller.host.actor(counter, "c").request("add", 1));
  await add();
  await rig.start({ actors: [counter] });
  await rig.driver.wait(source.sidecar.admin.relocate({}));
  await rig.driver.wait(rig.network.spreadNews());
  const atSource = vi.spyOn(source.sidecar.serving.parts.mailroom, "onCall");
  const lookups = vi.spyOn(rig.network.store, "lookup");
  expect(await add()).toBe(2);
  expect([atSource.mock.calls, lookups.mock.calls]).toEqual([[], []]);
});

test("messages that wait in a long queue keep only their own bytes in memory", async () => {
  await using rig = new Rig();
  const stuck = defineActor({ type: "stuck", state: () => ({}), handlers: { wait: () => new Promise(() => {}) } });
  const { host, sidecar } = await rig.start({ actors: [stuck] });
  const ref = host.actor(stuck, "s");
  await rig.driver.wait(ref.send("wait", 0));
  await rig.driver.wait(Promise.all(Array.from({ length: 100 }, () => ref.send("wait", "x".repeat(100)))));
  const payloads = sidecar.serving.parts.residents.withKey("stuck/s").unit.mailbox.map(({ call }) => call.payload);
  expect(payloads).toHaveLength(101);
  expect(payloads.filter(({ buffer, length }) => buffer.byteLength > length)).toHaveLength(shortQueue);
});

test("a lone request that waits comes to keep only its own bytes in memory, at both ends", async () => {
  await using rig = new Rig();
  const stuck = defineActor({ type: "stuck", state: () => ({}), handlers: { wait: () => new Promise(() => {}) } });
  const [owner, caller] = [await rig.start({ actors: [stuck] }), await rig.start({ actors: [counter] })];
  await rig.driver.wait(caller.host.actor(stuck, "s").getOrCreate());
  caller.host
    .actor(stuck, "s")
    .request("wait", "x".repeat(100))
    .catch(() => {});
  await rig.driver.advance(2 * detachEveryMs);
  const calls = [
    ...caller.sidecar.serving.parts.router.calls.values(),
    ...owner.sidecar.serving.parts.residents.withKey("stuck/s").unit.mailbox,
  ];
  expect(calls.map(({ call: { payload } }) => payload.buffer.byteLength - payload.length)).toEqual([0, 0]);
});

test("a request that waits behind a leaving object's send does not pass it when the object stays", () => {
  const lane = new Lane("room/r");
  const held = [false, true].map((wantsReply) => new PendingCall(undefined, createCall({ wantsReply }), lane, 0));
  lane.held = [...held];
  const outbox = new Outbox({ requeue: (pending) => lane.held.push(pending) }, [{ outbound: held }]);
  expect([lane.held, outbox.calls.map(({ wantsReply }) => wantsReply)]).toEqual([[], [false]]);
  outbox.unpack();
  expect(lane.held).toEqual(held);
});

test.each(["destroy", "getOrCreate"])("a turn's send to itself does not wait for a %s behind it", async (method) => {
  await using rig = new Rig();
  const { opened, open } = gate();
  let notes = 0;
  const remind = (self) => opened.then(() => self.actor("counter", self.id).send("note"));
  const { host } = await rig.start({ actors: [defineCounter({ handlers: { remind, note: () => ++notes } })] });
  const ref = host.actor("counter", "c");
  const calls = Promise.all([ref.request("remind"), ref[method]()]);
  await rig.driver.advance(2_000);
  open();
  await Promise.all([calls, rig.driver.advance(35_000)]);
  expect(notes).toBe(1);
});

test("a turn can send itself more than its mailbox holds", async () => {
  await using rig = new Rig();
  const notes = [];
  const count = limits.mailboxMessages + 10;
  async function flood(self) {
    for (let number = 0; number < count; number++) await self.actor("counter", self.id).send("note", number);
  }
  const handlers = { flood, note: (_, number) => void notes.push(number) };
  const { host } = await rig.start({ actors: [defineCounter({ handlers })] });
  await host.actor("counter", "c").request("flood");
  await rig.driver.advance(1_000);
  expect(notes).toEqual(Array.from({ length: count }, (_, number) => number));
});

test.each(["confirmed", "periodic"])(
  "a %s turn's send to itself is ahead of a call that follows its reply",
  async (durability) => {
    await using rig = new Rig();
    let notes = 0;
    const remind = (self) => self.actor("counter", self.id).send("note");
    const handlers = { remind, note: () => ++notes, count: () => notes };
    await rig.start({ actors: [defineCounter({ handlers, durability })] });
    const ref = (await rig.start()).host.actor("counter", "c");
    await ref.request("count");
    // A periodic object needs no store for it.
    const mend = durability === "periodic" ? rig.cutStore() : undefined;
    await ref.request("remind");
    const count = await ref.request("count");
    mend?.();
    expect(count).toBe(1);
  },
);
