import { expect, test, vi } from "vitest";
import { defineActor, defineSpot } from "../../sdk/index.ts";
import { ids } from "../fixtures/counter.ts";
import { Rig } from "../fixtures/rig.ts";

const player = defineActor({
  type: "player",
  state: () => ({}),
  handlers: {
    join: (self, id: string) => self.join(self.spot("room", id)),
    room: (self) => self.currentSpot?.id,
  },
});
const room = defineSpot({
  type: "room",
  members: [player],
  state: () => ({}),
  handlers: { size: (self) => self.members.size },
});
const served = { actors: [player], spots: [room] };

test.each(["parked", "crashed"])("a %s room starts only on a host that has room for its members", async (how) => {
  await using rig = new Rig();
  const first = await rig.start(served);
  for (const id of ["a", "b"]) {
    await first.host.spot(room, id).create();
    for (const seat of ids(4)) await first.host.actor(player, id + seat).request("join", id);
  }
  await rig.driver.advance(6_000);
  if (how === "parked") await first.host.shutdown();
  else first.app.abort();

  const small = await rig.start({ ...served, actorCapacity: 6 });
  const { host } = small;
  expect(await host.spot(room, "a").request("size")).toBe(4);
  await expect(host.spot(room, "b").request("size")).rejects.toMatchObject({ code: "FleetFull" });
  await expect(host.actor(player, "bc0").request("room")).rejects.toMatchObject({ code: "FleetFull" });
  await rig.start(served);
  expect(await host.actor(player, "bc0").request("room")).toBe("b");
  expect(await host.spot(room, "b").request("size")).toBe(4);
  expect(small.sidecar.admin.status().actors).toBe(4);
});

test("a parked room passes over a host of the same version that lacks its members' type", async () => {
  const spots = [defineSpot({ type: "room", state: () => ({}), handlers: { size: (self) => self.members.size } })];
  await using rig = new Rig();
  const first = await rig.start({ actors: [player], spots });
  await first.host.spot("room", "a").create();
  await first.host.actor(player, "p").request("join", "a");
  await rig.driver.advance(100);
  await first.host.shutdown();

  await rig.start({ spots, weight: 5 });
  const { host } = await rig.start({ actors: [player], spots });
  expect(await host.spot("room", "a").request("size")).toBe(1);
});

test("a room that just fits wakes although its members are called at the same moment", async () => {
  await using rig = new Rig();
  const first = await rig.start(served);
  await first.host.spot(room, "a").create();
  for (const id of ids(4)) await first.host.actor(player, id).request("join", "a");
  await rig.driver.advance(1_000);
  await first.host.shutdown();

  const { host } = await rig.start({ ...served, actorCapacity: 4 });
  const size = host.spot(room, "a").request("size");
  const rooms = ids(4).map((id) => host.actor(player, id).request("room"));
  expect(await Promise.all([size, ...rooms])).toEqual([4, "a", "a", "a", "a"]);
});

/** The host dies, with no word to anybody, as soon as the store has answered a call of `method`. */
function dieAfter(rig, { sidecar, app }, method) {
  const { store } = rig.network;
  const original = store[method].bind(store);
  store[method] = async (...all) => {
    await original(...all);
    delete store[method];
    app.kill();
    void sidecar.close();
    return new Promise(() => {});
  };
}

test.each(["create", "getOrCreate"])(
  "an object whose host died right after its claim for %s does not exist",
  async (how) => {
    const account = defineActor({
      type: "account",
      state: () => ({ owner: "" }),
      onCreate: (self, owner: string) => (self.state.owner = owner),
      handlers: { owner: (self) => self.state.owner },
    });
    await using rig = new Rig();
    dieAfter(rig, await rig.start({ actors: [account] }), "claim");
    const ref = (await rig.start()).host.actor(account, "a");
    const creating = ref[how]("ann");
    await rig.driver.advance(100);
    await rig.start({ actors: [account] });
    await creating;
    expect(await ref.request("owner")).toBe("ann");
  },
);

test("an Instance Spot's first request fails at once if its reply was lost with the host that saved it", async () => {
  const shrine = defineSpot({ type: "shrine", mode: "Instance", state: () => ({}), handlers: { pray: () => 1 } });
  await using rig = new Rig();
  const doomed = await rig.start({ spots: [shrine] });
  const { host, sidecar } = await rig.start();
  const losing = vi.spyOn(sidecar.anyIncarnation.parts.router, "onResult").mockImplementation(() => {});
  const praying = host
    .spot(shrine, "s")
    .request("pray")
    .catch((error) => error);
  await rig.driver.advance(100);
  losing.mockRestore();
  doomed.app.kill();
  await rig.start({ spots: [shrine] });
  const startedAtMs = rig.now();
  expect(await praying).toMatchObject({ code: "OutcomeUnknown" });
  expect(rig.now() - startedAtMs).toBeLessThan(5_000);
});
