import fc from "fast-check";
import { expect, test } from "vitest";
import { FakeClock } from "../testing/fake-clock.ts";
import { ActionAlarm, Agenda } from "./agenda.ts";

test("each alarm rings once, at the time that it was last set to, unless it was cleared", () => {
  const change = fc.tuple(fc.nat(30), fc.option(fc.nat(100), { freq: 4 }));
  const property = fc.property(fc.array(change, { maxLength: 200, size: "max" }), (changes) => {
    const clock = new FakeClock();
    const agenda = new Agenda(clock);
    const rung = [];
    const alarms = Array.from({ length: 31 }, (_, index) => new ActionAlarm(() => rung.push([index, clock.now()])));
    for (const [index, at] of changes) {
      if (at === null) agenda.clear(alarms[index]);
      else agenda.set(alarms[index], at);
    }
    while (clock.nextAt < Infinity) if (!clock.runDue()) clock.skip();
    const byIndex = (a, b) => a[0] - b[0];
    expect(rung.toSorted(byIndex)).toEqual([...new Map(changes)].filter(([, at]) => at !== null).toSorted(byIndex));
  });
  fc.assert(property, { seed: 1 });
});

test("many alarms that are due together leave room for other work", () => {
  const clock = new FakeClock();
  const agenda = new Agenda(clock);
  let rung = 0;
  for (let count = 0; count < 5_000; count++) agenda.set(new ActionAlarm(() => rung++), 0);
  clock.runDue();
  expect(rung).toBeLessThan(1_000);
  while (clock.runDue());
  expect(rung).toBe(5_000);
});
