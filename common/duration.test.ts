import { expect, test } from "vitest";
import { parseDuration } from "./duration.ts";

test.each([
  ["90s", 90_000],
  ["1m30s", 90_000],
  ["1.5h", 5_400_000],
  ["250ms", 250],
  [" 30s\n", 30_000],
  ["0", 0],
  ["0s", 0],
])("%j is %d ms", (text, durationMs) => expect(parseDuration(text)).toBe(durationMs));

test.each(["30", "", "-5s", "1O0s", "1,5s", "1d", "30 s", "5M", "501h"])("%j is refused by name", (text) =>
  expect(() => parseDuration(text)).toThrow(JSON.stringify(text)),
);
