import { expect, test } from "vitest";
import { connect, defineActor, defineEntrySpot, defineSpot, serve } from "./index.ts";
import { startTestFleet } from "./testing/index.ts";

const base = { type: "thing", state: () => ({}) };
const invalid = (cause) =>
  expect.objectContaining({ code: "InvalidDefinition", message: expect.stringMatching(cause) });

test.each([
  [defineSpot, { mode: "PerActor", selfTimed: true }, /`selfTimed` is not an option of a Spot of mode PerActor/],
  [defineSpot, { mode: "Instance", onJoin() {} }, /`onJoin` is not an option/],
  [defineSpot, { mode: "spotwide" }, /`mode` must be/],
  [defineSpot, { selfTimed: true, policy: "pinned" }, /never moves/],
  [defineSpot, { onRelocationReady() {} }, /needs `selfTimed/],
  [defineSpot, { members: [undefined] }, /`members` must be/],
  [defineSpot, { maxMembers: 0 }, /`maxMembers`/],
  [defineActor, { type: "a/b" }, /its name must be/],
  [defineActor, { state: {} }, /`state` must be a function/],
  [defineActor, { state: async () => ({}) }, /must not be async/],
  [defineActor, { migrate: { from: { 2: async (state) => state } } }, /must not be async/],
  [defineActor, { policy: { capture: (state) => state, restore: async (state) => state } }, /must not be async/],
  [defineActor, { handler: {} }, /`handler` is not an option of an Actor/],
  [defineActor, { handlers: { $create() {} } }, /start with \$/],
  [defineActor, { policy: "keep" }, /`policy` must be/],
  [defineActor, { checkpointMs: "5s" }, /`checkpointMs`/],
  [defineActor, { migrate: { from: { 1: (state) => state } } }, /other than `stateVersion`/],
  [
    defineActor,
    { policy: "recreate", stateVersion: 2, migrate: { from: { 1: (state) => state } } },
    /carries no state/,
  ],
])("a contradictory definition fails at once (%#)", (define, options, cause) => {
  expect(() => define({ ...base, ...options })).toThrow(invalid(cause));
});

test.each([
  [{ actors: [defineActor(base)], spots: [defineSpot(base)] }, /two types have the name "thing"/],
  [{ actors: [defineSpot(base)] }, /only what defineActor returned/],
  [{ spots: [defineSpot({ ...base, type: "room", members: [defineActor(base)] })] }, /must have "thing" in `actors`/],
  [{ spots: [defineSpot({ ...base, members: () => [later] })] }, /must have "later" in `actors`/],
  [{ spots: [defineEntrySpot({}), defineEntrySpot({})] }, /only one Entry Spot/],
])("types that contradict each other fail before the sidecar is dialled (%#)", async (options, cause) => {
  await expect(serve({ ...options, socket: "unused" })).rejects.toEqual(invalid(cause));
});

const later = defineActor({ ...base, type: "later" });

test.each([
  [() => serve({ actors: [later], spot: [], socket: "unused" }), /`spot` is not an option of serve/],
  [() => connect("unused"), /must be an object/],
  [() => startTestFleet({ actors: [later], moveAfterEachTurn: true }), /`moveAfterEachTurn`.*moveAfterEveryTurn/],
])("a misspelt option is refused by name (%#)", async (start, cause) => {
  await expect(start()).rejects.toMatchObject({ code: "InvalidArgument", message: expect.stringMatching(cause) });
});
