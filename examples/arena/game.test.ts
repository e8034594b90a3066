import { startTestFleet } from "handover/testing";
import { expect, test } from "vitest";
import { arena, arenaGame, pilot } from "./game.ts";

async function fly(moveAfterEveryTurn) {
  await using fleet = await startTestFleet({ ...arenaGame, moveAfterEveryTurn });
  const [ann, bob] = [fleet.actor(pilot, "ann"), fleet.actor(pilot, "bob")];
  await ann.request("steer", { x: 1, y: 0 });
  await bob.request("steer", { x: -3, y: 4 });
  await ann.request("enter", "one");
  await fleet.settle();
  await bob.request("enter", "one");
  await fleet.advance(3_020);
  return await fleet.spot(arena, "one").request("view");
}

test("an arena that moves after every tick plays the same game as one that stays", async () => {
  const stayed = await fly(false);
  expect(stayed.tick).toBe(90);
  expect(stayed.ships).toEqual([
    { id: "ann", coins: 1, x: 100, y: 50 },
    { id: "bob", coins: 1, x: 0, y: 100 },
  ]);
  expect(await fly(true)).toEqual(stayed);
});

test("an arena seats eight, and closes when the last has left", async () => {
  await using fleet = await startTestFleet(arenaGame);
  const pilots = Array.from({ length: 9 }, (_, index) => fleet.actor(pilot, `pilot-${index}`));
  await Promise.all(pilots.map((each) => each.request("enter", "one")));
  await fleet.advance(1_000);
  const room = fleet.spot(arena, "one");
  expect((await room.request("view")).ships).toHaveLength(8);

  await Promise.all(pilots.map((each) => each.request("leave")));
  await fleet.advance(1_000);
  expect(await room.find()).toBeUndefined();
});

test("after a crash the arena goes on from its checkpoint, with its pilots", async () => {
  await using fleet = await startTestFleet(arenaGame);
  const room = fleet.spot(arena, "one");
  await fleet.actor(pilot, "ann").request("enter", "one");
  await fleet.advance(6_000);
  await fleet.crash(room);
  await fleet.advance(4_000);
  const view = await room.request("view");
  expect(view.ships).toMatchObject([{ id: "ann" }]);
  expect(view.tick).toBeGreaterThan(290);
});
