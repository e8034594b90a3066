import { randomUUID } from "node:crypto";
import { describe, expect, it } from "vitest";
import { whyUnreadable } from "../../common/compatibility.ts";
import { readShape, writeShape } from "../../common/shape.ts";
import { defineActor, defineClass, defineSpot } from "../index.ts";
import { seededRandom } from "../testing/seeded-random.ts";
import { Catalogue } from "./catalogue.ts";
import { blueprintOf } from "./definitions.ts";

const offered = (app: object) => new Catalogue(app, false, blueprintOf).offering([]).types[0]!;
const player = (state: () => unknown, options: object = {}) =>
  offered({ actors: [defineActor({ type: "player", state, ...options } as never)] });
const why = (from: () => unknown, to: () => unknown, options?: object) =>
  whyUnreadable(player(to, options), player(from, options), []);

class Idle {
  since = 0;
}
class Busy {
  task = "";
}

describe("the shape that a host offers", () => {
  it("has a written form that does not depend on the order of fields", () => {
    const { shape } = player(() => ({ gold: 0, bag: { items: [1] }, mood: new Idle() }), { classes: [Idle] });
    expect(shape).toBe('1{"bag":{"items":5},"gold":1,"mood":["Idle",{"since":1}]}');
    expect(writeShape(readShape(shape))).toBe(shape);
    expect(["", "2{}", "1{", "199", "1null"].map(readShape)).toEqual(Array(5).fill("anything"));
  });

  it("names a rename and a change of kind, also a nested one", () => {
    const before = () => ({ gold: 0, bag: { items: [] } });
    expect(why(before, () => ({ coins: 0, bag: { items: new Map() } }))).toBe(
      'the type "player" changes its state with no migration: it loses state.gold and gains state.coins, which looks ' +
        "like a rename; state.bag.items changes from an array to a Map; set `stateVersion: 2`, and add " +
        "`migrate.from[1]` and `migrate.to[1]`",
    );
  });

  const random = seededRandom(1);
  const coin = () => (random() < 0.5 ? { heads: 1, side: 1 } : { tails: 1, side: "" });
  const cyclic = (more: object) => () => {
    const state: Record<string, unknown> = { ...more };
    return Object.assign(state, { left: state, right: state });
  };
  const table = (prefix: string) => () => ({
    words: Object.fromEntries(Array.from({ length: 200 }, (_, index) => [prefix + index, 0])),
  });
  it.each<[string, () => unknown, () => unknown]>([
    ["a new field", () => ({ a: 1 }), () => ({ a: 1, b: { c: 1 } })],
    [
      "a field gained in one record and lost in another",
      () => ({ a: { x: 1 }, b: {} }),
      () => ({ a: {}, b: { y: 1 } }),
    ],
    ["null and undefined", () => ({ a: null, b: 1 }), () => ({ a: { x: 1 }, b: undefined })],
    ["contents", () => [new Map([["a", 1]]), { x: 1 }], () => [new Map([["b", ""]]), { y: 1 }]],
    ["ids as keys", () => ({ [`a${randomUUID().slice(0, 3)}`]: 1 }), () => ({ [`b${randomUUID().slice(0, 3)}`]: 1 })],
    [
      "the day or the host as a key",
      () => ({ "2027-01-02": 1, "game-0": 1 }),
      () => ({ "2027-01-03": 1, "game-1": 1 }),
    ],
    ["a random state", coin, coin],
    ["a state that throws", () => ({ a: 1 }), () => JSON.parse("{")],
    ["no record", () => 1, () => 2],
    ["a cycle", cyclic({}), cyclic({ a: 1 })],
    ["a large dictionary", table("a"), table("b")],
    ["another class", () => ({ mood: new Idle() }), () => ({ mood: new Busy() })],
  ])("refuses nothing for %s", (_name, from, to) => {
    const options = { classes: [Idle, Busy] };
    expect([why(from, to, options), why(to, from, options)]).toEqual([undefined, undefined]);
  });

  it("calls a costly state() twice, and one whose result is not stored never", () => {
    let calls = 0;
    const state = () => (calls++, { mood: new Idle() });
    player(state, { policy: "recreate" });
    expect(calls).toBe(0);
    player(state, { classes: [defineClass(Idle, { name: "idle", encode: () => 0, decode: () => new Idle() })] });
    expect(calls).toBe(2);
  });
});

describe("whyUnreadable", () => {
  const old = player(() => ({ gold: 0 }), { classes: [Idle] });
  const next = (migrate: object) => player(() => ({ coins: 0 }), { stateVersion: 2, migrate, classes: [Idle, Busy] });

  it("names the migration that is missing, and leaves the shapes to one that is there", () => {
    const oneWay = next({ from: { 1: Object } });
    expect(whyUnreadable(next({}), old, [])).toContain("add `migrate.from[1]` to the code with `stateVersion: 2`");
    expect(whyUnreadable(oneWay, old, ["Idle"])).toBeUndefined();
    expect(whyUnreadable(old, oneWay, [])).toContain("add `migrate.to[1]` to the code with `stateVersion: 2`");
    expect(whyUnreadable(old, next({ to: { 1: Object } }), ["Busy"])).toBeUndefined();
  });

  it("names another kind of object", () => {
    const spot = offered({ spots: [defineSpot({ type: "player", state: () => ({ gold: 0 }) })] });
    expect(whyUnreadable(spot, old, [])).toContain("changes from an Actor to a SpotWide Spot");
  });

  it("misses a class only if it is in use, and never on a 0.1.0 host", () => {
    const bare = player(() => ({ gold: 0 }), { policy: "recreate" });
    expect(whyUnreadable(bare, old, [])).toBeUndefined();
    expect(whyUnreadable(bare, old, ["Idle"])).toContain("holds instances of Idle");
    expect(whyUnreadable({ ...bare, shape: "" }, old, ["Idle"])).toBeUndefined();
  });
});
