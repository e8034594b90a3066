import { expect, test } from "vitest";
import { defaultTimings } from "../settings.ts";
import { DeathWatch } from "./death-watch.ts";

/** When the peer is first found dead, if its beat is `beatAt(time)`. */
function deathAt(times, { beatAt = () => 1, eraAt = () => "one" } = {}) {
  const watch = new DeathWatch("self", defaultTimings);
  return times.find((nowMs) => watch.observe(eraAt(nowMs), ["peer"], [beatAt(nowMs)], nowMs).length > 0);
}
const renewals = (fromMs, toMs) =>
  Array.from({ length: (toMs - fromMs) / 3_000 + 1 }, (_, index) => fromMs + index * 3_000);

test("a lease has to stand still for a whole period", () => {
  expect(deathAt(renewals(0, 60_000))).toBe(21_000);
  expect(deathAt(renewals(0, 60_000), { beatAt: (nowMs) => Math.floor(nowMs / 18_000) })).toBeUndefined();
});

test("time without the store, or in another era, does not count", () => {
  expect(deathAt([...renewals(0, 18_000), ...renewals(78_000, 120_000)])).toBe(99_000);
  expect(deathAt(renewals(0, 60_000), { eraAt: (nowMs) => (nowMs < 15_000 ? "one" : "two") })).toBe(36_000);
});

test("a host watches three live successors, the silent ones before them, and those it cannot reach", () => {
  const fleet = Array.from({ length: 500 }, (_, index) => `h${index}`);
  const watch = new DeathWatch("h498", defaultTimings);
  for (const nowMs of renewals(0, 6_000)) {
    const chosen = watch.choose(fleet, []);
    watch.observe(
      "one",
      chosen,
      chosen.map((name) => (name === "h0" ? 0 : nowMs)),
      nowMs,
    );
  }
  expect(watch.choose(fleet, ["h77"])).toEqual(["h77", "h499", "h0", "h1", "h2"]);
});
