import { expect, test } from "vitest";
import { CaptureBudget } from "./capture-budget.ts";

test.each([
  ["confirmed", 1 / 2],
  ["real-time", 1 / 4],
])("many %s queues whose captures are each short take a bounded share of the host", (durability, share) => {
  const budget = new CaptureBudget();
  let [now, spentMs] = [0, 0];
  while (now < 10_000) {
    const queue = { durability, captureBytes: 30_000 };
    now = Math.max(now, budget.restsUntil(queue));
    budget.charge(queue, now, 0.3);
    now += 0.3;
    spentMs += 0.3;
  }
  expect(spentMs / now).toBeCloseTo(share, 2);
});
