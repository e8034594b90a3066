import { expect, test, vi } from "vitest";
import { z } from "zod";
import { defineActor, defineSpot } from "../../index.ts";
import { startTestFleet } from "../../testing/index.ts";
import { stall } from "../../fixtures/stall.ts";
import { logIn, rooms, startChat, upTo } from "./fixtures/chat.ts";

async function seat(fleet, ...ids) {
  const room = await fleet.spot(rooms.SpotWide, "r").create();
  const players = [];
  for (const id of ids) {
    players.push(await logIn(fleet, id));
    await players.at(-1).me.request("enter", { type: "SpotWide", id: "r" });
  }
  await fleet.advance(1_000);
  return { room, players };
}

test.each([1, 2])("a client's calls run between the leaves of a crowd from its room (seed %i)", async (seed) => {
  await using fleet = await startChat({ hosts: 1, latencyMs: 2, seed });
  const { players } = await seat(fleet, ...upTo(60).map(String));
  const [ann, ...crowd] = players;
  await fleet.addHost();
  const next = await fleet.spot(rooms.SpotWide, "s").create();
  if (fleet.hostOf(next) === fleet.hostOf(ann.actor)) await fleet.move(next);
  for (const { actor } of crowd) void actor.send("enter", { type: "SpotWide", id: "s" });
  const arrived = () => crowd.filter(({ actor }) => fleet.hostOf(actor) === fleet.hostOf(next)).length;
  await fleet.advance(30);
  for (const number of upTo(3)) await ann.me.request("add", number);
  expect(arrived()).toBeLessThan(crowd.length / 3);
  await fleet.advance(5_000);
  expect(arrived()).toBe(crowd.length);
});

test.each([1, 2, 3])("a call that meets its Actor's join runs before it or after onJoined (seed %i)", async (seed) => {
  const guest = defineActor({
    type: "guest",
    state: () => ({ isWelcomed: false }),
    handlers: {
      enter: (self) => self.join(self.spot("hall", "h"), undefined, { orCreate: true }),
      look: (self) => `${self.currentSpot !== undefined} ${self.state.isWelcomed}`,
    },
    client: { calls: { enter: true, look: true } },
    onJoined: (self) => void (self.state.isWelcomed = true),
  });
  const hall = defineSpot({ type: "hall", state: () => ({}) });
  const authenticate = () => ({ actors: [{ type: "guest", id: "ann" }] });
  await using fleet = await startTestFleet({
    actors: [guest],
    spots: [hall],
    authenticate,
    hosts: 1,
    latencyMs: 3,
    seed,
  });
  const me = (await fleet.connect()).actor("guest");
  await me.request("enter");
  const sights = [];
  for (const _ of upTo(80)) {
    sights.push(me.request("look"));
    await fleet.advance(1);
  }
  await me.request("look");
  expect(new Set(await Promise.all(sights))).toEqual(new Set(["false false", "true true"]));
});

test("a client that resumes again and again still holds one place in a slow room's queue", async () => {
  await using fleet = await startChat();
  const { room, players } = await seat(fleet, "eve");
  const [eve] = players;
  // From here on the room takes one turn each time that it is let.
  let turns = 0;
  const stalled = stall(() => turns-- > 0);
  const take = (count) => {
    turns = count;
    stalled.askAgain();
    return fleet.advance(200);
  };
  for (const number of upTo(20)) eve.me.send("add", number);
  await fleet.settle();
  fleet.gateways.disconnect(eve.session);
  await fleet.advance(200);
  // One call, the detach and the attach. Her place is then behind those, and her calls come anew.
  await take(3);
  const { state } = stalled.queues.get("SpotWide/r").members.get("player/eve");
  const said = vi.fn();
  void room.request("say", "next").then(said);
  await fleet.advance(10);
  await take(2);
  expect([state.added, said.mock.calls.length]).toEqual([[1, 2], 1]);
  stalled.end();
  expect(await eve.me.request("add", 21)).toBe(21);
});

test("clients whose Actors ask each other do not keep a host from shutting down", async () => {
  const trader = defineActor({
    type: "trader",
    state: () => ({ bought: 0 }),
    handlers: {
      price: () => 1,
      async buy(self, from: string): Promise<number> {
        return (self.state.bought += (await self.actor("trader", from).request("price")) as number);
      },
    },
    client: { calls: { buy: z.string() } },
  });
  const authenticate = (id) => ({ actors: [{ type: "trader", id }] });
  await using fleet = await startTestFleet({ actors: [trader], authenticate, hosts: 1, latencyMs: 1 });
  const sessions = await Promise.all(upTo(12).map((number) => fleet.connect({ credentials: `${number - 1}` })));
  const buy = (index) => sessions[index % 12].actor("trader").send("buy", `${(index + 1) % 12}`);
  const stopped = vi.fn();
  for (const round of upTo(120)) {
    if (round === 60) void fleet.hosts[0].shutdown().then(stopped);
    buy(round);
    buy(round + 6);
    await fleet.advance(3);
  }
  expect(stopped).toHaveBeenCalledWith({ outcome: "Stopped", parked: 12, abandoned: 0 });
});

test("a client's call follows its Actor out of the store while the host that parked it is still closing", async () => {
  await using fleet = await startChat({ hosts: 1 });
  const [ann] = [await logIn(fleet, "ann"), await logIn(fleet, "bob")];
  const [host] = fleet.hosts;
  await fleet.addHost();
  // Bob's unit does not answer its freeze.
  const stalled = stall((key) => key !== "player/bob");
  const stopping = host.shutdown();
  await fleet.advance(100);
  const leaving = stalled.queues.get("player/ann");
  const added = vi.fn();
  void ann.me.request("add", 1).then(added);
  await fleet.until(() => leaving.phase === "gone");
  await fleet.advance(100);
  expect([added.mock.calls, host.state]).toEqual([[[1]], "Draining"]);
  stalled.end();
  expect(await stopping).toMatchObject({ outcome: "Stopped" });
});
