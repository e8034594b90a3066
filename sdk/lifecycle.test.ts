import { describe, expect, test, vi } from "vitest";
import { MemoryStore } from "../sidecar/store/memory/memory-store.ts";
import { gate, recordingLog } from "./fixtures/probes.ts";
import { defineActor, defineSpot, refuse } from "./index.ts";
import { startTestFleet } from "./testing/index.ts";

const periodic = { durability: "periodic" };

async function setUp(own = {}, fleetOptions = {}, define = defineActor) {
  const events = [];
  const type = define({
    type: "thing",
    state: () => ({ total: 0 }),
    local: ({ state }) => (events.push("local"), { from: state.total }),
    handlers: {
      add: (self, amount) => (self.state.total += amount),
      save: (self) => self.save(),
      local: (self) => self.local.from,
      recovered: (self) => self.recovered,
      spoil: (self) => void (self.state.socket = { write() {} }),
      quit: (self) => self.destroy(),
    },
    async onCreate(self, total) {
      if (total < 0) refuse("too low");
      self.state.total = total ?? 0;
    },
    onStart: async () => events.push("start"),
    onArrive: async (_, { cause }) => events.push(`arrive ${cause}`),
    onRecover: async (_, { checkpointAgeMs }) =>
      events.push(`recover ${checkpointAgeMs === undefined ? "empty" : "checkpoint"}`),
    onClose: async (self, reason) => events.push(`close ${reason} ${self.state.total}`),
    ...own,
  });
  const fleet = await startTestFleet({ [`${type.kind}s`]: [type], ...fleetOptions });
  return { fleet, type, ref: fleet[type.kind](type, "one"), events, [Symbol.asyncDispose]: () => fleet.close() };
}

describe.each([
  ["an Actor", defineActor, {}],
  ["an Instance Spot", defineSpot, { mode: "Instance" }],
  ["a User Spot", defineSpot, {}],
])("%s", (_, define, own) => {
  test("is created once, found, and destroyed by generation", async () => {
    await using it = await setUp(own, {}, define);
    const { ref, events, fleet } = it;
    expect(await ref.find()).toBeUndefined();
    await expect(ref.destroy()).rejects.toMatchObject({ code: "NotFound" });
    await expect(ref.create(-1)).rejects.toMatchObject({ code: "Refused", message: "too low" });
    expect((await fleet.list("thing")).objects).toEqual([]);

    const first = await ref.create(5);
    await expect(ref.create(6)).rejects.toMatchObject({ code: "AlreadyExists" });
    expect((await ref.getOrCreate(7)).generation).toBe(first.generation);
    expect((await ref.find()).generation).toBe(first.generation);
    await first.destroy();
    const second = await ref.getOrCreate(8);
    expect(second.generation).not.toBe(first.generation);
    await expect(first.request("add", 1)).rejects.toMatchObject({ code: "StaleGeneration" });
    await expect(first.destroy()).rejects.toMatchObject({ code: "StaleGeneration" });
    expect(await second.request("add", 0)).toBe(8);
    expect(events).toEqual(["start", "close destroyed 5", "start"]);
  });

  test("is made once when callers on several hosts race", async () => {
    await using it = await setUp(own, { hosts: 3, latencyMs: 3 }, define);
    const refs = await Promise.all(it.fleet.hosts.map((host) => host[it.type.kind](it.type, "one").getOrCreate(1)));
    expect(new Set(refs.map(({ generation }) => generation)).size).toBe(1);
    expect(it.events).toEqual(["start"]);
  });

  test("survives a crash right after it was created", async () => {
    await using it = await setUp(own, {}, define);
    await it.ref.create(5);
    await it.fleet.crash(it.ref);
    expect(await it.ref.request("add", 0)).toBe(5);
  });

  test("is parked when idle, and keeps its state", async () => {
    await using it = await setUp({ ...own, idleMs: 1_000 }, { hosts: 1 }, define);
    await it.ref.create(5);
    await it.fleet.advance(900);
    await it.ref.request("add", 1);
    await it.fleet.advance(900);
    expect(it.events).toEqual(["start"]);
    await it.fleet.advance(200);
    expect(await it.fleet.hosts[0].status()).toMatchObject({ actors: 0, spots: 0 });
    expect(await it.ref.request("add", 1)).toBe(7);
    expect(it.events).toEqual(["start", "close parked 6", "arrive parked"]);
  });
});

test("an Instance Spot's first message runs once when many race, and is saved at once", async () => {
  await using it = await setUp({ mode: "Instance" }, { hosts: 3, latencyMs: 3 }, defineSpot);
  const totals = await Promise.all(it.fleet.hosts.map((host) => host.spot(it.type, "one").request("add", 1)));
  expect(totals.toSorted((a, b) => a - b)).toEqual([1, 2, 3]);
  await it.fleet.advance(50);
  await it.fleet.crash(it.ref);
  expect(await it.ref.request("add", 0)).toBeGreaterThan(0);
});

test("an Instance Spot's first message runs on the next host if the first dies before it", async () => {
  let starts = 0;
  await using it = await setUp(
    { mode: "Instance", onStart: () => ++starts === 1 && new Promise(() => {}) },
    {},
    defineSpot,
  );
  await it.ref.send("add", 5);
  await it.fleet.until(() => starts === 1);
  await it.fleet.crash(it.ref);
  await it.fleet.until(() => starts === 2);
  expect(await it.ref.request("add", 0)).toBe(5);
  expect(it.events).toContain("recover empty");
});

test("an object that destroys itself first runs what it has accepted", async () => {
  await using it = await setUp();
  expect(await Promise.all([it.ref.request("quit"), it.ref.request("add", 1)])).toEqual([undefined, 1]);
  await it.fleet.settle();
  expect(it.events).toEqual(["start", "close destroyed 1"]);
  expect(await it.ref.request("add", 1)).toBe(1);
});

test("an object whose start fails is not left behind", async () => {
  await using it = await setUp({ onStart: () => Promise.reject(new Error("no database")) });
  await expect(it.ref.request("add", 1)).rejects.toMatchObject({
    code: "HandlerFailed",
    message: expect.stringMatching(/^onStart of ".+" threw: no database$/),
  });
  expect(await it.ref.find()).toBeUndefined();
  await it.fleet.advance(15_000);
  expect((await it.fleet.list("thing")).objects).toEqual([]);
});

test("generated ids differ, and a list comes in pages", async () => {
  await using it = await setUp();
  const ids = (await Promise.all(Array.from({ length: 7 }, () => it.fleet.create(it.type)))).map(({ id }) => id);
  const first = await it.fleet.list(it.type, { limit: 4 });
  const second = await it.fleet.list(it.type, { limit: 4, cursor: first.cursor });
  expect([...first.objects, ...second.objects].map(({ id }) => id)).toEqual(ids.toSorted((a, b) => (a < b ? -1 : 1)));
  expect(second.cursor).toBeUndefined();
});

test("a move closes the old copy, tells the new one and builds `local` again", async () => {
  await using it = await setUp();
  await it.ref.create(1);
  expect(await it.ref.request("local")).toBe(1);
  await it.ref.request("add", 1);
  expect(await it.ref.request("local")).toBe(1);
  await it.fleet.move(it.ref);
  expect(await it.ref.request("local")).toBe(2);
  expect(it.events.toSorted((a, b) => a.localeCompare(b))).toEqual([
    "arrive moved",
    "close moved 2",
    "local",
    "local",
    "start",
  ]);
});

describe("after a crash", () => {
  test("a periodic object has what its last checkpoint or save had, and is told", async () => {
    await using it = await setUp(periodic);
    const { fleet, ref } = it;
    await ref.request("add", 1);
    await fleet.advance(5_000);
    await ref.request("add", 10);
    await fleet.crash(ref);
    expect(await ref.request("add", 100)).toBe(101);
    await ref.request("save");
    await fleet.advance(700);
    await fleet.crash(ref);
    expect(await ref.request("add", 0)).toBe(101);
    await fleet.move(ref);
    expect((await ref.request("recovered")).checkpointAgeMs).toBeGreaterThanOrEqual(700);
    expect(it.events.filter((event) => event.startsWith("recover"))).toEqual([
      "recover checkpoint",
      "recover checkpoint",
    ]);
  });

  test("one that had no checkpoint is told that, in the log if it has no hook", async () => {
    const log = recordingLog();
    await using it = await setUp({ ...periodic, onRecover: undefined }, { log });
    await it.ref.request("add", 1);
    await it.fleet.crash(it.ref);
    expect(await it.ref.request("recovered")).toEqual({ checkpointAgeMs: undefined });
    expect(log.lines).toContainEqual(
      expect.objectContaining({ level: "warn", key: "thing/one", message: expect.stringContaining("recovered") }),
    );
  });

  test("changes that moved unsaved have been saved by the new host", async () => {
    await using it = await setUp();
    await it.ref.request("add", 1);
    await it.fleet.move(it.ref);
    await it.fleet.advance(5_000);
    await it.fleet.crash(it.ref);
    expect(await it.ref.request("add", 0)).toBe(1);
  });
});

test("periodic state that cannot be carried is reported by the next checkpoint, and holds up no other unit", async () => {
  await using it = await setUp(periodic, { hosts: 1 });
  const { fleet, ref } = it;
  const other = await fleet.create(it.type);
  await ref.request("spoil");
  await expect(fleet.advance(5_000)).rejects.toThrow(/thing\/one.*state\.socket\.write/);
  const [source] = fleet.hosts;
  const target = await fleet.addHost();
  expect(await source.relocate({ timeoutMs: 1_000 })).toMatchObject({
    outcome: "Blocked",
    detail: expect.stringContaining("state.socket.write"),
  });
  await expect(fleet.settle()).rejects.toThrow(/cannot be moved/);
  expect(fleet.hostOf(other).hostId).toBe(target.hostId);
  expect(await ref.request("add", 1)).toBe(1);
});

test("moving after every turn finds such state at once", async () => {
  await using it = await setUp(periodic, { moveAfterEveryTurn: true });
  await it.ref.request("spoil");
  await expect(it.fleet.settle()).rejects.toThrow(/state\.socket\.write/);
});

test("a full fleet says so", async () => {
  await using it = await setUp({ capacity: 1 });
  await it.fleet.create(it.type);
  await it.fleet.create(it.type);
  await expect(it.fleet.create(it.type)).rejects.toMatchObject({ code: "FleetFull" });
});

describe("state versions", () => {
  const handlers = { get: (self) => self.state };
  const v1 = defineActor({
    type: "wallet",
    state: () => ({ coins: 3 }),
    handlers,
  });
  const from = { 1: ({ coins }) => ({ cents: coins * 100 }) };
  const to = { 1: ({ cents }) => ({ coins: cents / 100 }) };
  const v2 = (migrate) =>
    defineActor({ type: "wallet", stateVersion: 2, state: () => ({ cents: 0 }), handlers, migrate });

  async function roll(migrate) {
    const fleet = await startTestFleet({ actors: [v1], hosts: 1, log: recordingLog() });
    const wallet = await fleet.create(v1);
    const [old] = fleet.hosts;
    const next = await fleet.addHost({ actors: [v2(migrate)], appVersion: "2" });
    return { fleet, wallet, old, next, [Symbol.asyncDispose]: () => fleet.close() };
  }

  test("migrate up in a rollout and down in its rollback", async () => {
    await using it = await roll({ from, to });
    expect(await it.old.relocate({ targetVersion: "2" })).toMatchObject({ outcome: "Relocated" });
    expect(await it.wallet.request("get")).toEqual({ cents: 300 });
    await it.old.resume();
    expect(await it.next.relocate({ targetVersion: "1" })).toMatchObject({ outcome: "Relocated" });
    expect(await it.wallet.request("get")).toEqual({ coins: 3 });
  });

  test.each([
    ["cannot read the version", undefined],
    ["throws in its migration", { from: { 1: () => JSON.parse("{") } }],
  ])("a target that %s is found out before the swap", async (_, migrate) => {
    await using it = await roll(migrate);
    expect(await it.old.relocate({ targetVersion: "2", timeoutMs: 2_000 })).toMatchObject({
      outcome: "Blocked",
      reason: "StateIncompatible",
    });
    expect(await it.wallet.request("get")).toEqual({ coins: 3 });
  });
});

test("an object whose start fails late is not left behind either", async () => {
  const { opened, open } = gate();
  await using it = await setUp({ onStart: () => opened.then(() => refuse("no database")) });
  const failed = it.ref.request("add", 1).catch((error) => error);
  await it.fleet.advance(15_000);
  open();
  expect(await failed).toMatchObject({ code: "Refused" });
  await it.fleet.advance(25_000);
  expect((await it.fleet.list("thing")).objects).toEqual([]);
});

describe("placement", () => {
  const actorsOn = async (host) => (await host.status()).actors;

  test("follows the hosts' weights and stays within their capacities", async () => {
    await using it = await setUp({}, { hosts: 1 });
    const [light] = it.fleet.hosts;
    const heavy = await it.fleet.addHost({ weight: 4 });
    const small = await it.fleet.addHost({ weight: 4, actorCapacity: 3 });
    for (let count = 0; count < 100; count++) await it.fleet.create(it.type);
    expect(await actorsOn(small)).toBe(3);
    expect(await actorsOn(heavy)).toBeGreaterThan(2 * (await actorsOn(light)));
  });

  test("drains past the hosts of the same maintenance group", async () => {
    await using it = await setUp({}, { hosts: 1, maintenanceGroup: "rack-1" });
    for (let count = 0; count < 10; count++) await it.fleet.create(it.type);
    await it.fleet.addHost();
    const elsewhere = await it.fleet.addHost({ maintenanceGroup: "rack-2" });
    await it.fleet.hosts[0].relocate();
    expect(await actorsOn(elsewhere)).toBe(10);
  });
});

test("objects do not share a constant that `state` returns", async () => {
  const empty = { total: 0 };
  await using game = await setUp({ state: () => empty }, { hosts: 1 });
  await game.ref.request("add", 5);
  expect(await game.fleet.actor(game.type, "two").request("add", 1)).toBe(1);
});

test("a drain names only the type whose state cannot be read, and its version", async () => {
  const state = () => ({});
  const guest = defineActor({ type: "guest", state, onStart: (self) => self.join(self.spot("inn", "i")) });
  const inn = (stateVersion) => defineSpot({ type: "inn", state, stateVersion });
  await using fleet = await startTestFleet({ actors: [guest], spots: [inn(1)], hosts: 1 });
  await fleet.spot("inn", "i").create();
  await fleet.actor(guest, "g").create();
  await fleet.addHost({ spots: [inn(2)] });
  const { detail } = await fleet.hosts[0].relocate({ timeoutMs: 1_000 });
  expect(detail).toMatch(/"inn" has stateVersion 1/);
  expect(detail).not.toContain("guest");
});

test("a crash in the test kit runs no close hook, like a killed process", async () => {
  await using it = await setUp();
  await it.ref.create(5);
  await it.fleet.crash(it.ref);
  await it.ref.request("add", 0);
  expect(it.events).toEqual(["start", "recover checkpoint"]);
});

test("a close hook that throws after a move is logged", async () => {
  await using it = await setUp({ onClose: (self, reason) => reason === "moved" && self.local.world.free() });
  await it.ref.create(5);
  await expect(it.fleet.move(it.ref)).rejects.toThrow(/a handler threw.*onClose/);
  expect(await it.ref.request("add", 0)).toBe(5);
});

test.each([
  ["terminates", (fleet, host) => fleet.terminate(host)],
  ["is closed", (_, host) => host.close()],
])("a host that %s waits for its close hooks", async (_, end) => {
  let flushed = false;
  const onClose = () => new Promise((resolve) => setTimeout(resolve, 50)).then(() => (flushed = true));
  await using it = await setUp({ onClose });
  await it.ref.create(5);
  await end(it.fleet, it.fleet.hostOf(it.ref));
  expect(flushed).toBe(true);
});

test("a close hook that never ends holds up its host for 5 s", async () => {
  await using it = await setUp({ onClose: () => gate().opened });
  await it.ref.create(5);
  const host = it.fleet.hostOf(it.ref);
  let stopped = false;
  void host.close().then(() => (stopped = true));
  await it.fleet.advance(4_000);
  expect(stopped).toBe(false);
  await it.fleet.advance(2_000);
  expect(stopped).toBe(true);
});

test("a start that saves and then throws has not happened, also after a crash", async () => {
  let starts = 0;
  await using it = await setUp({
    async onStart(self) {
      await self.save();
      if (++starts === 1) throw new Error("no database");
      self.state.total = 7;
    },
  });
  await expect(it.ref.request("add", 0)).rejects.toThrow("no database");
  await it.fleet.crash(it.ref);
  expect(await it.ref.request("add", 0)).toBe(7);
});

test.each([
  ["was created", (it) => it.ref.create()],
  ["began with a message", (it) => it.ref.request("note")],
  ["has moved", async (it) => it.fleet.move(await it.ref.create())],
])("an object that %s accepts messages behind a getOrCreate", async (_, begin) => {
  const { opened, open } = gate();
  const remind = (self) => opened.then(() => self.actor("thing", self.id).send("note"));
  await using it = await setUp({ handlers: { remind, note() {} } });
  await begin(it);
  const calls = Promise.all([it.ref.request("remind"), it.ref.getOrCreate()]);
  await it.fleet.settle();
  open();
  await Promise.all([calls, it.fleet.advance(35_000)]);
});

/** A PerActor room with one member. */
async function setUpLobby(handlers) {
  const state = () => ({});
  const onStart = (self) => self.join(self.spot("lobby", "l"));
  const guest = defineActor({ type: "guest", state, onStart, handlers });
  const fleet = await startTestFleet({
    actors: [guest],
    spots: [defineSpot({ type: "lobby", mode: "PerActor", state })],
  });
  const lobby = await fleet.spot("lobby", "l").create();
  const member = await fleet.actor(guest, "g").create();
  await fleet.advance(100);
  return { fleet, lobby, member, [Symbol.asyncDispose]: () => fleet.close() };
}

test("a member can destroy its own PerActor Spot", async () => {
  await using it = await setUpLobby({ close: (self) => self.memberOf("lobby").destroy() });
  await Promise.all([it.member.request("close", undefined, { timeoutMs: 1_000 }), it.fleet.advance(2_000)]);
  expect(await it.lobby.find()).toBeUndefined();
});

test("a destroy that is aborted while its Spot empties says that it may have run", async () => {
  const { opened, open } = gate();
  await using it = await setUpLobby({ linger: () => opened });
  await it.member.send("linger");
  const aborter = new AbortController();
  const failed = it.lobby.destroy({ signal: aborter.signal }).catch((error) => error);
  await it.fleet.advance(100);
  aborter.abort();
  await it.fleet.advance(500);
  open();
  expect(await failed).toMatchObject({ code: "Aborted", mayHaveRun: true });
  await it.fleet.until(async () => (await it.lobby.find()) === undefined);
});

test("a message starts its object on a host that has the handler", async () => {
  await using it = await setUp({}, { hosts: 1 });
  const next = defineActor({ type: "thing", state: () => ({}), handlers: { novel: (self) => self.hostId } });
  const host = await it.fleet.addHost({ actors: [next], appVersion: "2" });
  for (const id of "abcdef") expect(await host.actor(next, id).request("novel")).toBe(host.hostId);
});

test("a handler that no host has starts nothing", async () => {
  await using it = await setUp();
  await expect(it.ref.request("typo")).rejects.toMatchObject({ code: "UnknownHandler" });
  expect((await it.fleet.list("thing")).objects).toEqual([]);
});

test("a crash during onCreate leaves no object without its arguments", async () => {
  let tries = 0;
  await using it = await setUp({
    async onCreate(self, total) {
      if (++tries === 1) await gate().opened;
      self.state.total = total;
    },
  });
  const failed = it.ref.create(5).catch((error) => error);
  await it.fleet.advance(100);
  await it.fleet.crash(it.ref);
  expect(await failed).toMatchObject({ code: "OutcomeUnknown" });
  expect(await it.ref.find()).toBeUndefined();
  await it.ref.getOrCreate(5);
  expect(await it.ref.request("add", 0)).toBe(5);
});

test("an Instance Spot's refused first message does not run after a crash", async () => {
  let starts = 0;
  await using it = await setUp(
    { mode: "Instance", onStart: () => ++starts === 1 && refuse("not yet") },
    {},
    defineSpot,
  );
  await expect(it.ref.request("add", 5)).rejects.toMatchObject({ code: "Refused", mayHaveRun: false });
  await it.fleet.advance(1_000);
  await it.fleet.crash(it.ref);
  expect(await it.ref.request("add", 0)).toBe(0);
});

test("an object whose start failed is not left behind when it is parked before it expires", async () => {
  await using it = await setUp({ onStart: () => refuse("no such player") }, { hosts: 1 });
  await expect(it.ref.request("add", 1)).rejects.toMatchObject({ code: "Refused" });
  await it.fleet.hosts[0].shutdown();
  await it.fleet.addHost();
  await it.fleet.advance(20_000);
  expect((await it.fleet.list("thing")).objects).toEqual([]);
});

test("an object with no checkpoint hears of its crash although its new start fails at first", async () => {
  let starts = 0;
  await using it = await setUp({ ...periodic, onStart: () => ++starts === 2 && refuse("no database") });
  await it.ref.request("add", 1);
  await it.fleet.crash(it.ref);
  await it.ref.find();
  await it.fleet.advance(15_000);
  expect(await it.ref.request("recovered")).toEqual({ checkpointAgeMs: undefined });
});

test("an object whose start failed does not start because of a crash", async () => {
  let starts = 0;
  await using it = await setUp({ onStart: () => ++starts === 1 && refuse("no database") });
  await expect(it.ref.request("add", 1)).rejects.toMatchObject({ code: "Refused" });
  await it.fleet.crash(it.ref);
  expect(await it.ref.find()).toBeUndefined();
});

test.each(["moved", "parked"])("a crashed object that cannot start yet is told after it was %s", async (how) => {
  let starts = 0;
  const onStart = () => ++starts > 1 && starts < 4 && refuse("no database");
  await using it = await setUp({ ...periodic, onStart }, { hosts: how === "moved" ? 2 : 1 });
  await it.ref.request("add", 1);
  await it.fleet.crash(it.ref);
  await expect(it.ref.request("add", 1)).rejects.toMatchObject({ code: "Refused" });
  await it.fleet.terminate(it.fleet.hostOf(it.ref));
  await it.fleet.addHost();
  await it.fleet.advance(20_000);
  expect(await it.ref.request("recovered")).toEqual({ checkpointAgeMs: undefined });
});

test("an object that starts at the second try and moves at once hears of a crash", async () => {
  let starts = 0;
  const { opened, open } = gate();
  await using it = await setUp({ onStart: () => (++starts === 1 ? refuse("no database") : opened) });
  await expect(it.ref.request("add", 1)).rejects.toMatchObject({ code: "Refused" });
  const added = it.ref.request("add", 1);
  await it.fleet.advance(10);
  const relocated = it.fleet.hostOf(it.ref).relocate();
  await it.fleet.advance(10);
  open();
  await Promise.all([added, relocated]);
  await it.fleet.crash(it.ref);
  await it.fleet.advance(20_000);
  expect(await it.ref.request("recovered")).toBeDefined();
});

test("a member that cannot start after a crash and a move does not take its room down", async () => {
  let isDown = false;
  const player = defineActor({
    type: "player",
    state: () => ({}),
    ...periodic,
    onStart: () => isDown && refuse("no database"),
    handlers: { enter: (self) => self.join(self.spot("room", "r")) },
  });
  const room = defineSpot({
    type: "room",
    ...periodic,
    members: [player],
    state: () => ({ total: 0 }),
    handlers: { add: (self, amount) => (self.state.total += amount) },
  });
  await using fleet = await startTestFleet({ actors: [player], spots: [room] });
  const spot = await fleet.spot(room, "r").create();
  // The crash comes before the member's first checkpoint is written.
  const saving = vi.spyOn(MemoryStore.prototype, "save").mockImplementation(() => new Promise(() => {}));
  await fleet.actor(player, "ann").request("enter");
  await fleet.settle();
  isDown = true;
  saving.mockRestore();
  await fleet.crash(spot);
  await spot.request("add", 0);
  await fleet.move(spot);
  await spot.request("add", 5);
  await expect(fleet.actor(player, "ann").getOrCreate()).rejects.toMatchObject({ code: "Refused" });
  expect(await spot.request("add", 0)).toBe(5);
});

test.each([
  ["a plain object", { local: undefined }, true],
  ["one with `local`", {}, false],
  ["one that is `recreate`", { local: undefined, policy: "recreate" }, false],
  ["one that is `pinned`", { local: undefined, policy: "pinned" }, false],
  ["one with `idleMs: Infinity`", { local: undefined, idleMs: Infinity }, false],
])("after five minutes of rest, is %s parked by default?", async (_, own, isParked) => {
  await using it = await setUp(own);
  await it.ref.request("add", 1);
  await it.fleet.advance(299_000);
  expect(it.events).toEqual(["start"]);
  await it.fleet.advance(2_000);
  expect(it.events.includes("close parked 1")).toBe(isParked);
  expect(await it.ref.request("add", 1)).toBe(2);
});
