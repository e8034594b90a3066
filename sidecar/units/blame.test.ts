import { expect, test } from "vitest";
import { Evidence, suspectMs } from "./blame.ts";

test.each([
  ["was running when it had just been recovered", { beganAtMs: 500, diedAtMs: 501 }, { isCertain: false }],
  ["ran a send that its sender was slow to repeat", { beganAtMs: 5_300, diedAtMs: 5_301 }, { isCertain: false }],
  ["was running, long after its recovery", { beganAtMs: 20_000, diedAtMs: 20_001 }, undefined],
  ["had been running for seconds", { beganAtMs: 20_000, diedAtMs: 24_000 }, { isCertain: true }],
  ["ended the process", { beganAtMs: 20_000, diedAtMs: 20_000, exits: true }, { isCertain: false }],
  ["was only waiting", { beganAtMs: 500, diedAtMs: 24_000, yields: true }, undefined],
])("a unit whose code %s", (_, { beganAtMs, diedAtMs, exits = false, yields }, expected) => {
  let nowMs = beganAtMs;
  const unit = { root: { key: "room/a" }, stableAtMs: suspectMs };
  const evidence = new Evidence({ now: () => nowMs }, { inSlot: () => ({ unit }) });
  evidence.onTrace({ slot: 1, running: true, exits, send: "s#1" });
  if (yields) evidence.onTrace({ running: false });
  nowMs = diedAtMs;
  expect(evidence.blame()).toEqual(expected && { key: "room/a", send: "s#1", ...expected });
});
