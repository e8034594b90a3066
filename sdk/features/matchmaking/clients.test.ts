import { describe, expect, onTestFinished, test } from "vitest";
import { silentLog } from "../../../common/log.ts";
import { gate } from "../../fixtures/probes.ts";
import { defineActor, defineSpot } from "../../index.ts";
import { startTestFleet, type TestFleetOptions } from "../../testing/index.ts";
import { arenas, type Variant } from "./fixtures/arenas.ts";

async function start(variant: Variant = {}, options: TestFleetOptions = {}) {
  const { game, arena, player, seen } = arenas(variant);
  const fleet = await startTestFleet({ ...game, hosts: 3, ...options });
  onTestFinished(() => fleet.close());
  const login = async (credentials: string) => {
    const session = await fleet.connect<typeof game>({ credentials, resumeAfterReload: true });
    session.onRewind(() => {});
    return session;
  };
  const where = (id: string) => fleet.actor(player, id).request("where");
  return { fleet, arena, player, seen, login, where };
}

const variants = (["SpotWide", "PerActor"] as const).flatMap((mode) =>
  (["confirmed", "real-time"] as const).map((durability) => ({ mode, durability })),
);

describe.each(variants)("a client of a $durability $mode room", (variant) => {
  test("matches, joins, creates and leaves, while everything moves after every turn", async () => {
    const { login, where, seen } = await start(variant, { moveAfterEveryTurn: true });
    const [ann, bob] = [await login("ann"), await login("bob")];
    const duel = { where: { mode: "duel" }, args: { mode: "duel" } };
    const [first, second] = await Promise.all([ann.joinOrCreate("arena", duel), bob.joinOrCreate("arena", duel)]);
    expect([second.id, first.view.mode, await where("ann")]).toEqual([first.id, "duel", first.id]);

    const own = await ann.create("arena", { args: { isPrivate: true } });
    expect((await bob.join("arena", own.id)).id).toBe(own.id);
    await bob.leave();
    await bob.leave();
    expect([await where("ann"), await where("bob"), seen.failures]).toEqual([own.id, undefined, []]);
  });

  test.each(["crash", "reset"])("gets its room after a %s at any moment of the join", async (fault) => {
    const { fleet, arena, player, login, where, seen } = await start(variant, { latencyMs: 2, hosts: 2 });
    for (let afterMs = 0; afterMs < 60; afterMs += 3) {
      const id = `p${afterMs}`;
      const session = await login(id);
      session.onError((error) => seen.failures.push(error.code));
      await fleet.advance(50);
      const victim = afterMs % 2 === 0 ? fleet.hostOf(fleet.actor(player, id)) : fleet.hosts[(afterMs % 4) >> 1]!;
      const joining = session.joinOrCreate("arena", { where: { mode: id }, args: { mode: id } });
      await fleet.advance(afterMs);
      if (fault === "crash") await fleet.crash(victim);
      else fleet.gateways.disconnect(session);
      const room = await joining;
      expect(await fleet.spot(arena, room.id).request("members")).toEqual([id]);
      expect([await where(id), room.view.mode]).toEqual([room.id, id]);
      await session.leave();
      session.close();
    }
    expect(seen.failures).toEqual([]);
  });

  test("goes on calling after it has resumed just as a slow join ended", async () => {
    let door = gate();
    const { fleet, login, where } = await start(
      { ...variant, doorman: () => door.opened },
      { latencyMs: 20, hosts: 1 },
    );
    for (let afterMs = 0; afterMs < 100; afterMs += 10) {
      const id = `p${afterMs}`;
      const session = await login(id);
      const joining = session.create("arena");
      // By then the client has been told that its call has run.
      await fleet.advance(12_000);
      fleet.gateways.disconnect(session);
      await fleet.until(() => session.status !== "connected");
      await fleet.advance(afterMs);
      door.open();
      door = gate();
      await joining;
      await session.leave();
      expect(await where(id)).toBeUndefined();
      session.close();
    }
  });

  test("has a list that follows the rooms through joins, moves, a resume and crashes", async () => {
    const { fleet, arena, player, login } = await start(variant);
    const ann = await login("ann");
    const lobby = await ann.watchRooms("arena", { where: { mode: "ffa" }, orderBy: "-members" });
    let updates = 0;
    lobby.onUpdate(() => updates++);
    const shown = async () => (await fleet.advance(1_500), lobby.rooms.map(({ id, members }) => `${id} ${members}`));
    expect(lobby.rooms).toEqual([]);
    for (const id of "ab") await fleet.spot(arena, id).create();
    expect(await shown()).toEqual(["a 0", "b 0"]);
    await ann.join("arena", "b");
    expect(await shown()).toEqual(["b 1", "a 0"]);
    updates = 0;
    await fleet.move(fleet.spot(arena, "b"));
    expect([await shown(), updates]).toEqual([["b 1", "a 0"], 0]);
    fleet.gateways.disconnect(ann, 700);
    await fleet.actor(player, "bob").request("join", "a");
    await fleet.advance(2_000);
    expect(await shown()).toEqual(["a 1", "b 1"]);
    for (const index of [0, 1, 2]) await fleet.crash(fleet.hosts[index]!);
    await fleet.spot(arena, "a").request("set", { mode: "duel" });
    await fleet.advance(2_000);
    expect(await shown()).toEqual(["b 1"]);
    lobby.close();
    await ann.leave();
    expect(await shown()).toEqual(["b 1"]);
  });

  test("is not left waiting for a room that throws it out at once", async () => {
    const { fleet, login, where } = await start(variant, { latencyMs: 1 });
    const ann = await login("ann");
    let outcome: unknown;
    void ann.joinOrCreate("arena", { request: "brief" }).then(
      (room) => room.left.then(() => (outcome = "Left")),
      ({ code }) => (outcome = code),
    );
    await fleet.until(() => outcome !== undefined);
    expect([outcome, await where("ann")]).toEqual(["Left", undefined]);
  });
});

test("a join that fails rejects with the reason, and leaves the Actor where it was", async () => {
  const { fleet, arena, login, where } = await start();
  await fleet.spot(arena, "full").create({ seats: 0 });
  await fleet.spot(arena, "locked").create({ isOver: true });
  await fleet.spot(arena, "open").create({ mode: "duel" });
  const ann = await login("ann");
  const home = await ann.create("arena");
  const cases = [
    [() => ann.join("arena", "full"), "SpotFull", "0 of its 0 seats"],
    [() => ann.join("arena", "locked"), "SpotLocked", "is locked"],
    [() => ann.join("arena", "a/b\n__proto__"), "NotFound", ""],
    [() => ann.join("arena", ""), "InvalidArgument", "an id must not be empty"],
    [() => ann.join("arena", "open", { request: "rude" }), "Refused", "mind your language"],
    [() => ann.joinOrCreate("arena", { where: { mode: "duel" }, request: "rude" }), "Refused", "mind your language"],
    [() => ann.joinOrCreate("arena", { request: "far too long" }), "InvalidArgument", "request: "],
    [() => ann.create("arena", { args: { seats: "2" as never } }), "InvalidArgument", "args.seats: "],
    [() => ann.joinOrCreate("arena", { where: { colour: 1 } as never }), "InvalidArgument", 'no field "colour"'],
    [() => ann.joinOrCreate("arena", { where: { mode: "race" } }), "InvalidArgument", 'its mode is "ffa"'],
    [() => ann.joinOrCreate("arena", { timeoutMs: 1e9 } as never), "InvalidArgument", "the options of this join"],
    [() => ann.watchRooms("arena", { where: { colour: 1 } as never }), "InvalidArgument", 'no field "colour"'],
    [() => ann.watchRooms("arena", { limit: 101 }), "InvalidArgument", "from 1 to 100"],
  ] as const;
  for (const [attempt, code, cause] of cases)
    await expect(attempt()).rejects.toMatchObject({ code, message: expect.stringContaining(cause) });
  for (const name of ["$join", "$watch", "$within"])
    for (const input of [
      undefined,
      null,
      1,
      "x",
      {},
      [null, null, null],
      ["join", "arena", { id: 1 }],
      [[], "{"],
      [[], '["arena",null]'],
    ])
      await expect(ann.actor("player").request(name as never, input as never)).rejects.toMatchObject({
        code: expect.stringMatching(/InvalidArgument|Left/),
      });
  expect(await where("ann")).toBe(home.id);
});

test("of joins that are made together, one that is replaced fails, and a repeat gets the same room", async () => {
  const { login, seen } = await start({}, { latencyMs: 1 });
  const ann = await login("ann");
  const outcomes = await Promise.all(
    [1, 2, 3].map(() =>
      ann.joinOrCreate("arena").then(
        ({ id }) => id,
        ({ code }) => code,
      ),
    ),
  );
  expect(outcomes).toEqual([outcomes[2], "JoinFailed", expect.stringMatching(/^\w{20}$/)]);
  expect(seen).toMatchObject({ made: 1, approvals: 1, failures: [] });
});

test("a reload or a new login keeps the seat in a locked room, and the end of the session gives it up", async () => {
  const { fleet, arena, login, where } = await start();
  const first = await login("ann");
  const { id } = await first.joinOrCreate("arena");
  await first.watchRooms("arena");
  await fleet.spot(arena, id).request("set", { isOver: true });
  const reloaded = await fleet.gateways.reload(first, 500);
  expect((await reloaded.joinOrCreate("arena", { where: { locked: false } })).id).toBe(id);
  expect((await reloaded.watchRooms("arena")).rooms).toMatchObject([{ id, locked: true }]);
  const again = await login("ann");
  expect((await again.joinOrCreate("arena")).id).toBe(id);
  again.close();
  await fleet.advance(100);
  expect([await where("ann"), await fleet.listRooms(arena)]).toEqual([undefined, []]);
});

test.each([false, true])("a logout in the middle of a join, with keepsSeats %s", async (keepsSeats) => {
  const { fleet, login, where, seen } = await start({ keepsSeats }, { latencyMs: 2 });
  const ann = await login("ann");
  const joining = ann.joinOrCreate("arena").catch(({ code }) => code);
  while (seen.made === 0) await fleet.advance(1);
  ann.close();
  await fleet.advance(500);
  expect([await joining, seen.made, (await where("ann")) !== undefined]).toEqual(["Closed", 1, keepsSeats]);
});

test("a client can make few rooms and watch few lists, and costs others nothing", async () => {
  const { fleet, arena, login } = await start({ closeWhenEmpty: { afterMs: 60_000 } });
  const [eve, ann] = [await login("eve"), await login("ann")];
  const codes = new Set();
  for (let count = 0; count < 40; count++) await eve.create("arena").catch(({ code }) => codes.add(code));
  expect([[...codes], (await fleet.list(arena)).objects.length]).toEqual([["Overloaded"], 20]);
  const lists = await Promise.all([1, 2, 3, 4, 5, 6, 7, 8].map((limit) => ann.watchRooms("arena", { limit })));
  await expect(ann.watchRooms("arena")).rejects.toMatchObject({ code: "Overloaded" });
  lists[0]!.close();
  expect((await ann.watchRooms("arena")).rooms).toHaveLength(20);
  await fleet.advance(1_000);
  await eve.create("arena");
});

test("nothing is open unless the room says so, and the app's errors stay on the server", async () => {
  const state = () => ({});
  const jail = defineSpot({ type: "jail", state, listing: () => ({}), client: {} });
  const onJoin = (_self: unknown, { id }: { id: string }) => {
    if (id === "bob") throw new Error("the database's password");
  };
  const club = defineSpot({ type: "club", state, listing: () => ({}), client: { join: true }, onJoin });
  const player = defineActor({
    type: "player",
    state,
    client: {},
    handlers: { arrest: (self): void => self.joinOrCreate(jail) },
  });
  const authenticate = (id: unknown) => ({ actors: [{ type: "player", id: String(id) }] });
  await using fleet = await startTestFleet({ actors: [player], spots: [jail, club], authenticate, log: silentLog });
  const [ann, bob] = [await fleet.connect({ credentials: "ann" }), await fleet.connect({ credentials: "bob" })];
  await fleet.actor(player, "ann").request("arrest");
  const { id } = await ann.room("jail");
  const closed = [
    ann.leave(),
    ann.joinOrCreate("club"),
    bob.join("jail", id),
    bob.joinOrCreate("jail"),
    bob.watchRooms("jail"),
    bob.create("club"),
    bob.watchRooms("club"),
    bob.join("player", "ann"),
    bob.join("none", "x"),
  ];
  expect(await Promise.all(closed.map((each) => each.catch(({ code }) => code)))).toEqual(
    closed.map(() => "UnknownHandler"),
  );
  await expect(bob.joinOrCreate("club")).rejects.toMatchObject({ code: "NotFound" });
  await expect(bob.joinOrCreate("club", { request: 1 })).rejects.toThrow("takes no `request`");
  await fleet.create(club);
  await fleet.settle();
  await expect(bob.joinOrCreate("club")).rejects.toMatchObject({
    code: "JoinFailed",
    message: "the server could not complete the join: HandlerFailed",
  });
});
