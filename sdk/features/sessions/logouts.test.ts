import { expect, test } from "vitest";
import { defineActor, defineSpot } from "../../index.ts";
import { startTestFleet } from "../../testing/index.ts";
import { logIn, rooms, startChat, upTo } from "./fixtures/chat.ts";

const enter = { type: "PerActor", id: "r" };

test.each([
  ["logs out as it joins", async ({ me, session }) => void (await me.request("enter", enter), session.close())],
  [
    "logs in and at once out",
    async ({ actor, session }, fleet) => {
      session.close();
      await actor.request("enter", enter);
      await fleet.advance(200);
      (await fleet.connect({ credentials: "ann" })).close();
    },
  ],
  [
    "leaves and at once logs out",
    async ({ me, session }, fleet, seed) => {
      for (const [handler, input] of [["enter", enter], ["leave"]]) me.send(handler, input);
      await fleet.advance(10 + 2 * seed);
      session.close();
    },
  ],
  [
    "is away when its Actor is destroyed",
    async ({ me, actor, session }, fleet) => {
      await me.request("enter", enter);
      await fleet.advance(200);
      fleet.gateways.disconnect(session, 100_000);
      await fleet.advance(200);
      await actor.destroy();
    },
  ],
])("an empty PerActor room closes at once after a client that %s", async (_, visit) => {
  for (const seed of upTo(12)) {
    await using fleet = await startChat({ latencyMs: 2, seed });
    const room = await fleet.spot(rooms.PerActor, "r").create();
    const ann = await logIn(fleet, "ann");
    await visit(ann, fleet, seed);
    await fleet.advance(500);
    await ann.actor.request("leave");
    await fleet.advance(200);
    const startedAt = fleet.now();
    await room.destroy({ timeoutMs: 90_000 });
    expect(fleet.now() - startedAt, `seed ${seed}`).toBeLessThan(100);
  }
});

test("the manual's lobby seats every player who logs out and in again", async () => {
  const lobby = defineSpot({ type: "lobby", state: () => ({}), handlers: { size: (self) => self.members.size } });
  const player = defineActor({
    type: "player",
    state: () => ({}),
    client: {},
    onConnect(self) {
      if (!self.currentSpot) self.join(self.spot(lobby, "main"), undefined, { orCreate: true });
    },
    onSessionEnd(self, reason) {
      if (reason !== "replaced") self.leave();
    },
  });
  const authenticate = (id) => ({ actors: [{ type: "player", id }] });
  await using fleet = await startTestFleet({ actors: [player], spots: [lobby], authenticate, latencyMs: 1 });
  const logInAll = () => Promise.all(upTo(50).map((number) => fleet.connect({ credentials: `p${number}` })));
  const sessions = await logInAll();
  await fleet.advance(2_000);
  for (const session of sessions) session.close();
  await logInAll();
  await fleet.advance(5_000);
  expect(await fleet.spot(lobby, "main").request("size")).toBe(50);
});
