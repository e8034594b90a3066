import { expect, test } from "vitest";
import { defineActor, preserveStateWith } from "../../sdk/index.ts";
import { compareApps } from "./compare.ts";
import { describeApp } from "./describe.ts";
import { parseDescription } from "./description.ts";
import { reportOn } from "./run.ts";

class Sword {
  edge = 1;
}
const app = (options = {}) =>
  describeApp({ actors: [defineActor({ type: "player", state: () => ({ gold: 0 }), ...options })] });
const holding = (text: string | undefined) => (text === undefined ? undefined : expect.stringContaining(text));
const armed = { classes: [Sword], state: () => ({ gold: 0, hand: new Sword() }) };
const none = undefined;

test.each<[string, object, object, string?, string?, string?]>([
  ["nothing", {}, {}],
  ["a new field", {}, { state: () => ({ gold: 0, gems: 0 }) }, none, none, "gains state.gems"],
  ["a new timer", {}, { timers: { heal() {} } }, none, none, "set it in onVersionChange"],
  ["a removed timer", { timers: { heal() {} } }, {}, none, none, "loses the timer heal"],
  ["a removed handler", { handlers: { buy() {} } }, {}, none, none, "loses the handler buy"],
  ["a rename", {}, { state: () => ({ coins: 0 }) }, "loses state.gold and gains state.coins", "loses state.coins"],
  ["a one-way migration", {}, { stateVersion: 2, migrate: { from: { 1: Object } } }, none, "migrate.to[1]", "1 to 2"],
  ["a class that is only listed", {}, { classes: [Sword] }, none, none, "gains the class Sword"],
  ["a new class in the state", {}, armed, none, "instances of Sword", "gains state.hand"],
  ["a removed class", { classes: [Sword] }, {}, "instances of Sword"],
  ["a new adapter", {}, { policy: preserveStateWith({ capture: Object, restore: Object }) }, "adapter", "adapter"],
])("%s", (_name, old, next, forward, back, note) => {
  const [verdict] = compareApps(app(old), app(next));
  expect({ ...verdict, notes: verdict!.notes[0] }).toEqual({
    type: "player",
    forward: holding(forward),
    back: holding(back),
    notes: holding(note),
  });
});

test("a removed type fails unless it is ignored, and a one-way release unless that is allowed", () => {
  const removed = compareApps(app(), app({ type: "hero" }));
  expect(reportOn(removed, { forwardOnly: true }).lines.at(-1)).toMatch(/^Rolling forward is not safe for player\./);
  expect([{}, { ignore: ["player"] }].map((flags) => reportOn(removed, flags).failed)).toEqual([true, false]);
  const oneWay = compareApps(app(), app(armed));
  expect([{}, { forwardOnly: true }].map((flags) => reportOn(oneWay, flags).failed)).toEqual([true, false]);
});

test("a saved description comes back whole, and a damaged one is refused with the place", () => {
  const text = JSON.stringify(app(armed));
  expect(parseDescription("a.json", text)).toEqual(app(armed));
  expect(() => parseDescription("a.json", text.slice(0, 40))).toThrow(/^a\.json is not a description/);
  expect(() => parseDescription("a.json", text.replace("[1]", '["1"]'))).toThrow("types.0.reads.0");
  expect(() => parseDescription("a.json", '{"format":2}')).toThrow("needs a later release");
});
