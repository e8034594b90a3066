import fc from "fast-check";
import { expect, test } from "vitest";
import { createHostReport } from "../../proto/gen/handover/fleet/v1/fleet_format.ts";
import { seededRandom } from "../../sdk/testing/seeded-random.ts";
import { faultIn } from "./judge.ts";
import { quotaOf, sampleOf } from "./loans.ts";

const tally = (turns, errors, handler = "buy") => ({ type: "player", handler, turns, errors });
const report = (...tallies) => createHostReport({ tallies });
const reasonOf = (tried, accepted, more = {}) =>
  faultIn({ tried: [tried], accepted: [accepted], crashes: 0, isHung: false, isDue: true, ...more })?.reason;

test("a release that fails as often as the accepted one is hardly ever rejected", () => {
  const random = seededRandom(1);
  const draw = (turns, rate) =>
    report(tally(turns, Array.from({ length: turns }, random).filter((x) => x < rate).length));
  for (const rate of [0.002, 0.02, 0.2, 0.9]) {
    for (const turns of [1, 10, 200]) {
      const trials = Array.from({ length: 300 }, () => reasonOf(draw(turns, rate), draw(20 * turns, rate)));
      expect(trials.filter(Boolean).length).toBeLessThanOrEqual(2);
    }
  }
});

test("one broken handler is found among a million good ticks", () => {
  const ticks = tally(1e6, 0, "tick");
  expect(reasonOf(report(ticks, tally(3, 3)), report(ticks, tally(60, 0)), { isDue: false })).toBe("HandlerErrors");
  expect(reasonOf(report(ticks, tally(3, 3, "new")), report(ticks))).toBe("HandlerErrors");
  expect(reasonOf(report(tally(1e6, 3e4)), report(tally(2e7, 0)))).toBe("HandlerErrors");
});

test("so are ten broken handlers that have had one turn each", () => {
  const each = (turns, errors) =>
    report(...Array.from({ length: 10 }, (_, index) => tally(turns, errors, `h${index}`)));
  expect(reasonOf(each(1, 1), each(20, 0))).toBe("HandlerErrors");
});

test("an outage that begins during the trial is not held against the release", () => {
  const accepted = createHostReport({ tallies: [tally(400, 200)], earlierTallies: [tally(10_000, 0)] });
  expect(reasonOf(report(tally(20, 10)), accepted)).toBeUndefined();
});

test("a crash is forgiven for each of the accepted release's", () => {
  const crashing = createHostReport({ crashes: 1 });
  expect(reasonOf(report(), report(), { crashes: 1 })).toBe("Crashed");
  expect(reasonOf(report(), crashing, { crashes: 1 })).toBeUndefined();
  expect(reasonOf(report(), crashing, { crashes: 1, isHung: true })).toBe("Hung");
});

test("hosts together lend the share, and at least one unit", () => {
  const property = fc.property(fc.array(fc.nat(60), { minLength: 1 }), (counts) => {
    const lenders = counts.map((player) => ({ player }));
    const quotas = counts.map((_, index) => quotaOf("player", lenders, index, 0.05, 0));
    const total = counts.reduce((sum, count) => sum + count);
    expect(quotas.reduce((sum, quota) => sum + quota)).toBe(Math.max(Math.min(total, 1), Math.floor(total * 0.05)));
    expect(quotas.every((quota, index) => quota <= counts[index])).toBe(true);
  });
  fc.assert(property, { seed: 1 });
});

test("the lent units range from busy to idle, and leave out those that fail", () => {
  const units = Array.from({ length: 101 }, (_, effort) => ({ effort, errors: effort === 100 ? 100 : 0 }));
  expect(sampleOf(units, 4).map(({ effort }) => effort)).toEqual([99, 74, 49, 24]);
});
