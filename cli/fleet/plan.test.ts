import fc from "fast-check";
import { expect, test } from "vitest";
import { planRebalance } from "./plan.ts";

const fleets = fc
  .array(
    fc.record({
      group: fc.constantFrom("v1", "v2"),
      weight: fc.constantFrom(0.1, 0.5, 1, 1, 1, 3),
      objects: fc.oneof(fc.nat(5), fc.nat(100_000)),
    }),
    { maxLength: 12 },
  )
  .map((hosts) => hosts.map((host, index) => ({ ...host, hostId: String(index) })));

test("a plan leaves each host within one of its share, moves nothing twice, and leaves nothing to plan", () => {
  const holds = (before) => {
    const plan = planRebalance(before);
    const after = structuredClone(before);
    for (const { from, to, objects } of plan) {
      expect([after[from].group, objects > 0]).toEqual([after[to].group, true]);
      expect(plan.map((step) => step.from)).not.toContain(to);
      after[from].objects -= objects;
      after[to].objects += objects;
    }
    for (const { group, weight, objects } of after) {
      const total = (figure) => before.reduce((sum, host) => sum + (host.group === group ? host[figure] : 0), 0);
      expect(Math.abs(objects - (total("objects") * weight) / total("weight"))).toBeLessThanOrEqual(1);
    }
    expect(planRebalance(after)).toEqual([]);
  };
  fc.assert(fc.property(fleets, holds), { seed: 1, numRuns: 500 });
});
