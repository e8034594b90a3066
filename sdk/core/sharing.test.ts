import { describe, expect, test } from "vitest";
import { limits } from "../../common/limits.ts";
import { recordingLog } from "../fixtures/probes.ts";
import { defineActor, defineSpot, preserveStateWith } from "../index.ts";
import { startTestFleet } from "../testing/index.ts";

class Body {
  health = 100;
}
const constant = Object.freeze({ damage: 3 });

/** A room that keeps, for each member, what `take` finds in that member's state. */
function defineGame(take, playerOptions = {}, roomOptions = {}) {
  const player = defineActor({
    type: "player",
    classes: [Body],
    state: () => ({ body: new Body(), bag: [{ uses: 0 }], bytes: new Uint8Array(4) }),
    handlers: {
      enter: (self, id = "r") => self.join(self.spot("room", id)),
      leave: (self) => self.leave(),
      heal: (self) => (self.state.body.health += 1),
      health: (self) => self.state.body.health,
    },
    onRecover() {},
    ...playerOptions,
  });
  const room = defineSpot({
    type: "room",
    classes: [Body],
    state: () => ({ kept: new Map() }),
    onJoined: (self, member) => self.state.kept.set(member.id, take(member.state)),
    handlers: {
      hurt: (self, id) => (self.state.kept.get(id).health -= 10),
      kept: (self, id) => self.state.kept.get(id).health,
      isOne: (self) => [...self.members].map(({ id, state }) => self.state.kept.get(id) === take(state)),
      write: (self, id) => [(self.state.kept.get(id)[0] = 7), self.members.get(id).state.bytes[1]],
      save: (self) => self.save(),
    },
    onRecover() {},
    ...roomOptions,
  });
  return { actors: [player], spots: [room] };
}

async function setUp(game, options = {}) {
  const fleet = await startTestFleet({ ...game, ...options });
  const room = await fleet.spot("room", "r").create();
  const [ann, bob] = [fleet.actor("player", "ann"), fleet.actor("player", "bob")];
  for (const each of [ann, bob]) await each.request("enter");
  await fleet.advance(200);
  return { fleet, room, ann, [Symbol.asyncDispose]: () => fleet.close() };
}

const journeys = [
  ["a move", ({ fleet, room }) => fleet.move(room)],
  ["parking", ({ fleet, room }) => fleet.hostOf(room).shutdown()],
  ["a crash after a checkpoint", ({ fleet, room }) => fleet.advance(5_100).then(() => fleet.crash(room))],
  ["a crash after a save", ({ fleet, room }) => room.request("save").then(() => fleet.crash(room))],
];

describe.each(journeys)("through %s", (_, travel) => {
  test.each([
    ["a whole state", (state) => state],
    ["an instance", (state) => state.body],
    ["an element", (state) => state.bag[0]],
  ])("%s that a room and a member both hold stays one value", async (_, take) => {
    await using the = await setUp(defineGame(take));
    await travel(the);
    expect(await the.room.request("isOne")).toEqual([true, true]);
  });

  test("a change by either holder is kept for both", async () => {
    await using the = await setUp(
      defineGame((state) => state.body),
      { hosts: 3 },
    );
    await travel(the);
    await the.room.request("hurt", "ann");
    await the.fleet.advance(5_100);
    await the.ann.request("heal");
    await travel(the);
    expect(await the.room.request("hurt", "ann")).toBe(81);
    expect(await the.ann.request("health")).toBe(81);
  });

  test("two views of one ArrayBuffer keep their memory in common", async () => {
    await using the = await setUp(defineGame((state) => state.bytes.subarray(1)));
    await travel(the);
    expect(await the.room.request("write", "ann")).toEqual([7, 7]);
  });
});

test.each([
  ["without", {}],
  ["with", { local: () => ({}), onJoined: (self) => self.local }],
])("a member %s `local` that leaves takes a copy, also on the same host", async (_, options) => {
  await using the = await setUp(defineGame((state) => state.body, options));
  await the.room.request("hurt", "ann");
  await the.ann.request("leave");
  await the.fleet.advance(100);
  await the.room.request("hurt", "ann");
  expect([await the.ann.request("health"), await the.room.request("kept", "ann")]).toEqual([90, 80]);
  await the.fleet.advance(5_100);
  await the.fleet.crash(the.ann);
  expect(await the.ann.request("health")).toBe(90);
});

describe("the test kit names both paths of a shared value that is split by", () => {
  const paths =
    /room\/r: state\.kept\[…\] and player\/ann: state\.bag|player\/ann: state\.bag and room\/r: state\.kept\[…\]/;
  const same = (state) => state;

  test.each(["confirmed", "periodic"])("an adapter of a %s room", async (durability) => {
    const policy = preserveStateWith({
      capture: ({ kept }) => JSON.stringify([...kept]),
      restore: (text) => ({ kept: new Map(JSON.parse(text)) }),
    });
    const log = recordingLog();
    await using the = await setUp(
      defineGame((state) => state.bag, {}, { policy, durability }),
      { log },
    );
    if (durability === "periodic") await expect(the.fleet.move(the.room)).rejects.toThrow(paths);
    const { message } = log.lines.find(({ level }) => level === "error").err;
    expect(message).toMatch(paths);
    expect(message).toMatch(/an adapter/);
  });

  test.each([
    ["from", {}, { stateVersion: 2, migrate: { from: { 1: same } } }],
    ["to", { stateVersion: 2, migrate: { to: { 1: same } } }, {}],
  ])("migrate.%s", async (_, before, after) => {
    const take = (state) => state.bag;
    await using the = await setUp(defineGame(take, before), { hosts: 1, log: recordingLog() });
    await the.fleet.addHost({ ...defineGame(take, after), appVersion: "2" });
    const { outcome, detail } = await the.fleet.hosts[0].relocate({ targetVersion: "2" });
    expect([outcome, detail]).toEqual(["Blocked", expect.stringMatching(paths)]);
    expect(await the.room.request("isOne")).toEqual([true, true]);
  });

  test("nothing, if it is a frozen constant", async () => {
    const take = (state) => (state.weapon = constant);
    await using the = await setUp(defineGame(take), { hosts: 1 });
    await the.fleet.addHost({
      ...defineGame(take, { stateVersion: 2, migrate: { from: { 1: same } } }),
      appVersion: "2",
    });
    expect(await the.fleet.hosts[0].relocate({ targetVersion: "2" })).toMatchObject({ outcome: "Relocated" });
  });
});

describe("a shared value is carried whenever each state could be, as with", () => {
  const nested = (levels) => Array.from({ length: levels - 1 }).reduce((inner) => ({ inner }), {});
  const chain = (link) => {
    const moves = [];
    for (let count = 0; count < 2 * limits.nestingLevels; count++) moves.push(link(moves.at(-1)));
    return moves;
  };
  const ring = () => {
    const head = {};
    return Object.assign(head, { next: { next: head, seen: new Set([head]) } });
  };

  test.each([
    ["a long history whose entries point at the one before", () => chain((previous) => ({ previous }))],
    ["a cycle", ring],
    ["nesting up to the limit", () => nested(limits.nestingLevels - 2)],
  ])("%s", async (_, make) => {
    await using the = await setUp(defineGame((state) => (state.value ??= make())));
    await the.fleet.move(the.room);
    expect(await the.room.request("isOne")).toEqual([true, true]);
  });
});

test("a value that a room and two members hold stays one when its first holders have gone", async () => {
  const onJoined = (self, member) => void (member.state.body = self.state.kept.get("all") ?? member.state.body);
  const share = (self, member) => [onJoined(self, member), self.state.kept.set("all", member.state.body)];
  await using the = await setUp(defineGame(undefined, {}, { onJoined: share }), { hosts: 3 });
  await the.ann.request("leave");
  await the.fleet.move(the.room);
  await the.room.request("hurt", "all");
  expect([await the.ann.request("health"), await the.fleet.actor("player", "bob").request("health")]).toEqual([
    100, 90,
  ]);
});

test("a crash does not make one value of equal ones that members shared with different rooms", async () => {
  const game = defineGame((state) => state.body);
  await using fleet = await startTestFleet({ ...game, hosts: 1 });
  const [ann, bob] = [fleet.actor("player", "ann"), fleet.actor("player", "bob")];
  await Promise.all(["r", "s"].map((id) => fleet.spot("room", id).create()));
  await Promise.all([ann.request("enter", "s"), bob.request("enter", "r")]);
  await fleet.advance(5_100);
  await ann.request("enter", "r");
  await fleet.settle();
  await fleet.crash(ann);
  await ann.request("heal");
  expect([await ann.request("health"), await bob.request("health")]).toEqual([101, 100]);
});

test.each([
  ["is renewed if it shared a value", (state) => state.body, ["closed moved: true", "arrived moved"]],
  ["is kept if it shared only a constant", (state) => (state.weapon = constant), []],
])("the `local` of a member that leaves points into its state, and %s", async (_, take, hooks) => {
  const handlers = {
    enter: (self) => self.join(self.spot("room", "r")),
    leave: (self) => self.leave(),
    isCurrent: ({ local, state }) => [local.body === state.body, local.bag === state.bag],
  };
  const local = ({ state }) => ({ body: state.body, bag: state.bag });
  const heard = [];
  const onClose = (self, reason) => heard.push(`closed ${reason}: ${self.local.body === self.state.body}`);
  const onArrive = (_, { cause }) => heard.push(`arrived ${cause}`);
  await using the = await setUp(defineGame(take, { handlers, local, onClose, onArrive }), { hosts: 1 });
  expect(await the.ann.request("isCurrent")).toEqual([true, true]);
  await the.ann.request("leave");
  await the.fleet.advance(100);
  expect(await the.ann.request("isCurrent")).toEqual([true, true]);
  expect(heard).toEqual(hooks);
});

test("a member with `local` that leaves takes a copy of what a frozen value holds", async () => {
  const options = { local: () => ({}), onJoined: (self) => self.local };
  const take = (state) => (state.bag = Object.freeze([state.body]));
  const handlers = { hurt: (self) => (self.state.kept.get("ann")[0].health -= 10) };
  await using the = await setUp(defineGame(take, options, { handlers }));
  await the.ann.request("leave");
  await the.fleet.advance(100);
  await the.room.request("hurt");
  expect(await the.ann.request("health")).toBe(100);
});
