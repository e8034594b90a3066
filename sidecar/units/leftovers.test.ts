import { expect, test } from "vitest";
import { defineActor, defineSpot } from "../../sdk/index.ts";
import { startTestFleet } from "../../sdk/testing/index.ts";
import { defineCounter } from "../fixtures/counter.ts";

const counter = defineCounter();
const pet = defineActor({
  type: "pet",
  state: () => ({ fed: 0 }),
  handlers: { feed: (self) => ++self.state.fed, enter: (self) => self.join(self.spot("room", "r")) },
});
const room = defineSpot({
  type: "room",
  state: () => ({ left: [] }),
  handlers: { left: (self) => self.state.left },
  onLeave: (self, { id }) => self.state.left.push(id),
});

async function startWithPets() {
  const fleet = await startTestFleet({ actors: [counter, pet], spots: [room], hosts: 1 });
  await fleet.spot(room, "r").create();
  await fleet.actor(counter, "c").request("add", 1);
  for (const id of ["stray", "lodger"]) await fleet.actor(pet, id).request("feed");
  await fleet.actor(pet, "lodger").request("enter");
  await fleet.settle();
  return fleet;
}

async function expectRefusedAtOnce(fleet) {
  const askedAtMs = fleet.now();
  await expect(fleet.actor(pet, "stray").request("feed")).rejects.toMatchObject({ code: "UnknownType" });
  expect(fleet.now() - askedAtMs).toBeLessThan(1_000);
}

test("objects of a removed type hold up no other, fail at once, and come back with an undo", async () => {
  await using fleet = await startWithPets();
  const [old] = fleet.hosts;
  await fleet.addHost({ actors: [counter], appVersion: "2" });
  expect(await old.relocate({ targetVersion: "2" })).toMatchObject({ outcome: "Relocated", moved: 1 });
  await fleet.advance(3_000);
  expect(await fleet.actor(counter, "c").request("add", 1)).toBe(2);
  expect(await fleet.spot(room, "r").request("left")).toEqual(["lodger"]);
  await expectRefusedAtOnce(fleet);

  await fleet.addHost({ appVersion: "1" });
  for (const id of ["stray", "lodger"]) expect(await fleet.actor(pet, id).request("feed")).toBe(2);
});

test.each(["before", "after"])("so it is when the old host terminates %s the new one starts", async (order) => {
  await using fleet = await startWithPets();
  const [old] = fleet.hosts;
  if (order === "before") await fleet.terminate(old);
  await fleet.addHost({ actors: [counter], appVersion: "2" });
  if (order === "after") await fleet.terminate(old);
  await fleet.advance(3_000);
  expect(await fleet.spot(room, "r").request("left")).toEqual(["lodger"]);
  await expectRefusedAtOnce(fleet);
});
