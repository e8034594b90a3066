import fc from "fast-check";
import { expect, test } from "vitest";
import { toJson } from "./json.ts";

test("any JSON value comes out as JSON.stringify writes it", () => {
  fc.assert(
    fc.property(fc.jsonValue({ maxDepth: 5 }), (value) => toJson(value, "value") === JSON.stringify(value)),
    { seed: 1 },
  );
  expect(toJson({ absent: undefined }, "value")).toBe("{}");
});

const cycle = {};
cycle.again = cycle;

test.each([
  [{ a: [new Set()] }, "value.a[0] is a Set"],
  [{ at: new Date(0) }, "value.at is a Date"],
  [[undefined], "value[0] is undefined"],
  [{ x: Infinity }, "value.x is Infinity"],
  [{ big: 1n }, "value.big is a bigint"],
  [new Uint8Array(1), "value is a Uint8Array"],
  [{ toJSON: () => 1 }, "value.toJSON is a function"],
  [new (class Ship {})(), "value is a Ship"],
  [cycle, "is a cycle"],
])("what JSON would change is refused (%#)", (value, message) => {
  expect(() => toJson(value, "value")).toThrow(message);
});
