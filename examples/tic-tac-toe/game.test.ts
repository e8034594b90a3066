import { startTestFleet } from "handover/testing";
import { describe, expect, test } from "vitest";
import { game, ticTacToe } from "./game.ts";

async function play(fleet, name, withBot = false) {
  const session = await fleet.connect();
  const options = { args: { withBot }, request: { name } };
  const room = await (withBot ? session.create("game", options) : session.joinOrCreate("game", options));
  return Object.assign(room, { session });
}

describe.each([false, true])("moving after every turn: %s", (moveAfterEveryTurn) => {
  const start = () => startTestFleet({ ...ticTacToe, moveAfterEveryTurn });

  test("two players are paired and play to a win through a crash, and then the game closes", async () => {
    await using fleet = await start();
    const [ann, bob] = [await play(fleet, "Ann"), await play(fleet, "Bob")];
    await ann.request("place", 0);
    await fleet.crash(fleet.spot(game, ann.id));
    await bob.request("place", 3);
    await ann.request("place", 1);
    await bob.request("place", 4);
    await ann.request("place", 2);
    await fleet.advance(6_000);
    expect(bob.view).toMatchObject({ board: "XXXOO....", result: { winner: "X", why: "line" } });
    expect(await fleet.spot(game, ann.id).find()).toBeUndefined();
  });

  test("a move against the rules is refused", async () => {
    await using fleet = await start();
    const ann = await play(fleet, "Ann");
    await expect(ann.request("place", 0)).rejects.toMatchObject({ code: "Refused", message: "it is not your turn" });
    const bob = await play(fleet, "Bob");
    await expect(bob.request("place", 0)).rejects.toMatchObject({ code: "Refused", message: "it is not your turn" });
    await expect(ann.request("place", 9)).rejects.toMatchObject({ code: "Refused", message: "that cell is not free" });
  });

  test("the clock of a player who does not move runs on through a move", async () => {
    await using fleet = await start();
    const [ann] = [await play(fleet, "Ann"), await play(fleet, "Bob")];
    await ann.request("place", 4);
    await fleet.advance(20_000);
    await fleet.move(fleet.spot(game, ann.id));
    await fleet.advance(9_800);
    expect(ann.view.result).toBeUndefined();
    await fleet.advance(400);
    expect(ann.view.result).toEqual({ winner: "X", why: "slow" });
  });
});

test("a player who leaves gives up a place in line, or the game, which nobody else then joins", async () => {
  await using fleet = await startTestFleet(ticTacToe);
  (await play(fleet, "Gone")).session.close();
  const [ann, bob] = [await play(fleet, "Ann"), await play(fleet, "Bob")];
  ann.session.close();
  await fleet.advance(500);
  expect(bob.view).toMatchObject({ seats: { X: { name: "Ann" } }, result: { winner: "O", why: "left" } });
  expect((await play(fleet, "Cy")).id).not.toBe(bob.id);
});

test("a game against the bot takes no waiting player, and the bot blocks", async () => {
  await using fleet = await startTestFleet(ticTacToe);
  const [ann, bob, cy] = [await play(fleet, "Ann"), await play(fleet, "Bob", true), await play(fleet, "Cy")];
  expect([cy.id, bob.view.seats.O]).toEqual([ann.id, { name: "Bot" }]);
  await bob.request("place", 4);
  await fleet.advance(1_000);
  const cell = [0, 1, 2].find((each) => bob.view.board[each] === "." && bob.view.board[8 - each] === ".");
  await bob.request("place", cell);
  await fleet.advance(1_000);
  expect(bob.view.board[8 - cell]).toBe("O");
});
