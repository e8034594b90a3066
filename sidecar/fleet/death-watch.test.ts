import { expect, test } from "vitest";
import { defaultTimings } from "../settings.ts";
import { DeathWatch } from "./death-watch.ts";

const patient = { allowedSilenceOf: () => 0 };

/** When the peer is first found dead, if its beat is `beatAt(time)`. */
function deathAt(times, { beatAt = () => 1, eraAt = () => "one", answers } = {}) {
  let [now, askedAt] = [0, undefined];
  const hearing = {
    allowedSilenceOf: () => defaultTimings.silenceMs,
    ask: () => (askedAt = answers ? undefined : (askedAt ?? now)),
    silenceOf: () => now - (askedAt ?? now),
  };
  const watch = new DeathWatch("self", defaultTimings, answers === undefined ? patient : hearing);
  return times.find((nowMs) => watch.observe(eraAt(nowMs), ["peer"], [beatAt(nowMs)], (now = nowMs)).length > 0);
}
const renewals = (fromMs, toMs, paceMs = 3_000) =>
  Array.from({ length: (toMs - fromMs) / paceMs + 1 }, (_, index) => fromMs + index * paceMs);

test("a lease has to stand still for a whole period", () => {
  expect(deathAt(renewals(0, 60_000))).toBe(21_000);
  expect(deathAt(renewals(0, 60_000), { beatAt: (nowMs) => Math.floor(nowMs / 18_000) })).toBeUndefined();
});

test("a host that is silent on the mesh too is dead in seconds, and one that answers gets the whole period", () => {
  expect(deathAt(renewals(0, 60_000, 500), { answers: false })).toBe(2_500);
  expect(deathAt(renewals(0, 60_000, 500), { answers: true })).toBe(20_000);
});

test("while the store is slow, a silent host gets the whole period", () => {
  expect(deathAt(renewals(0, 60_000, 1_250), { answers: false })).toBe(20_000);
});

test("time without the store, or in another era, does not count", () => {
  expect(deathAt([...renewals(0, 18_000), ...renewals(78_000, 120_000)])).toBe(99_000);
  expect(deathAt(renewals(0, 60_000), { eraAt: (nowMs) => (nowMs < 15_000 ? "one" : "two") })).toBe(36_000);
});

test("a host watches three live successors, the silent ones before them, and those it cannot reach", () => {
  const fleet = Array.from({ length: 500 }, (_, index) => `h${index}`);
  const watch = new DeathWatch("h498", defaultTimings, patient);
  for (const nowMs of renewals(0, 1_000, 500)) {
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
