import { startTestFleet } from "handover/testing";
import { expect, test } from "vitest";
import { arena, arenaGame, bot } from "./game.ts";

async function enter(fleet, name) {
  const session = await fleet.connect({ resumeAfterReload: true });
  const room = await session.joinOrCreate("arena", { request: { name } });
  return { session, room };
}

test.each([false, true])("pilots steer, score and see each other (moving after every turn: %s)", async (moves) => {
  await using fleet = await startTestFleet({ ...arenaGame, moveAfterEveryTurn: moves });
  const [ann, bob] = [await enter(fleet, "Ann"), await enter(fleet, "Bob")];
  ann.room.sendLatest("steer", { x: 1, y: 0 });
  await fleet.advance(2_000);
  bob.room.sendLatest("steer", { x: 0, y: 1e9 });
  bob.room.sendLatest("rename", "Bo");
  await fleet.advance(1_000);
  expect([...ann.room.view.ships.values()]).toEqual([
    { name: "Ann", coins: 1, x: 100, y: 50 },
    { name: "Bo", coins: 0, x: 50, y: expect.closeTo(80, -1) },
  ]);
});

test("a pilot keeps its ship and score through a reload and a crash", async () => {
  await using fleet = await startTestFleet(arenaGame);
  const { session, room } = await enter(fleet, "Ann");
  room.send("steer", { x: 1, y: 0 });
  await fleet.advance(4_000);
  const reloaded = await fleet.gateways.reload(session, 500);
  const same = await reloaded.joinOrCreate("arena", { request: { name: "Ann" } });
  await fleet.crash(fleet.spot(arena, room.id));
  same.send("steer", { x: 0, y: 1 });
  await fleet.advance(6_000);
  expect([same.id, ...same.view.ships.values()]).toEqual([room.id, { name: "Ann", coins: 1, x: 100, y: 100 }]);
});

test("an arena seats eight, the ninth pilot gets another, and each closes when its last has left", async () => {
  await using fleet = await startTestFleet(arenaGame);
  const pilots = await Promise.all(Array.from({ length: 9 }, () => enter(fleet, "Pilot")));
  await fleet.advance(1_000);
  expect((await fleet.listRooms(arena, { orderBy: "members" })).map(({ members }) => members)).toEqual([1, 8]);
  for (const { session } of pilots) session.close();
  await fleet.advance(1_000);
  expect((await fleet.list(arena)).objects).toEqual([]);
});

test("a bot collects coins", async () => {
  await using fleet = await startTestFleet(arenaGame);
  await fleet.actor(bot, "vega").request("enter", { id: "one", name: "Vega" });
  await fleet.advance(10_000);
  const { room } = await enter(fleet, "Ann");
  expect(room.view.ships.get("vega").coins).toBeGreaterThan(0);
});
