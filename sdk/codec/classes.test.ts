import { runInThisContext } from "node:vm";
import { transformSync } from "esbuild";
import { expect, test } from "vitest";
import { HandoverError } from "../../common/error.ts";
import { defineClass } from "../index.ts";
import { createCodec, plainCodec } from "./index.ts";

const carried = (value, codec = plainCodec) => codec.decode(codec.encode(value, "state"));

test("a RegExp keeps its flags and its place", () => {
  const pattern = Object.assign(/a\/(?<b>.)/giu, { lastIndex: 3 });
  expect(carried(pattern)).toSatisfy((copy) => String(copy) === String(pattern) && copy.lastIndex === 3);
});

test("an Error keeps its class, stack, cause and fields", () => {
  class Declined extends TypeError {}
  const error = Object.assign(new Declined("no", { cause: new HandoverError("Busy", "later") }), { status: 402 });
  error.self = error;
  const copy = carried(error, createCodec([Declined]));
  expect([copy instanceof Declined, copy.stack, copy.self, Object.keys(copy)]).toEqual([
    true,
    error.stack,
    copy,
    ["status", "self"],
  ]);
  expect(copy.cause).toMatchObject({ name: "HandoverError", code: "Busy", message: "later" });
  expect(() => carried({ error })).toThrow("state.error is an instance of Declined");
});

test("a class comes back under its stored name, and one that encodes itself stays one value", () => {
  class Secret {
    #text;
    constructor(text) {
      this.#text = text;
    }
    get text() {
      return this.#text;
    }
  }
  const codecOf = (Point) =>
    createCodec([
      defineClass(Point, { name: "point" }),
      defineClass(Secret, {
        name: "secret",
        encode: ({ text }) => Buffer.from(text),
        decode: (bytes) => new Secret(String(bytes)),
      }),
    ]);
  const [Old, Renamed] = [
    class A {
      x = 1;
    },
    class B {
      x = 2;
    },
  ];
  const secret = new Secret("kept");
  const [point, first, second] = codecOf(Renamed).decode(codecOf(Old).encode([new Old(), secret, secret], "state"));
  expect([point instanceof Renamed, point.x, first.text, first === second]).toEqual([true, 1, "kept", true]);
});

test("an instance within its own encoding is refused, since it could not be read back", () => {
  class Loop {}
  const codec = createCodec([defineClass(Loop, { name: "loop", encode: (loop) => [loop], decode: () => new Loop() })]);
  expect(() => codec.encode(new Loop(), "state")).toThrow("state.encode()[0] is an instance within");
});

const compiled = (source, options) =>
  runInThisContext(
    `(() => { ${transformSync(`${source}; globalThis.Made = Made`, options).code}; return globalThis.Made })()`,
  );

test.each([{ target: "es2022" }, { target: "es2020" }, { target: "es2020", minify: true, format: "iife" }])(
  "a private field is refused under %j, and a helper that takes `this` is not",
  (options) => {
    const hiding = compiled("class Made { #gold = 1; add(n) { this.#gold += n } }", options);
    expect(() => createCodec([hiding])).toThrow(/private member.*defineClass/);
    const plain = compiled(
      "const base = { gold: 1 }; class Made { constructor() { Object.assign(this, base) } }",
      options,
    );
    expect(carried(new plain(), createCodec([plain]))).toEqual(new plain());
  },
);

test.each([new Float32Array([Number.NaN]), Buffer.from("a"), new DataView(new ArrayBuffer(1)), new Uint8Array()])(
  "a property added to %o is refused",
  (view) => {
    expect(carried(view)).toEqual(view);
    expect(() => carried({ view: Object.assign(view, { width: 1 }) })).toThrow("state.view.width is a property added");
  },
);

test("instances that were stored before their class got an encode of its own still open", () => {
  class Point {
    x = 3;
  }
  const stored = createCodec([Point]).encode([new Point()], "state");
  const decode = (x) => Object.assign(new Point(), { x });
  const later = createCodec([defineClass(Point, { name: "Point", encode: ({ x }) => x, decode })]);
  expect(carried(later.decode(stored), later)).toStrictEqual([new Point()]);
});
