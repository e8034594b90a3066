import { describe, expect, onTestFinished, test, vi } from "vitest";
import { silentLog } from "../../../common/log.ts";
import { MemoryStore } from "../../../sidecar/store/memory/memory-store.ts";
import { systemHandlers } from "../../core/feature.ts";
import { defineSpot } from "../../index.ts";
import { Calls } from "../../link/calls.ts";
import { RoomFinder } from "../../link/rooms/finder.ts";
import { startTestFleet, type TestFleetOptions } from "../../testing/index.ts";
import { arenas, type Variant } from "./fixtures/arenas.ts";

async function start(variant: Variant = {}, options: TestFleetOptions = {}) {
  const { game, arena, player, seen } = arenas(variant);
  const fleet = await startTestFleet({ ...game, hosts: 3, ...options });
  onTestFinished(() => fleet.close());
  const where = (id: string) => fleet.actor(player, id).request("where");
  const match = async (id: string, wanted?: object) => {
    await fleet.actor(player, id).request("match", wanted);
    await fleet.advance(200);
    return where(id);
  };
  const make = async (id: string, args = {}) => {
    const room = await fleet.spot(arena, id).create(args);
    await fleet.settle();
    return room;
  };
  const ids = async (query = {}) => (await fleet.listRooms(arena, query)).map(({ id }) => id);
  const crowd = async (count: number, wantedBy: (index: number) => object, meanwhile?: () => Promise<unknown>) => {
    const players = Array.from({ length: count }, (_, index) => fleet.actor(player, `p${index}`));
    await Promise.all(players.map((each, index) => each.request("match", wantedBy(index))));
    await meanwhile?.();
    const rooms = () => fleet.listRooms(arena, { limit: 1_000 });
    await fleet.until(async () => (await rooms()).reduce((sum, { members }) => sum + members, 0) === count);
    return rooms();
  };
  return { fleet, arena, player, seen, where, match, make, ids, crowd };
}

describe.each(["SpotWide", "PerActor"] as const)("a %s room", (mode) => {
  test("is filled before the next is made", async () => {
    const { fleet, arena, match } = await start({ mode }, { moveAfterEveryTurn: true });
    const rooms = [];
    for (const id of "abcde") rooms.push(await match(id));
    expect(rooms.map((id) => rooms.indexOf(id))).toEqual([0, 0, 0, 0, 4]);
    expect(await fleet.listRooms(arena)).toEqual([
      { id: rooms[0], members: 4, maxMembers: 4, locked: false, mode: "ffa", rating: 0 },
      { id: rooms[4], members: 1, maxMembers: 4, locked: false, mode: "ffa", rating: 0 },
    ]);
  });

  test("closes when its last member leaves, and strands nobody who is joining at that moment", async () => {
    const { fleet, player, seen, match, where, ids } = await start({ mode }, { latencyMs: 2 });
    await match("p0");
    for (let round = 0; round < 24; round++) {
      const leaving = fleet.advance(round).then(() => fleet.actor(player, `p${round}`).request("leave"));
      const room = await match(`p${round + 1}`);
      await leaving;
      expect([await where(`p${round}`), await ids()]).toEqual([undefined, [room]]);
    }
    expect(seen.failures).toEqual([]);
    expect(seen.made).toBeGreaterThan(1);
    expect(seen.made).toBeLessThan(25);
  });
});

describe("a crowd", () => {
  test("of 1,000 on four hosts fills rooms of two sizes, and nobody is sent to a full one", async () => {
    const { crowd, seen } = await start({}, { hosts: 4, latencyMs: 1 });
    const asks = vi.spyOn(RoomFinder.prototype, "ask");
    onTestFinished(() => asks.mockRestore());
    const rooms = await crowd(1_000, (index) => {
      const args = index % 5 === 0 ? { mode: "duel", seats: 2 } : { mode: "ffa", seats: 16 };
      return { where: { mode: args.mode }, args };
    });
    expect(rooms.filter(({ members, maxMembers }) => members !== maxMembers)).toEqual([]);
    expect(seen).toEqual({ made: 100 + 50, approvals: 1_000, overfilled: 0, failures: [] });
    expect(asks.mock.calls.filter(([, { kind }]) => kind === "match")).toHaveLength(1_000);
  }, 60_000);

  test("is not split up by a first room that is smaller than its own", async () => {
    const { crowd } = await start({}, { hosts: 1 });
    const rooms = await crowd(129, (index) => ({ args: { seats: index === 0 ? 1 : 16 } }));
    expect(rooms.map(({ members }) => members)).toEqual([1, 16, 16, 16, 16, 16, 16, 16, 16]);
  });

  test("whose filters all differ shares rooms", async () => {
    const { fleet, player, crowd, seen } = await start({}, { latencyMs: 1 });
    const ratingOf = (index: number) => (index * 37) % 400;
    const rooms = await crowd(200, (index) => {
      const rating = ratingOf(index);
      return { where: { rating: { min: rating - 100, max: rating + 100 } }, args: { rating, seats: 8 } };
    });
    expect(rooms.length).toBeLessThanOrEqual(25 + 4);
    expect(seen.overfilled).toBe(0);
    for (let index = 0; index < 200; index += 7) {
      const id = await fleet.actor(player, `p${index}`).request("where");
      expect(Math.abs(rooms.find((room) => room.id === id)!.rating - ratingOf(index))).toBeLessThanOrEqual(100);
    }
  });

  test.each([0, 1, 2])("gets in although host %i crashes meanwhile", async (victim) => {
    const { fleet, crowd, seen } = await start({}, { latencyMs: 2 });
    const rooms = await crowd(
      60,
      () => ({}),
      () => fleet.crash(fleet.hosts[victim]!),
    );
    expect(seen).toMatchObject({ overfilled: 0, failures: [] });
    // An index that crashes forgets the rooms that are being made.
    expect(rooms.length).toBeLessThanOrEqual(2 * 15);
    expect(fleet.now()).toBeLessThan(5_000);
  });
});

describe("a match", () => {
  test("meets its filter, and follows its order", async () => {
    const { match, make } = await start();
    for (const rating of [10, 30, 20]) await make(`r${rating}`, { rating });
    await make("duel", { mode: "duel" });
    expect(await match("a", { where: { mode: ["duel", "race"] } })).toBe("duel");
    expect(await match("b", { orderBy: "-rating" })).toBe("r30");
    expect(await match("c", { where: { rating: { min: 15 } }, orderBy: "rating" })).toBe("r20");
    expect(await match("d", { where: { mode: "ffa" }, orderBy: "members" })).toBe("r10");
    expect(await match("d", { where: { rating: { max: 20 }, mode: "ffa" } })).toBe("r20");
  });

  test("takes no locked or hidden room, and only a hidden one can be joined by id", async () => {
    const { fleet, arena, player, seen, match, make, where } = await start();
    await make("locked", { isOver: true });
    await make("hidden", { isPrivate: true });
    const room = await match("a");
    expect((await fleet.listRooms(arena)).map(({ id, locked }) => [id, locked])).toEqual([
      ["locked", true],
      [room, false],
    ]);
    for (const id of ["locked", "hidden"]) await fleet.actor(player, id).request("join", id);
    await fleet.settle();
    expect([await where("locked"), await where("hidden")]).toEqual([undefined, "hidden"]);
    expect(seen.failures).toEqual(['SpotLocked: "arena/locked" is locked']);
  });

  test.each([{ isOver: true }, { isPrivate: true }, { mode: "duel" }, { seats: 0 }])(
    "is turned down by a room that has %o since its last report",
    async (change) => {
      const { fleet, seen, match, make, ids } = await start({ durability: "real-time" });
      const room = await make("stale");
      await room.request("set", change);
      expect(await ids({ where: { mode: "ffa", locked: false, maxMembers: 4 } })).toEqual(["stale"]);
      expect(await match("a", { where: { mode: "ffa" } })).not.toMatch("stale");
      await fleet.advance(500);
      expect(seen).toMatchObject({ made: 2, approvals: 1, failures: [] });
    },
  );

  test("counts reserved seats until they lapse, and a reserved seat outlasts a lock", async () => {
    const { fleet, player, match, make, where } = await start();
    const room = await make("party", { seats: 2 });
    await room.reserve([fleet.actor(player, "x"), fleet.actor(player, "y")], { holdMs: 2_000 });
    expect(await match("a")).not.toBe("party");
    await room.request("set", { isOver: true });
    await fleet.actor(player, "x").request("join", "party");
    await fleet.settle();
    expect(await where("x")).toBe("party");
    await room.request("set", { isOver: false });
    await fleet.advance(2_000);
    expect(await match("b")).toBe("party");
  });

  test("fails if its new room does not suit it, and leaves no room behind", async () => {
    const { fleet, arena, seen, match } = await start();
    expect(await match("a", { where: { mode: "duel" } })).toBeUndefined();
    expect(seen.failures).toEqual([expect.stringMatching(/^InvalidArgument: .* its mode is "ffa"; give `args`/)]);
    expect((await fleet.list(arena)).objects).toEqual([]);
  });

  test.each([true, false])(
    "keeps no seat for a late copy of its request, when the Actor has left: %s",
    async (hasLeft) => {
      const { fleet, player, seen, match, make } = await start({ closeWhenEmpty: { afterMs: 60_000 } });
      await make("one", { seats: 1 });
      const starts = vi.spyOn(Calls.prototype, "start");
      await match("a");
      const index = starts.mock.calls.findIndex(([{ handler }]) => handler === "$match");
      const [calls, [call, codec]] = [starts.mock.contexts[index] as Calls, starts.mock.calls[index]!];
      starts.mockRestore();
      const leave = async () => (await fleet.actor(player, "a").request("leave"), fleet.settle());
      if (hasLeft) await leave();
      await expect(calls.start({ ...call, origin: 0 }, codec)).rejects.toMatchObject({ code: "Aborted" });
      await leave();
      expect([await match("b"), seen.approvals]).toEqual(["one", 2]);
    },
  );

  test.each(["listing", "$match"])("gets into its new room on a host that has no %s", async (lacking) => {
    const { fleet, player, seen, match } = await start({}, { hosts: 1 });
    const state = () => ({ mode: "ffa", seats: 4, rating: 0, isPrivate: false, isOver: false });
    for (const id of "abcd") await fleet.actor(player, id).request("where");
    const older = await fleet.addHost({ spots: [defineSpot({ type: "arena", state })] });
    const handlerOf = systemHandlers.get.bind(systemHandlers);
    const lookups = vi
      .spyOn(systemHandlers, "get")
      .mockImplementation((name) => (name === lacking ? undefined : handlerOf(name)));
    onTestFinished(() => lookups.mockRestore());
    const id = await match("a", { where: { mode: "duel" }, args: { mode: "duel" } });
    expect([seen.failures, fleet.hostOf({ type: "arena", id: id! }).hostId]).toEqual([[], older.hostId]);
  });

  test("that is refused gives its seat back at once", async () => {
    const { seen, match, make } = await start();
    await make("one", { seats: 1 });
    expect(await match("a", { request: "rude" })).toBeUndefined();
    expect(seen.failures).toEqual(["Refused: mind your language"]);
    expect(await match("b")).toBe("one");
  });
});

describe("closeWhenEmpty", () => {
  test("closes a room that nobody joins after 30 s, also through a move and a crash", async () => {
    const { fleet, make, ids } = await start();
    const room = await make("unused");
    await fleet.advance(10_000);
    await fleet.move(room);
    await fleet.crash(room);
    await fleet.advance(18_000);
    expect(await ids()).toEqual(["unused"]);
    await fleet.advance(3_000);
    expect([await ids(), await room.find()]).toEqual([[], undefined]);
  });

  test("waits for afterMs, begins again with each visitor, and waits for a kept seat", async () => {
    const { fleet, player, match, ids } = await start({ closeWhenEmpty: { afterMs: 5_000 } });
    const id = await match("a");
    for (const visitor of "ab") {
      await fleet.actor(player, visitor).request("leave");
      await fleet.advance(4_000);
      if (visitor === "a") expect(await match("b")).toBe(id);
    }
    await fleet.spot("arena", id!).reserve([fleet.actor(player, "c")], { holdMs: 3_000 });
    await fleet.advance(2_900);
    expect(await ids()).toEqual([id]);
    await fleet.advance(200);
    expect(await ids()).toEqual([]);
  });
});

describe("the list", () => {
  const lasting = { closeWhenEmpty: { afterMs: 3_600_000 } };

  test("is whole after each host in turn has crashed or been replaced, and after a restart of the fleet", async () => {
    const { fleet, make, ids } = await start(lasting);
    const all = "abcdef".split("");
    for (const id of all) await make(id);
    const expectAll = async () => {
      for (const waitMs of [0, 10_000]) {
        await fleet.advance(waitMs === 0 ? 1_000 : waitMs);
        expect(await ids()).toEqual(all);
      }
    };
    for (const index of [0, 1, 2]) {
      await fleet.crash(fleet.hosts[index]!);
      await expectAll();
    }
    for (const host of fleet.hosts) {
      await fleet.addHost();
      await fleet.terminate(host);
      expect(await ids()).toEqual(all);
    }
    await Promise.all(fleet.hosts.map((host) => host.shutdown()));
    await fleet.addHost();
    await expectAll();
  });

  test("keeps an idle room, which is parked only while it is hidden", async () => {
    const hall = defineSpot({
      type: "hall",
      idleMs: 1_000,
      state: () => ({ isHidden: false }),
      listing: () => ({}),
      hidden: (state) => state.isHidden,
      handlers: { hide: (self, isHidden: boolean) => void (self.state.isHidden = isHidden) },
    });
    await using fleet = await startTestFleet({ spots: [hall] });
    const room = await fleet.spot(hall, "h").create();
    const after = async (isHidden: boolean, crashes = false) => {
      await room.request("hide", isHidden);
      if (crashes) await fleet.crash(room);
      await fleet.advance(8_000);
      return [(await fleet.listRooms(hall)).length, (await fleet.list(hall)).objects[0]!.hostId !== undefined];
    };
    expect(await after(false)).toEqual([1, true]);
    expect(await after(true)).toEqual([0, false]);
    expect(await after(false, true)).toEqual([1, true]);
  });

  test("costs no write for a call that changes nothing", async () => {
    const { fleet, make, match } = await start();
    const room = await make("a");
    await match("p");
    await room.request("members");
    const save = vi.spyOn(MemoryStore.prototype, "save");
    onTestFinished(() => save.mockRestore());
    await room.request("members");
    await fleet.advance(10_000);
    expect(save).not.toHaveBeenCalled();
    await room.request("set", { rating: 1 });
    expect(save).toHaveBeenCalledOnce();
  });

  test("follows a 30 Hz room, which looks at its listing four times a second", async () => {
    let looks = 0;
    const race = defineSpot({
      type: "race",
      state: () => ({ tick: 0 }),
      listing: ({ tick }) => (looks++, { tick }),
      onStart: (self) => self.timers.set("step", { everyMs: 1000 / 30 }),
      timers: { step: (self) => self.state.tick++ },
    });
    await using fleet = await startTestFleet({ spots: [race] });
    await fleet.create(race);
    await fleet.advance(10_000);
    expect((await fleet.listRooms(race))[0]!.tick).toBeGreaterThan(290);
    expect(looks).toBeLessThan(45);
  });

  test("leaves out a room whose listing is wrong, says why once, and shows nothing of an undone turn", async () => {
    const errors: string[] = [];
    const hall = defineSpot({
      type: "hall",
      state: () => ({ title: "a" as string, junk: undefined as unknown }),
      listing: ({ title }) => ({ title }),
      handlers: {
        name: (self, title: string) => void (self.state.title = title),
        spoil: (self) => void Object.assign(self.state, { title: "undone", junk: () => {} }),
      },
    });
    const log = { ...silentLog, error: ({ err }: Record<string, unknown>) => errors.push(String(err)) };
    await using fleet = await startTestFleet({ spots: [hall], log });
    const titles = async () => (await fleet.settle(), await fleet.listRooms(hall)).map(({ title }) => title);
    const [room] = [await fleet.create(hall), await fleet.create(hall)];
    for (const length of [300, 400]) await room.request("name", "x".repeat(length));
    expect(await titles()).toEqual(["a"]);
    expect(errors).toEqual([expect.stringContaining('the field "title" of `listing` must be')]);
    await room.request("name", "b");
    await expect(room.request("spoil")).rejects.toThrow();
    expect(await titles()).toEqual(["b", "a"]);
  });
});

describe("bad input", () => {
  test.each([
    [{ where: { colour: "red" } }, 'no field "colour"; they have mode, rating, id, members, maxMembers, locked'],
    [{ where: JSON.parse('{"__proto__":1}') }, 'no field "__proto__"'],
    [{ orderBy: "-constructor" }, 'no field "constructor"'],
    [{ orderBy: ["rating"] }, "`orderBy` must be"],
    [{ where: [] }, "`where` must be an object"],
    [{ where: { rating: { gt: 1 } } }, 'the condition on "rating" must be'],
    [{ where: { rating: { min: 2, max: 1 } } }, "in order"],
    [{ where: { rating: NaN } }, "a finite number"],
    [{ where: { rating: Array.from({ length: 33 }, (_, index) => index) } }, "33 values, and the limit is 32"],
    [{ where: { mode: Array.from({ length: 32 }, (_, index) => `${index}`.repeat(128)) } }, "the limit is 4096"],
    [{ limit: 1_001 }, "from 1 to 1000"],
    [{ filter: {} }, "`filter` is not an option"],
  ])("query %# is refused, with the definition or without", async (query, cause) => {
    const { fleet, arena, ids } = await start({}, { hosts: 1 });
    for (const type of [arena, "arena"]) {
      const refusal = { code: "InvalidArgument", message: expect.stringContaining(cause) };
      await expect(fleet.listRooms(type, query as never)).rejects.toMatchObject(refusal);
    }
    expect(await ids()).toEqual([]);
  });

  test("a type that is unknown or not listed is named", async () => {
    const { fleet, player } = await start({}, { log: silentLog });
    await expect(fleet.listRooms("nothing")).rejects.toMatchObject({ code: "UnknownType" });
    await expect(fleet.listRooms("player")).rejects.toMatchObject({ code: "WrongType" });
    await expect(fleet.actor(player, "a").request("match", { where: { x: 1 } })).rejects.toThrow('no field "x"');
  });

  test.each([
    [{ listing: () => ({ members: 1 }) }, 'every listed room has "members"'],
    [{ listing: () => ({ names: [] }) }, 'the field "names" of `listing` must be'],
    [{ listing: () => ({ "a b": 1 }) }, "cannot name a field"],
    [{ listing: { mode: 1 } }, "`listing` must be a function"],
    [{ locked: true }, "`locked` must be a function"],
    [{ closeWhenEmpty: 5 }, "`closeWhenEmpty` must be"],
    [{ client: { join: true, create: true } }, "needs `closeWhenEmpty`"],
    [{ client: { join: {} } }, "`client.join` must be"],
    [{ mode: "Instance", listing: () => ({}) }, "`listing` is not an option"],
  ])("definition %# is refused", async (options, cause) => {
    const serve = async () =>
      startTestFleet({ spots: [defineSpot({ type: "t", state: () => ({}), ...(options as {}) })] });
    await expect(serve()).rejects.toMatchObject({ code: "InvalidDefinition", message: expect.stringContaining(cause) });
  });
});
