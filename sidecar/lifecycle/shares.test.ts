import fc from "fast-check";
import { expect, test } from "vitest";
import { deal } from "./shares.ts";

const unitsOf = (loads) => new Map(loads.toSorted((a, b) => b - a).map((load, index) => [{ index, load }, load]));
const sumOf = (units) => units.reduce((sum, { load }) => sum + load, 0);

test("a room that is heavier than the mean still moves to an empty host", () => {
  expect(deal(unitsOf([100, 100]), 120, 60, [80, 80, 80]).map(sumOf)).toEqual([100, 0, 0]);
  expect(deal(unitsOf([100]), 50, 30, [50]).map(sumOf)).toEqual([0]);
});

test("every target ends below where the giver began", () => {
  const amounts = fc.array(fc.integer({ min: 1, max: 300 }), { minLength: 1 });
  const property = fc.property(amounts, amounts, fc.integer({ min: 10, max: 500 }), (loads, rooms, excess) => {
    deal(unitsOf(loads), excess, excess, rooms).forEach((units, index) =>
      expect(sumOf(units) - rooms[index]).toBeLessThan(excess),
    );
  });
  fc.assert(property, { seed: 1 });
});
