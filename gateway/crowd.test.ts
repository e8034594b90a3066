import fc from "fast-check";
import { expect, test } from "vitest";
import { Crowd } from "./crowd.ts";

test("the first to go is the earliest member of a largest group", () => {
  const step = fc.tuple(fc.nat(9), fc.constantFrom("a", "b", "c", undefined));
  const property = fc.property(fc.array(step, { size: "medium" }), (steps) => {
    const [crowd, model] = [new Crowd(), new Map()];
    for (const [member, site] of steps) {
      model.delete(member);
      if (site) model.set(member, site);
      if (site) crowd.add(member, site);
      else crowd.delete(member);
      const groups = [...Map.groupBy(model.keys(), (one) => model.get(one)).values()];
      const most = Math.max(0, ...groups.map(({ length }) => length));
      const firsts = groups.filter(({ length }) => length === most).map(([first]) => first);
      expect([crowd.size, crowd.largestGroupSize]).toEqual([model.size, most]);
      expect(most === 0 ? [undefined] : firsts).toContain(crowd.firstToGo);
    }
  });
  fc.assert(property);
});
