import { expect, test, vi } from "vitest";
import { limits } from "../common/limits.ts";
import { gate } from "../sdk/fixtures/probes.ts";
import { defineActor, defineSpot } from "../sdk/index.ts";
import { defineCounter, ids } from "./fixtures/counter.ts";
import { Rig } from "./fixtures/rig.ts";

// The real limits take a million calls and half a gigabyte to reach.
vi.mock("../common/limits.ts", async (original) => {
  const real = await original();
  const small = { mailboxMessages: 8, heldMessages: 50, pendingCalls: 300, pendingBytes: 100_000, stateBytes: 50_000 };
  return { ...real, limits: { ...real.limits, ...small, claimBytes: 1_000 } };
});

const counter = defineCounter();
const overloaded = { code: "Overloaded", mayHaveRun: false };

async function startStuck(rig) {
  const { opened, open } = gate();
  const ran = [];
  const stuck = defineActor({
    type: "stuck",
    state: () => ({}),
    handlers: { note: (_, value) => opened.then(() => void ran.push(value)) },
  });
  await rig.start({ actors: [stuck, counter] });
  const { host } = await rig.start();
  return { host, ran, release: open };
}

test("past heldMessages a call to that object is Overloaded, and the rest run in order", async () => {
  await using rig = new Rig();
  const { host, ran, release } = await startStuck(rig);
  const calls = [];
  for (let number = 0; number < limits.mailboxMessages + limits.heldMessages; number++) {
    calls.push(host.actor("stuck", "s").request("note", number));
    await rig.driver.advance(20);
  }
  await expect(host.actor("stuck", "s").send("note", -1)).rejects.toMatchObject(overloaded);
  expect(await host.actor(counter, "other").request("add", 1)).toBe(1);
  release();
  await Promise.all(calls);
  expect(ran).toEqual(calls.map((_, number) => number));
});

test.each([
  ["pendingCalls", limits.pendingCalls, 0],
  ["pendingBytes", 4, limits.pendingBytes / 4 - 100],
])("past %s an app's next call is Overloaded, until some have settled", async (_, count, bytes) => {
  await using rig = new Rig();
  const { host, ran, release } = await startStuck(rig);
  const calls = ids(count).map((id) => host.actor("stuck", id).request("note", Buffer.alloc(bytes)));
  const oneMore = () => host.actor("stuck", "more").request("note", Buffer.alloc(bytes));
  await expect(oneMore()).rejects.toMatchObject(overloaded);
  release();
  await Promise.all(calls);
  await oneMore();
  expect(ran).toHaveLength(count + 1);
});

test("state past stateBytes fails a save as StateTooLarge, and stays behind alone in a drain", async () => {
  await using rig = new Rig();
  const hoarder = defineActor({
    type: "hoarder",
    durability: "periodic",
    state: () => ({ bytes: new Uint8Array(0) }),
    handlers: {
      hoard(self, count) {
        self.state.bytes = new Uint8Array(count);
        return self.save().catch(({ code }) => code);
      },
    },
  });
  const { host } = await rig.start({ actors: [hoarder] });
  expect(await host.actor(hoarder, "large").request("hoard", limits.stateBytes)).toBe("StateTooLarge");
  expect(await host.actor(hoarder, "small").request("hoard", limits.stateBytes - 200)).toBeUndefined();
  await rig.start({ actors: [hoarder] });
  expect(await host.relocate()).toMatchObject({
    reason: "RelocationFailed",
    detail: expect.stringContaining(`the limit is ${limits.stateBytes}`),
    moved: 1,
  });
  await host.actor(hoarder, "large").request("hoard", 1);
  expect(await host.relocate()).toMatchObject({ outcome: "Relocated", moved: 1 });
});

test("a host without a lease does not pile up the calls that its app has given up", async () => {
  await using rig = new Rig();
  const { host } = await rig.start({ actors: [counter] });
  const ref = host.actor(counter, "c");
  await ref.request("add", 1);
  const restore = rig.cutStore();
  await rig.driver.advance(19_000);
  await Promise.allSettled(ids(20).map(() => ref.request("add", 100, { timeoutMs: 1_000 })));
  const patient = ref.request("add", 1);
  await rig.driver.idle();
  restore();
  expect(await patient).toBe(2);
});

test("many getOrCreate calls to one Spot are each sent a few times at most", async () => {
  await using rig = new Rig();
  const lobby = defineSpot({ type: "lobby", state: () => ({}), handlers: {} });
  const { sidecar } = await rig.start({ spots: [lobby] });
  const { host } = await rig.start();
  const onCall = vi.spyOn(sidecar.serving.parts.mailroom, "onCall");
  const found = await Promise.all(ids(limits.heldMessages).map(() => host.spot(lobby, "main").getOrCreate()));
  expect(new Set(found.map(({ generation }) => generation)).size).toBe(1);
  expect(onCall.mock.calls.length).toBeLessThanOrEqual(2 * found.length);
});

test("a sender that keeps a mailbox full does not shut another out, and the mailbox stays bounded", async () => {
  await using rig = new Rig();
  const { host: flooder, ran, release } = await startStuck(rig);
  const calls = Array.from({ length: 40 }, () => flooder.actor("stuck", "s").request("note", "flood"));
  await rig.driver.advance(20);
  for (let other = 0; other < 2 * limits.mailboxMessages; other++) {
    const { host } = await rig.start();
    calls.push(host.actor("stuck", "s").request("note", "other"));
    await rig.driver.advance(20);
  }
  const [owner] = rig.network.sidecars.values();
  expect(owner.admin.status().queuedMessages).toBe(2 * limits.mailboxMessages);
  release();
  await Promise.all(calls);
  expect(ran.indexOf("other")).toBe(limits.mailboxMessages);
});

test("units that wake together are fetched in parts of about claimBytes, each with its state", async () => {
  await using rig = new Rig();
  const first = await rig.start({ actors: [counter] });
  for (const id of ids(20)) {
    await first.host.actor(counter, id).request("keepBytes", 0.6 * limits.claimBytes);
    await first.host.actor(counter, id).request("add", 1);
  }
  await first.host.shutdown();
  const { host } = await rig.start({ actors: [counter] });
  const claim = vi.spyOn(rig.network.store, "claim");
  const totals = await Promise.all(ids(20).map((id) => host.actor(counter, id).request("add", 1)));
  expect(totals).toEqual(Array(20).fill(2));
  expect(claim.mock.settledResults.map(({ value }) => value.length)).toEqual(Array(10).fill(2));
});
