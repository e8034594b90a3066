import { expect, test } from "vitest";
import { recordingLog } from "../../fixtures/probes.ts";
import { defineActor, defineSpot } from "../../index.ts";
import { startTestFleet } from "../../testing/index.ts";

/** A SpotWide room with a member for each of `ids`. */
async function setUp(ids, own, fleetOptions = {}) {
  const player = defineActor({
    type: "player",
    state: () => ({ x: 0, bag: [] }),
    handlers: {
      enter: (self) => self.join(self.spot("room", "r")),
      leave: (self) => self.leave(),
      x: (self) => self.state.x,
    },
  });
  const handlers = { save: (self) => self.save(), ...own.handlers };
  const type = defineSpot({ type: "room", members: [player], state: () => ({}), ...own, handlers });
  const log = recordingLog();
  const fleet = await startTestFleet({ actors: [player], spots: [type], log, ...fleetOptions });
  const room = await fleet.spot(type, "r").create();
  const players = ids.map((id) => fleet.actor(player, id));
  for (const each of players) {
    await each.request("enter");
    await fleet.advance(200);
  }
  return { fleet, room, players, log, [Symbol.asyncDispose]: () => fleet.close() };
}

test.each([
  ["a checkpoint", ({ fleet }) => fleet.advance(5_000)],
  ["save", ({ room }) => room.request("save")],
  ["the checkpoint after a move", ({ fleet, room }) => fleet.move(room).then(() => fleet.advance(5_000))],
  [
    "the checkpoint after leaving",
    ({ fleet, players }) => players[0].request("leave").then(() => fleet.advance(6_000)),
  ],
])("a change to a member's state that the room kept from an earlier turn is in %s", async (_, persist) => {
  await using it = await setUp(["ann"], {
    local: () => [],
    onJoined: (self, member) => self.local.push(member.state),
    handlers: { step: (self) => self.local.forEach((body) => body.x++) },
  });
  await it.fleet.advance(5_000);
  await it.room.request("step");
  await persist(it);
  await it.fleet.crash(it.players[0]);
  expect(await it.players[0].request("x")).toBe(1);
});

test("after a crash, no hook finds members that had left since the checkpoint", async () => {
  const seen = [];
  const look = (when, { members }) =>
    seen.push([when, [...members].map(({ id, state }) => id + state.x), members.size, members.get("bob")?.id]);
  await using it = await setUp(["ann", "bob", "cyd"], {
    durability: "periodic",
    onRecover: (self) => look("recover", self),
    onLeave: (self, { id }, reason) => reason === "lost" && look(id, self),
  });
  await it.room.request("save");
  for (const player of it.players.slice(0, 2)) await player.request("leave");
  await it.fleet.advance(50);
  await it.fleet.crash(it.room);
  await it.room.request("save");
  expect(seen).toEqual(["recover", "ann", "bob"].map((when) => [when, ["cyd0"], 1, undefined]));
});
