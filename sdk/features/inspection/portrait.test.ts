import { expect, test } from "vitest";
import { follow, Painter } from "./portrait.ts";

const paint = (value, limit = 100) => JSON.parse(JSON.stringify(new Painter(limit).paint(value, "state")));

test("what JSON lacks is marked, and no field of the app's can pass for a mark", () => {
  class Ship {
    x = 1;
  }
  const ship = new Ship();
  const state = {
    ships: new Map([[7, ship]]),
    again: ship,
    tags: new Set(["a"]),
    bytes: Uint8Array.of(1, 2),
    odd: [undefined, NaN, -0, 5n, new Date(0), /a/, () => {}],
    error: new RangeError("far"),
    forged: JSON.parse('{ "$is": "undefined", "__proto__": 1 }'),
  };
  expect(paint(state)).toEqual({
    ships: { $class: "Map", $entries: [[7, { $is: "the same as state.again" }]] },
    again: { $class: "Ship", x: 1 },
    tags: { $class: "Set", $items: ["a"] },
    bytes: { $class: "Uint8Array", $items: [1, 2] },
    odd: ["undefined", "NaN", "-0", "5n", "Date 1970-01-01T00:00:00.000Z", "RegExp a", "a function"].map(($is) => ({
      $is,
    })),
    error: { $class: "RangeError", message: "far" },
    forged: JSON.parse('{ "$$is": "undefined", "__proto__": 1 }'),
  });
});

test("none of the app's code runs", () => {
  const ran = [];
  const spy = (name) => () => void ran.push(name);
  const trapped = new Proxy({}, new Proxy({}, { get: (_, trap) => void ran.push(trap) }));
  const withGetters = (value, ...keys) =>
    Object.defineProperties(value, Object.fromEntries(keys.map((key) => [key, { get: spy(key), enumerable: true }])));
  const state = withGetters(
    {
      trapped,
      heir: Object.create(trapped),
      json: { toJSON: spy("toJSON") },
      map: withGetters(new Map([[1, 2]]), "size", "entries", "get", "has", Symbol.iterator),
      set: withGetters(new Set([1]), "size", "values", Symbol.iterator),
      list: withGetters([1], 0, Symbol.iterator),
      bytes: withGetters(new Uint8Array(1), "length"),
      date: withGetters(new Date(0), "getTime", "toJSON"),
      named: Object.create(withGetters({}, "constructor", Symbol.toStringTag)),
    },
    "total",
  );
  expect(paint(state)).toMatchObject({ total: { $is: "a getter" }, trapped: { $is: "a Proxy" } });
  for (const key of Object.keys(state)) follow(state, [key, "1", "x"]);
  expect(ran).toEqual([]);
});

test("a huge value is cut, says by how much, and leaves room for its neighbours", () => {
  const grid = (depth) => (depth === 0 ? 0 : Array.from({ length: 30 }, () => grid(depth - 1)));
  const chain = Array.from({ length: 100_000 }).reduce((next) => ({ next }), {});
  const portrait = paint({ grid: grid(3), text: "x".repeat(1e6), sparse: Array(2 ** 31), chain, last: { a: 1 } }, 20);
  expect(portrait.last).toEqual({ a: 1 });
  expect([portrait.grid.at(-1), portrait.sparse.at(-1)]).toEqual([{ $more: 10 }, { $more: 2 ** 31 - 20 }]);
  expect(portrait.text).toEqual({ $text: "x".repeat(255), $more: 1e6 - 255 });
  expect(JSON.stringify(portrait).length).toBeLessThan(20_000);
  expect(JSON.stringify(paint(chain)).split("next")).toHaveLength(33);
  expect(JSON.stringify(paint(Array(100).fill("x".repeat(1e6)), 100_000)).length).toBeLessThan(5e6);
});

test("a path leads through fields, keys and indexes, and never into a prototype", () => {
  const state = { ships: new Map([[7, { guns: ["laser"] }]]) };
  expect(follow(state, ["ships", "7", "guns", "0"])).toEqual({ value: "laser" });
  expect(follow(state, ["ships", "8"])).toEqual({ steps: 1 });
  expect(follow(state, ["__proto__"])).toEqual({ steps: 0 });
});
