import { expect, test } from "vitest";
import { defineActor } from "../index.ts";
import { startTestFleet } from "./index.ts";

const ticker = defineActor({
  type: "ticker",
  state: () => ({ ticks: 0 }),
  onStart: (self) => self.timers.set("step", { everyMs: 33 }),
  timers: { step: (self) => self.state.ticks++ },
  handlers: { ticks: (self) => self.state.ticks },
});

test("advance ends though ticks keep causing moves that take time", async () => {
  await using fleet = await startTestFleet({ actors: [ticker], latencyMs: 5, moveAfterEveryTurn: true });
  for (let id = 0; id < 20; id++) await fleet.actor(ticker, String(id)).request("ticks");
  const before = fleet.now();
  await fleet.advance(100);
  expect(fleet.now() - before).toBeLessThan(300);
});

test("a closed fleet refuses to wait", async () => {
  const fleet = await startTestFleet({ actors: [ticker] });
  await fleet.close();
  await expect(fleet.advance(1)).rejects.toMatchObject({ code: "Closed" });
  await expect(fleet.settle()).rejects.toMatchObject({ code: "Closed" });
});

test("authenticate gets the names of headers in lower case, as from a real gateway", async () => {
  await using fleet = await startTestFleet({
    actors: [defineActor({ type: "player", state: () => ({}), client: {} })],
    authenticate: (_, { headers }) => ({ actors: [{ type: "player", id: headers["authorization"] ?? "nobody" }] }),
  });
  const session = await fleet.connect({ headers: { Authorization: "ann" } });
  expect(session.actors).toEqual([{ type: "player", id: "ann" }]);
});

test("a move to the object's own host says that it is already there", async () => {
  await using fleet = await startTestFleet({ actors: [ticker] });
  const ref = await fleet.actor(ticker, "a").create();
  await expect(fleet.move(ref, fleet.hostOf(ref))).rejects.toThrow(/ticker\/a is already on host-/);
});
