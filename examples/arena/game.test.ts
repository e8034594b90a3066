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
    { id: "ann", name: "Pilot", coins: 1, x: 100, y: 50 },
    { id: "bob", name: "Pilot", coins: 1, x: 0, y: 100 },
  ]);
  expect(await fly(true)).toEqual({ ...stayed, host: expect.any(String) });
});

test("a client gets frames from whichever host runs the arena, and its ship goes when it does", async () => {
  await using fleet = await startTestFleet(arenaGame);
  const room = await fleet.spot(arena, "one").create();
  await room.request("addBot", "Vega");
  const session = await fleet.connect<typeof arenaGame>();
  const hosts = new Set();
  session.on("frame", ({ host }) => hosts.add(host));
  await session.actor("pilot").request("enter", "one");
  await fleet.advance(500);
  await fleet.move(room);
  await fleet.advance(500);
  expect(hosts.size).toBe(2);

  session.close();
  await fleet.advance(10_000);
  const { ships } = await room.request("view");
  expect(ships).toMatchObject([{ name: "Vega" }]);
  expect(ships[0].coins).toBeGreaterThan(0);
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

test("two lone pilots swap arenas, though each closes as its last one leaves", async () => {
  for (let seed = 1; seed <= 8; seed++) {
    await using fleet = await startTestFleet({ ...arenaGame, seed, latencyMs: 3 });
    for (const [anns, bobs] of [
      ["a1", "a2"],
      ["a2", "a1"],
    ]) {
      await Promise.all([fleet.actor(pilot, "ann").send("enter", anns), fleet.actor(pilot, "bob").send("enter", bobs)]);
      await fleet.advance(500);
    }
    expect((await fleet.list(pilot)).objects.map(({ spot }) => spot?.id)).toEqual(["a2", "a1"]);
  }
});
