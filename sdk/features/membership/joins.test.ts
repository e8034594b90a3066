import { describe, expect, test } from "vitest";
import { defineActor, defineSpot, refuse } from "../../index.ts";
import { startTestFleet } from "../../testing/index.ts";

async function setUp(options = {}) {
  const created = [];
  const room = defineSpot({
    type: "room",
    members: () => [player],
    state: () => ({}),
    onCreate: (self, map) => (map === "void" ? refuse("no such map") : created.push(`${self.id} ${map}`)),
    onJoin: (_, __, password) => password !== "wrong",
    onLeave: (self) => self.members.size === 0 && self.id === "brief" && self.destroy(),
  });
  const player = defineActor({
    type: "player",
    state: () => ({ failure: undefined }),
    handlers: {
      enter: (self, { id, password, args = "docks" }) =>
        self.join(self.spot(room, id), password, { orCreate: true, args }),
      leave: (self) => self.leave(),
      where: (self) => self.state.failure ?? self.memberOf("room")?.id,
    },
    onJoinFailed: (self, { error }) => (self.state.failure = error.code),
  });
  const fleet = await startTestFleet({ actors: [player], spots: [room], latencyMs: 3, ...options });
  const players = ["ann", "bob", "cy"].map((id) => fleet.actor(player, id));
  /** Where each player is, well before a deadline, after each has made its request. */
  const after = async (...requests) => {
    await Promise.all(requests.map((to, index) => players[index].send(to ? "enter" : "leave", to)));
    await fleet.advance(5_000);
    return Promise.all(requests.map((_, index) => players[index].request("where")));
  };
  return { fleet, room, created, after, [Symbol.asyncDispose]: () => fleet.close() };
}

describe.each([{ seed: 1 }, { seed: 2 }, { seed: 3, moveAfterEveryTurn: true }])("orCreate with %o", (options) => {
  test("makes the room once for players who race", async () => {
    await using game = await setUp(options);
    expect(await game.after({ id: "a" }, { id: "a" }, { id: "a" })).toEqual(["a", "a", "a"]);
    expect(game.created).toEqual(["a docks"]);
  });

  test("lets the members of two SpotWide rooms swap places", async () => {
    await using game = await setUp(options);
    await game.after({ id: "a" }, { id: "b" });
    expect(await game.after({ id: "b" }, { id: "a" })).toEqual(["b", "a"]);
  });

  test("makes a room again that closes under the join", async () => {
    await using game = await setUp(options);
    await game.after({ id: "brief" });
    const closed = game.fleet.spot(game.room, "brief").destroy();
    expect(await game.after(undefined, { id: "elsewhere" }, { id: "brief" })).toEqual([
      undefined,
      "elsewhere",
      "brief",
    ]);
    await closed;
  });

  test("fails as Refused when onCreate refuses, and leaves no room", async () => {
    await using game = await setUp(options);
    expect(await game.after({ id: "a", args: "void" })).toEqual(["Refused"]);
    expect((await game.fleet.list("room")).objects).toEqual([]);
  });
});

test("an onJoin that returns false refuses", async () => {
  await using game = await setUp();
  expect(await game.after({ id: "a", password: "wrong" }, { id: "a", password: "right" })).toEqual(["Refused", "a"]);
});

test("a misspelt option of join, and a party that is no list, are refused by name", async () => {
  const inn = defineSpot({ type: "inn", state: () => ({}) });
  const enter = (self) => self.join(self.spot(inn, "i"), undefined, { orcreate: true });
  const guest = defineActor({ type: "guest", state: () => ({}), handlers: { enter } });
  await using fleet = await startTestFleet({ actors: [guest], spots: [inn] });
  const ann = fleet.actor(guest, "ann");
  await expect(ann.request("enter")).rejects.toThrow("`orcreate` is not an option of join");
  await expect(fleet.spot(inn, "i").reserve(ann)).rejects.toThrow("reserve takes a list");
});
