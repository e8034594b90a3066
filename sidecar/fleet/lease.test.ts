import { expect, test, vi } from "vitest";
import { defineActor, defineEvents, defineSpot, payload } from "../../sdk/index.ts";
import { TestGateways } from "../../sdk/testing/gateways.ts";
import { Rig } from "../fixtures/rig.ts";
import { defaultTimings } from "../settings.ts";

const events = defineEvents({ tick: payload<{ ticks: number; inputs: number }>() });
const player = defineActor({
  type: "player",
  state: () => ({ inputs: 0 }),
  handlers: {
    enter: (self) => self.join(self.spot("match", "m"), undefined, { orCreate: true }),
    leave: (self) => self.leave(),
    steer: (self) => ++self.state.inputs,
    where: (self) => self.currentSpot?.id,
  },
  client: { calls: { enter: true, leave: true, steer: true } },
  onRecover() {},
});
const match = defineSpot({
  type: "match",
  state: () => ({ ticks: 0 }),
  onStart: (self) => self.timers.set("tick", { everyMs: 1_000 / 30 }),
  timers: {
    tick: (self) =>
      self.broadcast(events.tick, { ticks: ++self.state.ticks, inputs: self.members.get("ann")?.state.inputs ?? 0 }),
  },
  onRecover() {},
});
const game = { actors: [player], spots: [match], events, authenticate: (id) => ({ actors: [{ type: "player", id }] }) };

/** Ann and Bob in one match, on three hosts with the default timings. */
async function setUp() {
  const rig = new Rig();
  rig.network.timings = defaultTimings;
  rig.latencyMs = 1;
  const pods = [await rig.start(game), await rig.start(game), await rig.start(game)];
  const gateways = new TestGateways(rig.network, rig.driver);
  const [ann, bob] = [await gateways.connect({ credentials: "ann" }), await gateways.connect({ credentials: "bob" })];
  for (const session of [ann, bob]) session.actor("player").send("enter");
  const heard = [];
  ann.on("tick", (tick) => heard.push(tick));
  ann.onRewind(() => {});
  await rig.driver.advance(2_000);
  const owner = pods.find((pod) => pod.count() === 3);
  const incarnation = owner.sidecar.serving.id;
  const { store } = rig.network;
  /** Has the store fail for the match's host alone. */
  function cutOwner() {
    for (const name of ["renew", "save"]) {
      const real = store[name].bind(store);
      store[name] = (caller, ...rest) =>
        caller.incarnation === incarnation ? Promise.reject(new Error("cut off")) : real(caller, ...rest);
    }
  }
  const close = async () => {
    for (const session of [ann, bob]) session.close();
    await rig.driver.wait(gateways.close());
    await rig[Symbol.asyncDispose]();
  };
  return { rig, pods, owner, ann, bob, heard, cutOwner, [Symbol.asyncDispose]: close };
}

test("a match keeps its rate and takes input while the store is away, also when a member leaves", async () => {
  await using the = await setUp();
  const { rig, ann, bob, heard } = the;
  const mend = rig.cutStore();
  const before = heard.length;
  await rig.driver.advance(1_900);
  bob.actor("player").send("leave");
  for (let second = 0; second < 30; second++) {
    for (let count = 0; count < 10; count++) ann.actor("player").send("steer");
    await rig.driver.advance(1_000);
  }
  expect(heard.length - before).toBeGreaterThanOrEqual(30 * 31.9 - 3);
  expect(heard.at(-1).inputs).toBe(300);

  let reply;
  void ann
    .actor("player")
    .request("steer")
    .then((value) => (reply = value));
  await rig.driver.advance(3_000);
  expect([reply, ann.waitingMs]).toEqual([undefined, 3_000]);
  mend();
  await rig.driver.advance(3_000);
  expect([reply, ann.waitingMs, ann.status]).toEqual([301, 0, "connected"]);
  expect(heard.map(({ ticks }) => ticks)).toEqual(heard.map((_, index) => heard[0].ticks + index));
  expect(await the.owner.host.actor(player, "bob").request("where")).toBeUndefined();
});

test("a client's answer waits for room in the store, also through a move", async () => {
  await using the = await setUp();
  const { rig, ann, owner } = the;
  const { store } = rig.network;
  const refusing = vi.spyOn(store, "save").mockImplementation(async (_, units) => units.map(() => "full"));
  let reply;
  void ann
    .actor("player")
    .request("steer")
    .then((value) => (reply = value));
  await rig.driver.advance(200);
  expect(await owner.host.relocate()).toMatchObject({ outcome: "Relocated" });
  await rig.driver.advance(1_000);
  expect(reply).toBeUndefined();
  refusing.mockRestore();
  await rig.driver.advance(5_000);
  expect(reply).toBe(1);
});

test("a host that alone is cut off from the store stops its match, and is given its whole lease", async () => {
  await using the = await setUp();
  the.cutOwner();
  await the.rig.driver.advance(defaultTimings.silenceMs);
  const before = the.heard.length;
  await the.rig.driver.advance(15_000);
  expect(the.heard).toHaveLength(before);
  await the.rig.driver.advance(6_000);
  expect(the.heard.length).toBeGreaterThan(before);
});

test.each([0, 250])("a match stops in time if its host stays cut off when an outage ends (%i ms)", async (lateMs) => {
  await using the = await setUp();
  the.cutOwner();
  const mend = the.rig.cutStore();
  await the.rig.driver.advance(5_000 + lateMs);
  mend();
  // From then on the others may find it silent, if the mesh fails too.
  await the.rig.driver.advance(defaultTimings.silenceMs);
  expect(the.owner.sidecar.serving.parts.lease.playsOn()).toBe(false);
});

test("the match of a host that falls silent reaches its clients again within 5 s, at most 30 ticks back", async () => {
  await using the = await setUp();
  const { rig, owner, heard, ann } = the;
  const { links, appInbox } = owner.sidecar.serving.parts;
  the.cutOwner();
  for (const part of [links, appInbox]) vi.spyOn(part, "receive").mockImplementation(() => {});
  await rig.driver.advance(50);
  const last = heard.splice(0).at(-1);
  await rig.driver.advance(4_950);
  expect(last.ticks - heard[0].ticks).toBeLessThan(30);
  expect([ann.status, ann.connections]).toEqual(["connected", 1]);
});
