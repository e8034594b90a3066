import { startTestFleet } from "handover/testing";
import { expect, test } from "vitest";
import { bingo, guest, hall } from "./game.ts";

async function startRound(options = {}) {
  const fleet = await startTestFleet({ ...bingo, ...options });
  const room = await fleet.create(hall);
  for (const name of ["ann", "bob", "cy"]) await fleet.actor(guest, name).send("enter", room.id);
  const status = () => room.request("status");
  await fleet.until(async () => (await status()).round === 1);
  return { fleet, room, status, source: fleet.hostOf(room) };
}

test("a hall that is asked to move finishes its round on the source, and starts the next on the target", async () => {
  const { fleet, room, status, source } = await startRound();
  await fleet.advance(1_500);
  const relocation = source.relocate({ timeoutMs: 60_000 });
  await fleet.advance(1_000);
  expect(await status()).toMatchObject({ round: 1, ballsLeft: 28, movingAfterRound: true });
  expect(fleet.hostOf(room)).toBe(source);

  expect(await relocation).toMatchObject({ outcome: "Relocated" });
  expect(await status()).toMatchObject({ round: 1, ballsLeft: 0 });
  await fleet.advance(35_000);
  const target = fleet.hostOf(room);
  expect(target).not.toBe(source);
  expect((await status()).history.slice(0, 2)).toMatchObject([
    { round: 1, hostId: source.hostId },
    { round: 2, hostId: target.hostId },
  ]);
  await fleet.close();
});

test("at the deadline the hall is reported, and plays on", async () => {
  const { fleet, room, status, source } = await startRound();
  // No card is complete before five balls.
  expect(await source.relocate({ timeoutMs: 2_500 })).toMatchObject({
    outcome: "Blocked",
    reason: "DeadlineExceeded",
    remaining: 1,
  });
  await fleet.settle();
  expect(await status()).toMatchObject({ ballsLeft: 28, movingAfterRound: false });
  await fleet.advance(70_000);
  expect((await status()).history.length).toBeGreaterThanOrEqual(2);
  expect(fleet.hostOf(room)).toBe(source);
  await fleet.close();
});

test("a hall in mid-round delays nobody else", async () => {
  const { fleet, room, source } = await startRound();
  const onlooker = await fleet.create(guest);
  if (fleet.hostOf(onlooker) !== source) await fleet.move(onlooker, source);
  const relocation = source.relocate({ timeoutMs: 60_000 });
  await fleet.advance(100);
  expect(fleet.hostOf(onlooker)).not.toBe(source);
  expect(fleet.hostOf(room)).toBe(source);
  await relocation;
  await fleet.close();
});

test("an empty hall moves at once", async () => {
  await using fleet = await startTestFleet(bingo);
  const room = await fleet.create(hall);
  const before = fleet.now();
  await fleet.move(room);
  expect(fleet.now() - before).toBeLessThan(100);
});

test("every win is kept when the hall moves after each round", async () => {
  const { fleet, status } = await startRound({ moveAfterEveryTurn: true });
  await fleet.advance(100_000);
  const { history } = await status();
  expect(new Set(history.map(({ hostId }) => hostId)).size).toBe(2);
  for (const name of ["ann", "bob", "cy"]) {
    expect(await fleet.actor(guest, name).request("wins")).toBe(
      history.filter(({ winners }) => winners.includes(name)).length,
    );
  }
  await fleet.close();
});
