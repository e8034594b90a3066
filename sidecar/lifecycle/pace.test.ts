import { expect, test } from "vitest";
import { Pace } from "./pace.ts";

const KiB = 2 ** 10;

/** The pause that a drain settles on, when a wave takes `baseMs` and 1 ms for each 20 KiB that is frozen. */
function settledPauseMs({ kind = "ticking", baseMs = 2, remaining = { size: 0, allowedMs: 10_000 } }) {
  const pace = new Pace(kind);
  const pauseMs = () => baseMs + pace.window / (20 * KiB);
  for (let wave = 0; wave < 200; wave++) pace.learn({ size: pace.window / 3, pauseMs: pauseMs() }, remaining);
  return pauseMs();
}

test("units that tick get a short pause, and the others a quick drain", () => {
  expect(settledPauseMs({})).toBeCloseTo(6, 0);
  expect(settledPauseMs({ kind: "quiet" })).toBeCloseTo(20, 0);
});

test("a slow network does not shrink the waves to nothing", () => {
  expect(settledPauseMs({ baseMs: 40 })).toBeGreaterThan(60);
});

test("the deadline outranks the pause", () => {
  const pauseMs = settledPauseMs({ remaining: { size: 190_000 * KiB, allowedMs: 10_000 } });
  expect(pauseMs).toBeGreaterThan(30);
});

test("a break follows a wave of units that tick, as far as the time left allows", () => {
  const restMs = (kind, allowedMs) => {
    const pace = new Pace(kind);
    pace.learn({ size: 32 * KiB, pauseMs: 6 }, { size: 3_200 * KiB, allowedMs });
    return pace.restMs;
  };
  expect([5_000, 600, 100].map((allowedMs) => restMs("ticking", allowedMs))).toEqual([6, 3, 0]);
  expect(restMs("quiet", 5_000)).toBe(0);
});

test.each([5_000, 20])(
  "a long pause, as in a slow turn, does not stall the last units with %d ms left",
  (allowedMs) => {
    const pace = new Pace("ticking");
    pace.learn({ size: 32 * KiB, pauseMs: 8_000 }, { size: 0.01 * KiB, allowedMs });
    expect(pace.restMs).toBeLessThanOrEqual(Math.min(allowedMs, 100));
  },
);
