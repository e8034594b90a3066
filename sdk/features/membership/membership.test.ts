import { describe, expect, test } from "vitest";
import { defineRooms } from "../../fixtures/rooms.ts";
import { defineActor, defineSpot } from "../../index.ts";
import { startTestFleet } from "../../testing/index.ts";

describe.each([
  ["SpotWide", "the same host"],
  ["SpotWide", "another host"],
  ["PerActor", "the same host"],
  ["PerActor", "another host"],
])("a %s room on %s", (mode, place) => {
  async function setUp(options = {}) {
    const rooms = defineRooms({ mode, maxMembers: 2, ...options });
    const fleet = await startTestFleet({ ...rooms.served, hosts: 1 });
    const [ann, bob, cy] = await Promise.all(["ann", "bob", "cy"].map((id) => fleet.actor(rooms.player, id).create()));
    const hall = await fleet.spot(rooms.room, "hall").create();
    const other = await fleet.addHost();
    if (place === "another host") await fleet.move(hall, other);
    /** The events that `action` leads to. */
    const after = async (action) => {
      rooms.events.length = 0;
      await action();
      await fleet.advance(1_000);
      return rooms.events.toSorted();
    };
    const join = (who, to = {}) => after(() => who.request("join", { id: "hall", ...to }));
    return { ...rooms, fleet, ann, bob, cy, hall, after, join, [Symbol.asyncDispose]: () => fleet.close() };
  }

  test("is joined and left, with each callback once", async () => {
    await using game = await setUp();
    const { fleet, ann, hall, after, join } = game;
    await ann.request("note", 7);
    expect(await join(ann)).toEqual([
      "ann joined hall: welcome",
      "entry lost ann",
      "hall approved ann",
      "hall gained ann",
    ]);
    expect(fleet.hostOf(ann).hostId).toBe(fleet.hostOf(hall).hostId);
    expect((await fleet.list("player")).objects[0]).toMatchObject({ id: "ann", spot: { type: "room", id: "hall" } });
    expect(await after(() => ann.request("leave"))).toEqual([
      "ann left hall: left",
      "entry gained ann",
      "hall lost ann: left",
    ]);
    expect(await hall.request("members")).toEqual([]);
    expect(await ann.request("seen")).toEqual([7]);
    expect(await after(() => ann.request("leave"))).toEqual([]);
  });

  test("frees the seat of an Actor that is destroyed while it joins", async () => {
    await using game = await setUp();
    const { ann, hall, after } = game;
    const events = await after(() => Promise.all([ann.request("join", { id: "hall" }), ann.destroy()]));
    expect(events).toContain("hall approved ann");
    expect(await hall.request("freeSeats")).toBe(2);
  });

  test("kicks a member, and hears of one that is destroyed", async () => {
    await using game = await setUp();
    const { ann, bob, hall, after, join } = game;
    await join(ann);
    await join(bob);
    expect(await after(() => hall.request("kick", "ann"))).toEqual([
      "ann left hall: kicked rude",
      "entry gained ann",
      "hall lost ann: kicked",
    ]);
    expect(await after(() => bob.destroy())).toEqual(["hall lost bob: destroyed"]);
    expect(await hall.request("members")).toEqual([]);
  });

  test("gives each bad join its own code, and changes nothing", async () => {
    await using game = await setUp();
    const { fleet, ann, bob, cy, hall, board, after, join } = game;
    await fleet.spot(board, "scores").create();
    expect(await join(cy, { id: "nowhere" })).toEqual(["cy failed nowhere: NotFound"]);
    expect(await join(cy, { password: "wrong" })).toEqual(["cy failed hall: Refused"]);
    expect(await join(cy, { generation: hall.generation + 1_000 })).toEqual(["cy failed hall: StaleGeneration"]);
    expect(await join(cy, { type: "board", id: "scores" })).toEqual(["cy failed scores: WrongType"]);
    expect(await join(cy, { type: "player", id: "ann" })).toEqual(["cy failed ann: WrongType"]);
    expect(await after(() => fleet.actor("stranger", "eve").request("join", "hall"))).toEqual([
      "eve failed: WrongType",
    ]);
    expect(await hall.request("freeSeats")).toBe(2);
    await join(ann);
    await join(bob);
    expect(await join(ann)).toEqual(["ann failed hall: AlreadyExists"]);
    expect(await join(cy)).toEqual(["cy failed hall: SpotFull"]);
    expect(await cy.request("where")).toBeUndefined();
    expect(await hall.request("members")).toEqual(["ann", "bob"]);
    expect((await fleet.list("room")).objects).toHaveLength(1);
  });

  test("keeps reserved seats for a party, until they expire", async () => {
    await using game = await setUp();
    const { fleet, ann, bob, cy, hall, join } = game;
    await expect(hall.reserve([ann, bob, cy])).rejects.toMatchObject({ code: "SpotFull" });
    expect(await hall.request("freeSeats")).toBe(2);
    await hall.reserve([ann, bob], { holdMs: 5_000 });
    await fleet.move(hall);
    expect(await join(cy)).toEqual(["cy failed hall: SpotFull"]);
    expect(await join(ann)).toContain("hall gained ann");
    await fleet.advance(3_100);
    expect(await join(cy)).toContain("hall gained cy");
  });

  test("sends its members away before it is destroyed", async () => {
    await using game = await setUp();
    const { ann, bob, hall, after, join, events } = game;
    await join(ann);
    await join(bob);
    expect(await after(() => hall.destroy())).toEqual([
      "ann left hall: closed",
      "bob left hall: closed",
      "entry gained ann",
      "entry gained bob",
      "hall destroyed",
      "hall lost ann: kicked",
      "hall lost bob: kicked",
    ]);
    expect(events.findLast((event) => event.startsWith("hall"))).toBe("hall destroyed");
    expect(await hall.find()).toBeUndefined();
    expect(await ann.request("where")).toBeUndefined();
  });

  test("applies the Actor's policy to a join as to a drain", async () => {
    await using pinned = await setUp({ actorPolicy: "pinned" });
    expect(await pinned.join(pinned.ann)).toContain(
      place === "another host" ? "ann failed hall: RelocationDisabled" : "hall gained ann",
    );
    expect(await pinned.hall.request("freeSeats")).toBe(place === "another host" ? 2 : 1);
    await using recreated = await setUp({ actorPolicy: "recreate" });
    await recreated.ann.request("note", 7);
    await recreated.join(recreated.ann);
    expect(await recreated.ann.request("seen")).toEqual(place === "another host" ? [] : [7]);
  });

  test("that is periodic learns from the store who joined and left after its last checkpoint", async () => {
    await using game = await setUp({ durability: "periodic" });
    const { fleet, ann, bob, hall, after, join } = game;
    await join(ann);
    await hall.request("save");
    await ann.request("leave");
    await bob.request("join", { id: "hall" });
    await fleet.until(async () => String(await hall.request("members")) === "bob");
    const events = await after(() => fleet.crash(hall).then(() => hall.request("members")));
    expect(events).toEqual(["hall gained bob", "hall lost ann: lost"]);
    expect(await bob.request("where")).toBe("hall");
  });

  test("keeps its members through a time in the store", async () => {
    await using game = await setUp();
    const { fleet, ann, hall, after, join } = game;
    await join(ann);
    const events = await after(async () => {
      for (const host of fleet.hosts) await host.shutdown();
      await fleet.addHost();
      expect(await ann.request("where")).toBe("hall");
      expect(await hall.request("members")).toEqual(["ann"]);
    });
    expect(events).toEqual([]);
  });
});

test("a closing room refuses joins", async () => {
  let release;
  const failures = [];
  const guest = defineActor({
    type: "guest",
    state: () => ({}),
    handlers: {
      join: (self) => self.join(self.spot("room", "r")),
      linger: () => new Promise((resolve) => (release = resolve)),
    },
    onJoinFailed: (_, { error }) => failures.push(error.code),
  });
  const room = defineSpot({ type: "room", mode: "PerActor", state: () => ({}) });
  await using fleet = await startTestFleet({ actors: [guest], spots: [room] });
  const closing = await fleet.spot(room, "r").create();
  await fleet.actor(guest, "slow").request("join");
  await fleet.advance(100);
  await fleet.actor(guest, "slow").send("linger");
  const destroyed = closing.destroy();
  await fleet.advance(100);
  await fleet.actor(guest, "late").request("join");
  await fleet.advance(100);
  expect(failures).toEqual(["SpotClosing"]);
  await expect(fleet.spot(room, "r").getOrCreate()).rejects.toMatchObject({ code: "SpotClosing" });
  release();
  await destroyed;
  expect(await closing.find()).toBeUndefined();
});

test("a SpotWide room calls its members within its turn, with copies, and cannot wait for them", async () => {
  const guest = defineActor({
    type: "guest",
    state: () => ({ bag: [] }),
    handlers: {
      join: (self) => self.join(self.spot("room", "r")),
      take: (self, bag) => (self.state.bag = bag),
      bag: (self) => self.state.bag,
    },
  });
  const room = defineSpot({
    type: "room",
    state: () => ({ bag: [1] }),
    handlers: {
      give(self) {
        const member = self.members.get("ann");
        member.call("take", self.state.bag).push(2);
        self.state.bag.push(3);
        return member.state.bag;
      },
      ask: (self) =>
        self.members
          .get("ann")
          .request("bag")
          .catch((error) => error.code),
    },
  });
  await using fleet = await startTestFleet({ actors: [guest], spots: [room] });
  const hall = await fleet.spot(room, "r").create();
  await fleet.actor(guest, "ann").request("join");
  await fleet.advance(6_000);
  expect(await hall.request("give")).toEqual([1]);
  expect(await hall.request("ask")).toBe("SelfRequest");
  // The member had no turn of its own, and is saved all the same.
  await fleet.advance(5_000);
  await fleet.crash(hall);
  expect(await fleet.actor(guest, "ann").request("bag")).toEqual([1]);
});

test("the outcome of a safe point comes before the next turn", async () => {
  const events = [];
  const room = defineSpot({
    type: "room",
    selfTimed: true,
    state: () => ({}),
    handlers: {
      rest: (self) => self.relocationReady().defer(),
      play: (self) => void events.push(`play ${self.relocation?.remainingMs}`),
    },
    onRelocationReady: (self, outcome) => events.push(`${outcome} on ${self.hostId}`),
  });
  await using fleet = await startTestFleet({ spots: [room], hosts: 1 });
  const hall = await fleet.create(room);
  await fleet.addHost();
  await Promise.all([hall.request("rest"), hall.request("play")]);
  const relocation = fleet.hostOf(hall).relocate({ timeoutMs: 5_000 });
  await fleet.advance(1_000);
  await Promise.all([hall.request("play"), hall.request("rest"), hall.request("play"), relocation]);
  expect(events).toEqual([
    "continued on host-1",
    "play undefined",
    "play 4000",
    "relocated on host-2",
    "play undefined",
  ]);
});

test.each(["room", "member"])("a save within a `call` from the %s saves the caller too", async (caller) => {
  const purse = {
    async credit(self, amount) {
      self.state.gold += amount;
      await self.save();
    },
    async pay(self) {
      self.state.gold -= 10;
      await (self.type === "room" ? self.members.get("ann") : self.memberOf("room")).call("credit", 10);
    },
    gold: (self) => self.state.gold,
  };
  const state = () => ({ gold: 50 });
  const room = defineSpot({ type: "room", state, handlers: purse });
  const enter = (self) => self.join(self.spot(room, "hall"));
  const player = defineActor({ type: "player", state, handlers: { ...purse, enter } });
  await using fleet = await startTestFleet({ actors: [player], spots: [room] });
  const hall = await fleet.spot(room, "hall").create();
  const ann = fleet.actor(player, "ann");
  await ann.request("enter");
  await fleet.advance(6_000);
  const [payer, payee] = caller === "room" ? [hall, ann] : [ann, hall];
  await payer.request("pay");
  await fleet.crash(hall);
  expect([await payer.request("gold"), await payee.request("gold")]).toEqual([40, 60]);
});

test("a reserved seat expires on time in a room that is parked when idle", async () => {
  const room = defineSpot({ type: "room", state: () => ({}), maxMembers: 1, idleMs: 10_000 });
  const player = defineActor({ type: "player", state: () => ({}) });
  await using fleet = await startTestFleet({ actors: [player], spots: [room] });
  const hall = await fleet.spot(room, "hall").create();
  await hall.reserve([fleet.actor(player, "ann")]);
  await fleet.advance(60_000);
  expect(() => fleet.hostOf(hall)).toThrow("is on no host");
  await hall.reserve([fleet.actor(player, "bob")]);
});
