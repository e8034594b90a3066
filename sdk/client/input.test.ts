import { afterEach, describe, expect, test, vi } from "vitest";
import { z } from "zod";
import { defineActor } from "../index.ts";
import { startTestFleet } from "../testing/index.ts";

/** Each call's input is its place among all the calls that the test made. */
async function play() {
  const ran = [];
  const note = (name) => (self, index) => ran.push({ name, index, of: self.id });
  const pilot = defineActor({
    type: "pilot",
    state: () => ({}),
    handlers: { steer: note("steer"), aim: note("aim"), fire: note("fire") },
    client: { calls: { steer: z.number(), aim: z.number(), fire: z.number() } },
  });
  const authenticate = () => ({ actors: ["a", "b"].map((id) => ({ type: "pilot", id })) });
  const fleet = await startTestFleet({ actors: [pilot], authenticate, latencyMs: 2 });
  const session = await fleet.connect();
  await fleet.advance(200);
  const backlogs = [];
  const stopListening = session.onBacklog((calls) => backlogs.push(calls));
  let made = 0;
  const frames = async (count, draw) => {
    for (let frame = 0; frame < count; frame++) {
      draw(() => ++made, frame);
      await fleet.advance(7);
    }
  };
  const indexes = (handler) => ran.filter(({ name }) => name === handler).map(({ index }) => index);
  const [me, other] = ["a", "b"].map((id) => session.actor("pilot", id));
  const rig = { fleet, session, me, other, ran, indexes, frames, backlogs, stopListening, made: () => made };
  return { ...rig, [Symbol.asyncDispose]: () => fleet[Symbol.asyncDispose]() };
}

const ascending = (numbers) => numbers.toSorted((a, b) => a - b);

afterEach(() => vi.restoreAllMocks());

describe("latest-wins input", () => {
  test.each([1, 10])("lags by a few frames at most, with %i calls to each of two handlers a frame", async (each) => {
    await using game = await play();
    const fired = [];
    await game.frames(700, (next, frame) => {
      for (let count = 0; count < each; count++) for (const name of ["steer", "aim"]) game.me.sendLatest(name, next());
      if (frame % 20 === 0) game.me.send("fire", fired[fired.push(next()) - 1]);
    });
    for (const name of ["steer", "aim"]) expect(game.made() - game.indexes(name).at(-1)).toBeLessThan(6 * 2 * each);
    expect(game.indexes("fire")).toEqual(fired);
    const order = game.ran.map(({ index }) => index);
    expect(order).toEqual(ascending(order));
    // A shot is fired with the aim that the player had.
    for (const index of fired) expect(order[order.indexOf(index) - 1]).toBe(index - 1);
    expect(game.backlogs).toEqual([]);
  });

  test("is up to date at once after 10 s without a connection", async () => {
    await using game = await play();
    game.fleet.gateways.disconnect(game.session, 10_000);
    for (let index = 1; index <= 20_000; index++) game.me.sendLatest("steer", index);
    await game.fleet.advance(14_000);
    expect(game.indexes("steer")).toEqual([20_000]);
  });

  test("returns the number under which it, or what replaces it, runs", async () => {
    await using game = await play();
    const { me } = game;
    expect(me.sendLatest("steer", 1)).toBe(1);
    await game.fleet.advance(200);
    game.fleet.gateways.disconnect(game.session);
    const numbers = [me.sendLatest("steer", 2), me.sendLatest("steer", 3), me.send("fire", 4)];
    numbers.push(me.sendLatest("steer", 5), me.sendLatest("aim", 6), me.sendLatest("steer", 7));
    expect(numbers).toEqual([2, 2, 3, 4, 5, 5]);
    const errors = [];
    game.session.onError(({ code }) => errors.push(code));
    expect([me.sendLatest("steer", new Map()), errors]).toEqual([0, ["NotSerializable"]]);
    await game.fleet.advance(1_000);
    expect(game.ran.map(({ index }) => index)).toEqual([1, 3, 4, 6, 7]);
    game.session.close();
    expect(me.send("fire", 8)).toBe(0);
  });

  test("is not held up by a backlog of calls to another Actor", async () => {
    await using game = await play();
    for (let count = 0; count < 2_000; count++) game.other.send("fire", 0);
    await game.frames(200, (next) => game.me.sendLatest("steer", next()));
    expect(game.indexes("steer").at(-1)).toBeGreaterThan(194);
  });
});

describe("a backlog of ordinary calls", () => {
  test("is reported each second while it lasts, and so is its end", async () => {
    await using game = await play();
    await game.frames(800, (next) => [game.me.send("steer", next()), game.me.send("aim", next())]);
    expect(game.backlogs.length).toBe(3);
    expect(game.backlogs).toEqual(ascending(game.backlogs));
    await game.fleet.advance(3_000);
    expect([game.backlogs.indexOf(0), game.ran.length]).toEqual([game.backlogs.length - 1, 1_600]);
  });

  test("goes to the console if nobody listens, and a short burst does not", async () => {
    const warn = vi.spyOn(console, "warn").mockImplementation(() => {});
    await using game = await play();
    game.stopListening();
    for (let count = 0; count < 300; count++) game.me.send("fire", 0);
    await game.fleet.advance(3_000);
    expect(warn).not.toHaveBeenCalled();
    for (let count = 0; count < 700; count++) game.me.send("fire", 0);
    await game.fleet.advance(3_000);
    expect(warn.mock.calls).toEqual([[expect.stringMatching(/\d+ calls are waiting.*sendLatest/)]]);
  });
});
