import { createServer } from "node:net";
import { EventEmitter } from "node:events";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { limits } from "../../common/limits.ts";
import { assertIdentical, graphs, Player, Vector } from "./fixtures/graphs.ts";
import { Tag } from "./format.ts";
import { createCodec, plainCodec } from "./index.ts";

const codec = createCodec([Player, Vector]);
const roundTrip = (value) => codec.decode(codec.encode(value, "state"));
const failureOf = (action) => {
  try {
    action();
  } catch (error) {
    return `${error.code}: ${error.message}`;
  }
  return "no failure";
};
const nested = (levels) => Array.from({ length: levels - 1 }).reduce((inner) => [inner], []);
const many = (make) => Array.from({ length: 200 }, (_, i) => make(i));

describe("a value comes back unchanged", () => {
  const memory = Uint8Array.from({ length: 32 }, (_, i) => i).buffer;
  const pooled = Buffer.from("a pooled buffer");
  const cases = {
    numbers: [0, -0, 63, 64, -1, 32767, 32768, -32769, 2 ** 31, -(2 ** 31), NaN, -Infinity, 5e-324, 0.1],
    bigints: [0n, -1n, 2n ** 64n, -(7n ** 500n)],
    strings: ["", "\ufeffa", "\ufeff".repeat(99), "\ud800", `${"a".repeat(9999)}\udfff`, "방😀\0", "é".repeat(63)],
    "ASCII of every short length": many((i) => "abcdefghij".repeat(20).slice(0, i)),
    "inherited names as keys": many(() => JSON.parse('{"__proto__":{"admin":true},"constructor":1,"toString":2}')),
    "inherited names in a large object": Object.fromEntries([...many((i) => [`k${i}`, i]), ["__proto__", {}]]),
    "keys that are code": many(() => ({ "a:globalThis.hit=1,b": 1, 'x"\\\n': 2 })),
    "keys that are keywords": many(() => ({ class: 1, made: 2, source: 3, constructor: 4 })),
    "no prototype": Object.assign(Object.create(null), { a: Object.create(null) }),
    "key order": [{ b: 1, a: 2, 1: 3 }, { a: 1, b: 2 }, { a: undefined }],
    "many shapes": [...many((i) => ({ [`k${i}`]: i })), ...many((i) => ({ [`k${i}`]: i, [`x${i}`]: 0 }))].flatMap(
      (shaped) => [shaped, { ...shaped }, { first: 0, ...shaped }],
    ),
    "cycles through a common shape": many((i) => ({ i, me: null })).map((node) => Object.assign(node, { me: node })),
    holes: [Object.assign([], { 0: 1, 2: undefined, length: 5 }), Object.assign([], { 4294967294: "last" })],
    dates: [new Date(0), new Date(-1), new Date(NaN)],
    "Buffer beside Uint8Array": [Buffer.from([1]), new Uint8Array([1]), Buffer.alloc(0)],
    "views of one buffer": [
      new Int16Array(memory, 2, 3),
      new DataView(memory, 1, 9),
      Buffer.from(memory, 4, 4),
      memory,
    ],
    "locked objects": [Object.freeze({ a: 1 }), Object.seal({ a: 1 }), Object.freeze([1]), Object.freeze(new Map())],
    "a locked view": [Object.preventExtensions(new Uint8Array(Object.freeze(new ArrayBuffer(2))))],
    "a field that hides a setter": Object.defineProperty(new Vector(1, 2), "size", {
      value: 7,
      writable: true,
      enumerable: true,
      configurable: true,
    }),
    "the deepest nesting": nested(limits.nestingLevels - 1),
  };
  test.for(Object.keys(cases))("%s", (name) => {
    assertIdentical(roundTrip([cases[name]]), [cases[name]]);
  });

  test("any graph", () => {
    fc.assert(
      fc.property(graphs, (graph) => assertIdentical(roundTrip(graph), graph)),
      { seed: 1, numRuns: 1_500 },
    );
  });

  test("overlapping Buffers still overlap, and bring nothing else of their pool", () => {
    const secret = Buffer.from("someone else's secret");
    const bytes = codec.encode([pooled, pooled.subarray(2, 8), Buffer.from("alone")], "state");
    expect(Buffer.from(bytes).includes(secret)).toBe(false);
    const [whole, part] = codec.decode(bytes);
    part.write("POOLED");
    expect(whole.toString()).toBe("a POOLED buffer");
  });

  test("a result outlives later encodings, and a decoded value outlives its input", () => {
    const values = many((i) => [Buffer.alloc(i * 30, i), new Uint8Array(3).fill(i), `${i}`.repeat(i), "\ud800"]);
    const encoded = values.map((value) => Buffer.from(codec.encode(value, "state").slice().buffer));
    const kept = values.map((value) => codec.encode(value, "state"));
    const decoded = encoded.map((bytes) => codec.decode(bytes));
    for (const bytes of encoded) bytes.fill(0);
    assertIdentical(decoded, values);
    assertIdentical(
      kept.map((bytes) => codec.decode(bytes)),
      values,
    );
  });

  test("a large result outlives the next large one", () => {
    const sizes = [2 ** 19, 2 ** 22, 2 ** 20, 2 ** 22];
    const results = sizes.map((size, i) => codec.encode(Buffer.alloc(size, i), "state"));
    for (const [i, bytes] of results.entries())
      expect(codec.decode(bytes).equals(Buffer.alloc(sizes[i], i))).toBe(true);
  });

  test("format 1 stays readable", () => {
    const value = { n: [1, -2, 0.5], m: new Map([["é", new Vector(1, 2)]]) };
    const hex = "01cbc302416e416dce0301c4feffc6000000000000e03fd001c802000000c3a9cb46566563746f7202417841790102";
    expect(Buffer.from(codec.encode(value, "state")).toString("hex")).toBe(hex);
    assertIdentical(codec.decode(Buffer.from(hex, "hex")), value);
  });
});

describe("anything else is refused with its path", () => {
  const cases = [
    [{ players: [0, 1, 2, { socket: createServer() }] }, "state.players[3].socket is an instance of Server"],
    [() => {}, "state is a function"],
    [{ "a b": Symbol() }, 'state["a b"] is a symbol'],
    [new Map([["ann", { done: Promise.resolve() }]]), 'state.get("ann").done is an instance of Promise'],
    [new Map([[new WeakSet(), 1]]), "state.keys()[0] is an instance of WeakSet"],
    [new Set([1, new WeakMap()]), "state.values()[1] is an instance of WeakMap"],
    [Object.assign([], { 5: new WeakRef({}) }), "state[5] is an instance of WeakRef"],
    [Object.defineProperty({}, "hp", { get: () => 1, enumerable: true }), "state.hp is a getter"],
    [Object.defineProperty({}, "hp", { value: 1 }), "state.hp is a non-enumerable"],
    [Object.defineProperty({}, "hp", { value: 1, enumerable: true }), "state.hp is a read-only"],
    [{ [Symbol("tag")]: 1 }, 'state[Symbol("tag")] is a property with a symbol'],
    [/a/.exec("a"), "state.index is a named property"],
    [Object.assign([], { 1: 1, extra: 1 }), "state.extra is a named property"],
    [Object.assign(new Map(), { extra: 1 }), "state.extra is a property added"],
    [new (class Stack extends Array {})(), "state is an array with another prototype"],
    [new (class Boss extends Player {})("x"), "state is an instance of Boss"],
    [Object.create({ inherited: 1 }), "state is an object with a prototype of its own"],
    [new Uint8Array(new SharedArrayBuffer(1)), "state.buffer is an instance of SharedArrayBuffer"],
    [new ArrayBuffer(1, { maxByteLength: 2 }), "state is a resizable"],
    [Object.assign([], { [Symbol("tag")]: 1 }), 'state[Symbol("tag")] is a property with a symbol'],
    [{ fake: Object.create(Map.prototype) }, "state.fake cannot be read"],
    [Object(1), "state is an instance of Number"],
  ];
  test.for(cases.map(([value, message]) => ({ value, message })))("$message", ({ value, message }) => {
    expect(failureOf(() => codec.encode(value, "state"))).toContain(`NotSerializable: ${message}`);
    expect(roundTrip({ next: 1 })).toEqual({ next: 1 });
  });

  test("nesting past the limit, in a message of readable length", () => {
    const failure = failureOf(() => codec.encode(nested(limits.nestingLevels + 1), "state"));
    expect(failure).toMatch(/^NotSerializable: state(\[0\]){12}…(\[0\]){12} is nested more than 1000 levels deep$/);
  });

  test("a class that the reader was not given", () => {
    const bytes = codec.encode(new Vector(1, 2), "state");
    expect(failureOf(() => plainCodec.decode(bytes))).toMatch(/^NotSerializable: .*"Vector"/);
  });

  test("a class that could not be restored, when it is registered", () => {
    class Vault {
      #gold = 1;
      gold = () => this.#gold;
    }
    const register = (...classes) => failureOf(() => createCodec(classes));
    expect(register(class Bank extends Vault {})).toMatch(/^InvalidDefinition: .*Bank.*#gold/);
    expect(register(class Bag extends Map {})).toMatch(/^InvalidDefinition: .*built-in Map/);
    expect(register(Vector, class Vector {})).toMatch(/^InvalidDefinition: .*both named Vector/);
    expect(register(undefined)).toMatch(/^InvalidDefinition: .*not a class/);
    expect(failureOf(() => createCodec([EventEmitter]).encode(new EventEmitter(), "state"))).toContain("symbol");
  });
});

describe("malformed bytes", () => {
  const huge = [0xff, 0xff, 0xff, 0xff, 0x0f];
  test.for([
    ["end too soon", []],
    ["format is 2", [2, 0]],
    ["more follows", [1, 0, 0]],
    ["longer than they are", [1, Tag.array, ...huge]],
    ["end too soon", [1, Tag.arrayBuffer, ...huge]],
    ["end too soon", [1, Tag.map, ...huge]],
    ["unknown object", [1, Tag.reference, 0]],
    ["not UTF-8", [1, Tag.utf8, 1, 0, 0, 0, 0xff]],
    ["nest more than", [1, ...Array.from({ length: 100_000 }, () => [Tag.set, 1]).flat()]],
    ["is unknown", [1, ...Array.from({ length: 100_000 }, () => [Tag.locked, 0]).flat()]],
  ])("%s", ([why, bytes]) => {
    expect(failureOf(() => codec.decode(Uint8Array.from(bytes)))).toMatch(
      new RegExp(`^InvalidArgument: .*${String(why)}`),
    );
  });

  test("holes take no memory", () => {
    const bytes = codec.encode(
      many(() => Object.assign([], { 4294967294: 0, length: 20_000_000 })),
      "state",
    );
    const before = process.memoryUsage().heapUsed;
    const arrays = codec.decode(bytes);
    expect(process.memoryUsage().heapUsed - before).toBeLessThan(20_000_000);
    expect(arrays[199].length).toBe(20_000_000);
  });

  test("a damaged value decodes or fails with a code, and a cut one always fails", () => {
    const edits = fc.array(fc.tuple(fc.nat(), fc.oneof(fc.nat(255), fc.constantFrom(...Object.values(Tag)))));
    fc.assert(
      fc.property(graphs, edits, fc.nat(), (graph, changes, cut) => {
        const bytes = codec.encode(graph, "state");
        expect(failureOf(() => codec.decode(bytes.subarray(0, cut % bytes.length)))).toMatch(/^InvalidArgument/);
        for (const [at, byte] of changes) {
          bytes[at % bytes.length] = byte;
          expect(failureOf(() => codec.decode(bytes))).toMatch(/^(no failure|InvalidArgument|NotSerializable)/);
        }
      }),
      { seed: 2, numRuns: 1_000 },
    );
  });
});

test("shapes that look alike are told apart from one value to the next", () => {
  const alike = [
    { axb: 1 },
    { ayb: 2 },
    { axb: 3, c: 4 },
    { 방: 5 },
    { 밤: 6 },
    Object.assign(Object.create(null), { axb: 7 }),
  ];
  for (let round = 0; round < 20; round++) {
    for (const value of alike) for (let again = 0; again < round; again++) assertIdentical(roundTrip(value), value);
  }
  const bytes = codec.encode(new Vector(1, 2), "state");
  codec.decode(bytes);
  expect(failureOf(() => plainCodec.decode(bytes))).toContain("not a registered class here");
});
