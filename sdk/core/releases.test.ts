import { describe, expect, test } from "vitest";
import { silentLog } from "../../common/log.ts";
import { Rig } from "../../sidecar/fixtures/rig.ts";
import { plainCodec } from "../codec/index.ts";
import { defineActor, defineSpot } from "../index.ts";
import { startTestFleet, type TestFleet } from "../testing/index.ts";
import { seededRandom } from "../testing/seeded-random.ts";
import type { Blueprint } from "./blueprint.ts";
import { annexPart, contents, stampPart, withPart, writeHead } from "./image.ts";
import { reshape } from "./reshape.ts";

// One object under several releases of its type.

let edit: (self) => unknown;
const player = (state, options = {}) =>
  defineActor({
    type: "player",
    state,
    handlers: { edit: (self) => edit(self), read: (self) => self.state },
    ...options,
  });
const address = { type: "player", id: "p" };
const read = (fleet) => fleet.actor("player", "p").request("read");
const run = (fleet, action) => ((edit = action), fleet.actor("player", "p").request("edit"));

/** Replaces the fleet's only host. */
async function release(fleet: TestFleet, app: object, appVersion: string, way: "moved" | "parked" = "moved") {
  const [old] = fleet.hosts;
  if (way === "parked") await fleet.terminate(old!);
  await fleet.addHost({ ...app, appVersion });
  if (way === "moved") await fleet.terminate(old!);
}

describe.each(["moved", "parked"] as const)("a state that is %s", (way) => {
  const v1 = { actors: [player(() => ({ gold: 100, gift: true, stats: { wins: 0 } }))] };
  const v2 = { actors: [player(() => ({ gold: 100, gift: true, gems: 5, stats: { wins: 0, losses: 0 } }))] };

  test("gets new fields, keeps them through a rollback, and does not get deleted ones back", async () => {
    await using fleet = await startTestFleet({ ...v1, hosts: 1 });
    await run(fleet, ({ state }) => ((state.gold = 7), delete state.gift));
    await release(fleet, v2, "2", way);
    expect(await read(fleet)).toEqual({ gold: 7, gems: 5, stats: { wins: 0, losses: 0 } });
    await run(fleet, ({ state }) => ((state.stats.losses = 3), delete state.gems));
    for (const [app, version] of [
      [v1, "1"],
      [v1, "1"],
      [v2, "2"],
      [v1, "1"],
      [v2, "2"],
    ] as const) {
      await release(fleet, app, version, way);
      expect(await read(fleet)).toEqual({ gold: 7, stats: { wins: 0, losses: 3 } });
    }
  });

  test("gets a field again that older code dropped with the record around it", async () => {
    await using fleet = await startTestFleet({ ...v2, hosts: 1 });
    await read(fleet);
    await release(fleet, v1, "0", way);
    await run(fleet, ({ state }) => ((state.stats = { wins: 1 }), delete state.gems));
    await release(fleet, v2, "1", way);
    expect(await read(fleet)).toEqual({ gold: 100, gift: true, stats: { wins: 1, losses: 0 } });
  });
});

test.each([1, 2, 3, 4])("a state follows a model through random releases and deletions (seed %i)", async (seed) => {
  const random = seededRandom(seed);
  const names = ["a", "b", "c", "d", "e"];
  const someFields = (value: number) =>
    Object.fromEntries(names.filter(() => random() < 0.5).map((name) => [name, value]));
  const appWith = (first: object) => ({ actors: [player(() => ({ inner: first }))] });
  const model = someFields(0);
  let first = { ...model };
  const known = new Set(Object.keys(model));
  await using fleet = await startTestFleet({ ...appWith({ ...model }), hosts: 1, seed });
  await read(fleet);
  for (let step = 1; step <= 8; step++) {
    // A release only adds fields or only removes some, since doing both looks like a rename.
    const drawn = someFields(step);
    first =
      step % 2 === 0
        ? { ...first, ...drawn }
        : Object.fromEntries(Object.entries(first).filter(([name]) => name in drawn));
    await release(fleet, appWith(first), `v${step}`, random() < 0.5 ? "parked" : "moved");
    for (const name of Object.keys(first)) if (known.size < known.add(name).size) model[name] = first[name]!;
    const doomed = names[Math.floor(random() * 2 * names.length)] ?? "";
    delete model[doomed];
    expect(await run(fleet, ({ state }) => (delete state.inner[doomed], state.inner))).toEqual(model);
  }
});

test("a random new field is saved before it is seen, and outlasts an undone turn", async () => {
  let draws = 0;
  await using fleet = await startTestFleet({ actors: [player(() => ({ gold: 1 }))], hosts: 1, log: silentLog });
  await read(fleet);
  await release(fleet, { actors: [player(() => ({ gold: 1, luck: ++draws }))] }, "2");
  await fleet.move(
    address,
    await fleet.addHost({ actors: [player(() => ({ gold: 1, luck: ++draws }))], appVersion: "2" }),
  );
  const seen = await read(fleet);
  await expect(run(fleet, ({ state }) => void (state.gold = () => {}))).rejects.toThrow("undone");
  await fleet.crash(address);
  expect(await read(fleet)).toEqual(seen);
});

test("a room and its member still share a value that has got a new field", async () => {
  const app = (body) => ({
    actors: [player(() => ({ body }))],
    spots: [
      defineSpot({
        type: "room",
        state: () => ({ bodies: [] as unknown[] }),
        handlers: { read: (self) => self.state.bodies },
        onJoined: (self, member) => self.state.bodies.push(member.state.body),
      }),
    ],
  });
  await using fleet = await startTestFleet({ ...app({ x: 0 }), hosts: 1 });
  await fleet.spot("room", "r").create();
  await run(fleet, (self) => self.join(self.spot("room", "r")));
  await fleet.settle();
  await release(fleet, app({ x: 0, y: 1 }), "2");
  await run(fleet, ({ state }) => state.body.y++);
  expect(await fleet.spot("room", "r").request("read")).toEqual([{ x: 0, y: 2 }]);
});

test("a stamp stays where the 0.1.0 SDK passes over it, also when a part is added", () => {
  const annex = { [annexPart]: { [stampPart]: { app: "1" } } };
  const image = withPart(writeHead({ content: contents.stateless, version: 1, parts: annex }), "shared", 1);
  expect(plainCodec.decode(image.subarray(10))).toEqual({ ...annex, shared: 1 });
});

test("a stored field of another kind is refused by name, and the older release still has it", async () => {
  const v1 = { actors: [player(() => ({ bag: { items: ["axe"] } }))] };
  await using fleet = await startTestFleet({ ...v1, hosts: 1, log: silentLog });
  await read(fleet);
  await release(fleet, { actors: [player(() => ({ bag: { items: new Map() } }))] }, "2", "parked");
  await expect(read(fleet)).rejects.toThrow("state.bag.items changes from an array to a Map");
  await release(fleet, v1, "1", "parked");
  expect(await read(fleet)).toEqual({ bag: { items: ["axe"] } });
});

describe("reshape", () => {
  const type = player(() => ({ gold: 1, rules: { lives: 3, bombs: 1 } })) as unknown as Blueprint;

  test("fills only the top level of a state with no shape, and never refuses it", () => {
    expect(reshape(type, { rules: { lives: "" } }, undefined).state).toEqual({ gold: 1, rules: { lives: "" } });
    expect(reshape(type, 5, undefined).state).toBe(5);
  });

  test("fills a frozen record, passes over null, and refuses no value that has the new kind already", () => {
    const recorded = '1{"gold":2,"rules":{"lives":1}}';
    const { state } = reshape(type, Object.freeze({ gold: 2, rules: Object.freeze({ lives: 1 }) }), recorded);
    expect(state).toEqual({ gold: 2, rules: { lives: 1, bombs: 1 } });
    expect([state, (state as { rules: object }).rules].map(Object.isFrozen)).toEqual([true, true]);
    expect(reshape(type, { gold: null, rules: null }, recorded).state).toEqual({ gold: null, rules: null });
  });
});

describe("a timer that a release lacks", () => {
  const v1 = { actors: [player(() => ({ ticks: [] }), { idleMs: 1_000 })] };
  const timers = { regen: (self, { index, payload, key }) => self.state.ticks.push([index, key, payload]) };
  const v2 = { actors: [player(() => ({ ticks: [] }), { timers })] };

  test("sleeps, lets its object be parked, and wakes where it is known", async () => {
    await using fleet = await startTestFleet({ ...v2, hosts: 1 });
    await run(fleet, (self) => self.timers.set("regen", { everyMs: 10_000, key: "k", payload: 9 }));
    await fleet.advance(14_000);
    await release(fleet, v1, "0");
    await fleet.advance(60_000);
    expect(() => fleet.hostOf(address)).toThrow("is on no host");
    expect(await run(fleet, (self) => self.timers.remainingMs("regen"))).toBeUndefined();
    await release(fleet, v2, "1");
    expect(await run(fleet, (self) => self.timers.remainingMs("regen", "k"))).toBeCloseTo(6_000, -3);
    await fleet.advance(17_000);
    expect((await read(fleet)).ticks).toEqual([1, 2, 3].map((index) => [index, "k", 9]));
  });

  test("may be that of background work, whose handler then runs once", async () => {
    const handlers = {
      edit: (self) => edit(self),
      read: (self) => self.state,
      done: (self, { ok }) => self.state.ticks.push(ok),
    };
    const worker = player(() => ({ ticks: [] }), { handlers });
    await using fleet = await startTestFleet({ actors: [worker], hosts: 1 });
    let finish;
    const work = () => new Promise((resolve) => (finish = resolve));
    await run(fleet, (self) => self.background(worker, "done", work, { timeoutMs: 5_000 }));
    const [first] = fleet.hosts;
    await fleet.move(address, await fleet.addHost({ actors: [player(() => ({ ticks: [] }))], appVersion: "0" }));
    finish();
    await fleet.advance(10_000);
    await fleet.move(address, first);
    await fleet.advance(10_000);
    expect((await read(fleet)).ticks).toEqual([false]);
  });
});

describe("onVersionChange", () => {
  const onArrive = (self, { cause }) => self.state.arrivals.push(cause);
  const onVersionChange = (self, { from }) => self.state.arrivals.push(`from ${from}`);
  const app = { actors: [player(() => ({ arrivals: [] }), { onArrive, onVersionChange })] };

  test("is told of another app version after a move and after parking, also if that had no such hook", async () => {
    await using fleet = await startTestFleet({ actors: [player(() => ({ arrivals: [] }))], hosts: 1 });
    await read(fleet);
    await release(fleet, app, "2");
    await release(fleet, app, "2");
    await release(fleet, app, "3", "parked");
    await read(fleet);
    await fleet.crash(address);
    expect((await read(fleet)).arrivals).toEqual(["moved", "from 1", "moved", "parked", "from 2"]);
  });

  test.each(["confirmed", "periodic"])("is told once through crashes, in a %s object", async (durability) => {
    const crashing = { actors: [player(() => ({ arrivals: [] }), { onArrive, onVersionChange, durability })] };
    await using rig = new Rig();
    let pod = await rig.start(crashing, "1");
    await run(pod.host, (self) => self.save());
    for (const waitMs of [0, 6_000, 0]) {
      pod.app.abort();
      pod = await rig.start(crashing, "2");
      expect((await read(pod.host)).arrivals).toEqual(["from 1"]);
      await rig.driver.advance(waitMs);
    }
  });
});
