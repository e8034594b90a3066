import { expect, test } from "vitest";
import { gate } from "../../fixtures/probes.ts";
import { defineActor, defineSpot } from "../../index.ts";
import { startTestFleet } from "../../testing/index.ts";

test.each([false, true])("a kick from a stay that has ended does not end the next (moves: %s)", async (moves) => {
  const gates = Array.from({ length: 6 }, gate);
  const events = [];
  const player = defineActor({
    type: "player",
    state: () => ({}),
    handlers: {
      enter: (self) => self.join(self.spot("room", "r"), undefined, { orCreate: true }),
      exit: (self) => self.leave(),
      wait: (_, index) => gates[index].opened,
    },
    onJoined: () => events.push("joined"),
    onLeft: (_, { reason }) => events.push(reason),
  });
  const room = defineSpot({
    type: "room",
    mode: "PerActor",
    state: () => ({}),
    handlers: { kick: (self) => self.members.get("p").kick() },
  });
  await using fleet = await startTestFleet({ actors: [player], spots: [room] });
  const me = fleet.actor(player, "p");
  await me.request("enter");
  await fleet.until(() => events.length === 1);

  // The kick waits behind the turns in which the Actor leaves and comes back.
  for (const [index, next] of ["exit", "enter", "", "", "", ""].entries()) {
    await me.send("wait", index);
    if (next !== "") await me.send(next);
  }
  await fleet.spot(room, "r").request("kick");
  for (const [index, { open }] of gates.entries()) {
    if (moves && index === 4) void fleet.hostOf(me).relocate();
    await fleet.advance(50);
    open();
  }
  await fleet.advance(500);
  expect(events).toEqual(["joined", "left", "joined"]);
});
