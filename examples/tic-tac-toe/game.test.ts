import { startTestFleet } from "handover/testing";
import { describe, expect, test } from "vitest";
import { game, player, ticTacToe } from "./game.ts";

describe.each([false, true])("moving after every turn: %s", (moveAfterEveryTurn) => {
  async function startGame() {
    const fleet = await startTestFleet({ ...ticTacToe, moveAfterEveryTurn });
    const [ann, bob] = [fleet.actor(player, "ann"), fleet.actor(player, "bob")];
    await ann.request("play");
    await fleet.settle();
    await bob.request("play");
    await fleet.advance(1_000);
    const table = fleet.spot(game, (await ann.request("profile")).game);
    return { fleet, ann, bob, table };
  }

  test("two players are paired, play to a win and return to the lobby", async () => {
    const { fleet, ann, bob, table } = await startGame();
    expect(await bob.request("profile")).toEqual({ wins: 0, mark: "O", game: table.id });
    await ann.request("place", 0);
    await bob.request("place", 3);
    await fleet.move(table);
    await ann.request("place", 1);
    await bob.request("place", 4);
    expect(await ann.request("place", 2)).toMatchObject({ board: "XXXOO....", result: "X" });

    await fleet.advance(6_000);
    expect(await table.find()).toBeUndefined();
    expect(await ann.request("profile")).toEqual({ wins: 1, mark: undefined, game: undefined });
    await fleet.close();
  });

  test("a crash takes back no move", async () => {
    const { fleet, ann, bob, table } = await startGame();
    await ann.request("place", 0);
    await fleet.crash(table);
    await fleet.advance(1_000);
    expect(await bob.request("place", 3)).toMatchObject({ board: "X..O....." });
    await fleet.close();
  });

  test("a move against the rules is refused", async () => {
    const { fleet, ann, bob } = await startGame();
    await expect(bob.request("place", 0)).rejects.toMatchObject({ code: "Refused", message: "it is not your turn" });
    await expect(ann.request("place", 9)).rejects.toMatchObject({ code: "Refused", message: "that cell is not free" });
    await fleet.close();
  });

  test("the clock of a player who does not move runs on through a move", async () => {
    const { fleet, ann, table } = await startGame();
    await ann.request("place", 4);
    await fleet.advance(20_000);
    await fleet.move(table);
    await fleet.advance(9_900);
    expect((await table.request("view")).result).toBeUndefined();
    await fleet.advance(200);
    expect((await table.request("view")).result).toBe("X");
    await fleet.close();
  });
});

test("a client that leaves gives up its place in the lobby, and its game", async () => {
  await using fleet = await startTestFleet(ticTacToe);
  async function arrive() {
    const session = await fleet.connect<typeof ticTacToe>();
    await session.actor("player").request("play");
    await fleet.advance(500);
    return session;
  }
  (await arrive()).close();
  await fleet.advance(500);
  const [ann, bob] = [await arrive(), await arrive()];
  let scene;
  bob.on("scene", (latest) => (scene = latest));
  ann.close();
  await fleet.advance(500);
  expect(scene).toMatchObject({ seats: { X: ann.actor("player").id, O: bob.actor("player").id }, result: "O" });
});

test.each([0, 50])("a second click on play after %i ms does not cost a player the game", async (gapMs) => {
  await using fleet = await startTestFleet(ticTacToe);
  const [ann, bob, cy] = ["ann", "bob", "cy"].map((id) => fleet.actor(player, id));
  await ann.request("play");
  await fleet.advance(500);
  void bob.send("play");
  if (gapMs > 0) await fleet.advance(gapMs);
  void bob.send("play");
  await fleet.advance(1_000);
  await cy.request("play");
  await fleet.advance(1_000);
  expect(await ann.request("place", 4)).toMatchObject({ seats: { X: "ann", O: "bob" }, result: undefined });
  expect((await cy.request("profile")).game).toBeUndefined();
});

test("a client that leaves while it is being paired leaves no player behind", async () => {
  await using fleet = await startTestFleet(ticTacToe);
  const [ann, bob] = [await fleet.connect<typeof ticTacToe>(), await fleet.connect<typeof ticTacToe>()];
  await ann.actor("player").request("play");
  await fleet.advance(500);
  bob.actor("player").send("play");
  bob.close();
  await fleet.advance(60_000);
  expect(await fleet.actor(player, bob.actor("player").id).find()).toBeUndefined();
  expect(ann.status).toBe("connected");
});
