import { expect, test } from "vitest";
import { Pace } from "./pace.ts";

const KiB = 2 ** 10;

/** The pause that a drain settles on, when a wave takes `baseMs` and 1 ms for each 10 KiB that is frozen. */
function settledPauseMs({ kind = "ticking", baseMs = 2, remaining = { size: 0, allowedMs: 10_000 } }) {
  const pace = new Pace(kind);
  const pauseMs = () => baseMs + pace.window / (10 * KiB);
  for (let wave = 0; wave < 200; wave++) pace.learn({ size: pace.window / 3, pauseMs: pauseMs() }, remaining);
  return pauseMs();
}

test("units that tick get a short pause, and the others a quick drain", () => {
  expect(settledPauseMs({})).toBeCloseTo(14, 0);
  expect(settledPauseMs({ kind: "quiet" })).toBeCloseTo(120, 0);
});

test("a slow network does not shrink the waves to nothing", () => {
  expect(settledPauseMs({ baseMs: 40 })).toBeGreaterThan(60);
});

test("the deadline outranks the pause", () => {
  const pauseMs = settledPauseMs({ remaining: { size: 95_000 * KiB, allowedMs: 10_000 } });
  expect(pauseMs).toBeGreaterThan(30);
});
