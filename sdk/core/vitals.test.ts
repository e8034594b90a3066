import { afterEach, expect, test, vi } from "vitest";
import { silentLog } from "../../common/log.ts";
import { defineActor, defineSpot, refuse } from "../index.ts";
import { startTestFleet } from "../testing/index.ts";
import { TurnQueue } from "./queue.ts";
import { Turn } from "./turn.ts";
import { Vitals } from "./vitals.ts";

afterEach(() => vi.restoreAllMocks());

const never = () => new Promise(() => {});
const bug = () => {
  throw new Error("a bug");
};

/** One host, and what it has reported. */
async function watched(options) {
  const spy = vi.spyOn(Vitals.prototype, "report");
  const fleet = await startTestFleet({ hosts: 1, log: silentLog, ...options });
  const reports = () => spy.mock.results.map(({ value }) => value);
  const next = async () => {
    const count = reports().length;
    await fleet.until(() => reports().length > count);
    return reports().at(-1);
  };
  const tallies = () => {
    const sums = {};
    for (const { type, handler, turns, errors } of reports().flatMap((report) => report.tallies)) {
      const [turnsBefore, errorsBefore] = sums[`${type} ${handler}`] ?? [0, 0];
      sums[`${type} ${handler}`] = [turnsBefore + turns, errorsBefore + errors];
    }
    return sums;
  };
  return { fleet, reports, next, tallies, [Symbol.asyncDispose]: () => fleet.close() };
}

test("runs and errors are counted under the app's own names, and a refusal is no error", async () => {
  const player = defineActor({
    type: "player",
    state: () => ({ held: undefined as unknown }),
    client: { calls: { buy: true } },
    timers: { tick: bug },
    handlers: {
      fine: (self) => self.timers.set("tick", { afterMs: 1 }),
      no: () => refuse("no"),
      late: async () => bug(),
      buy: bug,
      badReply: () => bug,
      spoil: (self) => void (self.state.held = bug),
      work: (self) => self.background(player, "done", () => 1),
      done: bug,
      enter: (self) => self.join(self.spot(room, "r")),
    },
    onCreate() {},
  } as never);
  const room = defineSpot({ type: "room", state: () => ({}), onJoined: bug });
  const authenticate = () => ({ actors: [{ type: "player", id: "p" }] });
  await using host = await watched({ actors: [player], spots: [room], authenticate });
  const { fleet } = host;
  const ref = fleet.actor("player", "p");
  await ref.create();
  await fleet.spot(room, "r").create();
  await expect(ref.create()).rejects.toThrow("exists already");
  for (const name of ["fine", "no", "late", "badReply", "spoil", "work", "unknown", "enter"])
    await ref.request(name).catch(() => {});
  const session = await fleet.connect();
  await expect(session.actor("player").request("buy")).rejects.toThrow();
  await fleet.advance(10);
  await host.next();
  expect(host.tallies()).toEqual({
    "player state": [1, 0],
    "player onCreate": [1, 0],
    "player fine": [1, 0],
    "player tick": [1, 1],
    "player no": [1, 0],
    "player late": [1, 1],
    "player badReply": [1, 1],
    "player spoil": [1, 1],
    "player work": [1, 0],
    "player done": [1, 1],
    "player enter": [1, 0],
    "player buy": [1, 1],
    "room state": [1, 0],
    "room onJoined": [1, 1],
  });
  const errors = host.reports().flatMap((report) => report.tallies.filter(({ handler }) => handler === "late"));
  expect(errors).toMatchObject([{ error: "a bug" }]);
});

test("a turn that hangs is one error, and is reported as stuck until it times out", async () => {
  const actor = defineActor({ type: "a", state: () => ({}), handlers: { hang: never } });
  await using host = await watched({ actors: [actor] });
  void host.fleet
    .actor(actor, "x")
    .request("hang")
    .catch(() => {});
  await host.fleet.advance(20_000);
  expect(host.tallies()["a hang"]).toEqual([1, 1]);
  expect(host.reports().at(-1).problems).toEqual([]);
  await host.fleet.advance(15_000);
  expect((await host.next()).problems).toEqual([
    { reason: "Stuck", count: 1, detail: expect.stringMatching(/^"a\/x" has been in the turn hang for \d+ s$/) },
  ]);
  await host.fleet.advance(30_000);
  expect((await host.next()).problems).toEqual([]);
  expect(host.tallies()["a hang"]).toEqual([1, 1]);
});

test.each([
  ["confirmed", "a turn was undone", 1],
  ["periodic", "is saved without a value", 0],
] as const)("a %s unit is reported as unsaveable", async (durability, text, countOnceMended) => {
  const actor = defineActor({
    type: "a",
    durability,
    checkpointMs: 100,
    state: () => ({ held: 0 as unknown }),
    handlers: { hold: (self, isBad: boolean) => void (self.state.held = isBad ? bug : 1) },
  });
  await using host = await watched({ actors: [actor] });
  const hold = async (isBad: boolean) => {
    await host.fleet
      .actor(actor, "x")
      .request("hold", isBad)
      .catch(() => {});
    await host.fleet.advance(200);
    return (await host.next()).problems;
  };
  const [problem] = await hold(true);
  expect(problem).toMatchObject({ reason: "Unsaveable", count: 1, detail: expect.stringContaining(text) });
  expect(problem.detail).toMatch(/"a\/x".*state\.held/);
  expect(await hold(false)).toHaveLength(countOnceMended);
  await host.fleet.advance(60_000);
  expect((await host.next()).problems).toEqual([]);
});

test("a class is in use once state has held it, also on the host to which that state has only moved", async () => {
  class Sword {
    edge = 1;
  }
  class Note {
    text = "";
  }
  const actor = defineActor({
    type: "a",
    classes: [Sword, Note],
    state: () => ({ items: [] as Sword[] }),
    handlers: { take: (self, _note: Note) => self.state.items.push(new Sword()) },
  });
  await using host = await watched({ actors: [actor] });
  expect((await host.next()).classes).toEqual([]);
  await host.fleet.actor(actor, "x").request("take", new Note());
  expect((await host.next()).classes).toEqual([{ type: "a", classes: ["Sword"] }]);
  const [first] = host.fleet.hosts;
  await host.fleet.addHost();
  await host.fleet.terminate(first!);
  expect((await host.next()).classes).toEqual([{ type: "a", classes: ["Sword"] }]);
});

test("efforts list each unit that had a turn, once", async () => {
  const actor = defineActor({ type: "a", state: () => ({}), handlers: { fine() {}, bug } });
  await using host = await watched({ actors: [actor] });
  for (const [id, name] of [
    ["x", "fine"],
    ["x", "bug"],
    ["x", "fine"],
    ["y", "fine"],
  ] as const)
    await host.fleet
      .actor(actor, id)
      .request(name)
      .catch(() => {});
  await host.fleet.advance(20_000);
  const efforts = host.reports().flatMap((report) => report.efforts ?? []);
  expect(efforts.every(({ periodMs }) => periodMs >= 2_000)).toBe(true);
  expect(efforts.filter(({ units }) => units.length > 0)).toMatchObject([{ costs: [3, 1], errors: [1, 0] }]);
});

test("one pause is no load, and a wait for the store is no error", () => {
  const vitals = new Vitals(0);
  const object = { key: "a/x", slot: 1, gone: false, changed: false, changedAt: 0, flaw: undefined };
  const queue = new TurnQueue({ step: () => false }, object);
  const turn = (queue.turn = new Turn({} as never, { object, name: "buy", perform() {} }, 0));
  turn.tally = vitals.countRun({ type: "a" } as never, "buy");
  const report = (now: number, waits: boolean) => vitals.report([{ ...object, queue } as never], now, () => waits);
  for (const busyMs of [0.1, 200, 0.1]) vitals.countEffort(queue, turn, busyMs);
  expect(report(40_000, true)).toMatchObject({ efforts: { costs: [4], errors: [0] }, problems: [] });
  for (const busyMs of [10, 10, 10]) vitals.countEffort(queue, turn, busyMs);
  expect(report(42_000, false)).toMatchObject({ efforts: { costs: [42], errors: [0] }, problems: [] });
  expect(report(44_000, false).efforts).toMatchObject({ errors: [1] });
});
