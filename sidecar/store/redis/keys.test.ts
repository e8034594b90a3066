import fc from "fast-check";
import { expect, test } from "vitest";
import { keyStem } from "./keys.ts";

test("a Kubernetes fleet's keys read plainly", () => {
  expect(keyStem("games/arena-2")).toBe("handover:{games/arena-2}:");
});

test("a stem has one hash tag, no wildcard, and gives its prefix and fleet back", () => {
  const unit = fc.oneof(
    fc.constantFrom(..."{}*?[]\\%: 7B".split("")),
    fc.string({ unit: "binary", minLength: 1, maxLength: 1 }),
  );
  const property = fc.property(fc.string({ unit, minLength: 1 }), fc.string({ unit }), (fleet, prefix) => {
    const [, ...parts] = /^([\w.:/%-]*)\{([\w.:/%-]+)\}:$/.exec(keyStem(fleet, prefix)) ?? [];
    expect(parts.map(decodeURIComponent)).toEqual([prefix, fleet]);
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test("names that could meet others are refused", () => {
  expect(() => keyStem("")).toThrow("must not be empty");
  expect(() => keyStem("\ud800")).toThrow("well-formed");
});
