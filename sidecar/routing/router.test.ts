import { expect, test, vi } from "vitest";
import { createCall } from "../../proto/gen/handover/model/v1/model_format.ts";
import { defineActor } from "../../sdk/index.ts";
import { defineCounter } from "../fixtures/counter.ts";
import { Rig } from "../fixtures/rig.ts";
import { shortQueue } from "./detach.ts";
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
  const atSource = vi.spyOn(source.sidecar.serving.mailroom, "onCall");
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
  const payloads = sidecar.serving.residents.withKey("stuck/s").unit.mailbox.map(({ call }) => call.payload);
  expect(payloads).toHaveLength(101);
  expect(payloads.filter(({ buffer, length }) => buffer.byteLength > length)).toHaveLength(shortQueue);
});

test("a request that waits behind a leaving object's send does not pass it when the object stays", () => {
  const lane = new Lane("room/r");
  const held = [false, true].map((wantsReply) => new PendingCall(undefined, createCall({ wantsReply }), lane, 0));
  lane.held = [...held];
  const outbox = new Outbox({ router: { requeue: (pending) => lane.held.push(pending) } }, [{ outbound: held }]);
  expect([lane.held, outbox.calls.map(({ wantsReply }) => wantsReply)]).toEqual([[], [false]]);
  outbox.unpack();
  expect(lane.held).toEqual(held);
});
