import { describe, expect, test } from "vitest";
import { Mode, Outcome } from "../../proto/gen/handover/admin/v1/admin_pb.ts";
import { gate } from "../../sdk/fixtures/probes.ts";
import { defineSpot } from "../../sdk/index.ts";
import { seededRandom } from "../../sdk/testing/seeded-random.ts";
import { ids } from "../fixtures/counter.ts";
import { Rollout } from "../fixtures/rollout.ts";

const fail = () => {
  throw new Error("no such item");
};
const never = () => new Promise(() => {});
const oneWay = { stateVersion: 2, migrate: { from: { 1: (saved) => saved } } };
const judge = (fleet, release, accepts) => fleet.driver.wait(fleet.caller.sidecar.admin.judge({ release, accepts }));

test("a good release is tried on a twentieth of the objects for 10 s, and relocate waits for that", async () => {
  await using fleet = await Rollout.begin(100);
  const next = await fleet.release("v2");
  const relocation = fleet.pods[0].host.relocate({ targetVersion: "v2" });
  await fleet.play(9_000);
  expect(await fleet.statusOf("v2")).toMatchObject({ phase: "OnTrial", objects: 5 });
  expect(next.sidecar.admin.whyClosed()).toMatch(/^OnTrial/);
  await fleet.play(2_500);
  expect(await fleet.statusOf("v2")).toMatchObject({ phase: "Accepted", reason: "Passed" });
  expect(next.sidecar.admin.whyClosed()).toBeUndefined();
  expect(await relocation).toMatchObject({ outcome: "Relocated" });
  expect((await fleet.release("v2")).sidecar.admin.whyClosed()).toBeUndefined();
  expect(await fleet.problems()).toEqual({});
  expect(fleet.failedAtMs).toBe(-Infinity);
});

describe("a bad release reaches few objects, gives them back and is named", () => {
  const brokenMigration = { stateVersion: 2, migrate: { from: { 1: fail }, to: { 1: (state) => state } } };
  test.each([
    ["handlers that throw", {}, fail, "Rejected", /HandlerErrors: player\.earn failed in .*no such item/],
    ["turns that never end", {}, never, "Rejected", /HandlerErrors: player\.earn/],
    ["a migration that throws", brokenMigration, undefined, "Rejected", /RestoreFailed: .*no such item/],
    ["a renamed field", { state: () => ({ coins: 0 }) }, undefined, "Refused", /gold.*coins|coins.*gold/],
    ["a state version with no migration", { stateVersion: 2 }, undefined, "Refused", /migrate\.from\[1\]/],
  ])("%s", async (_, options, flaw, phase, cause) => {
    await using fleet = await Rollout.begin(100);
    const next = await fleet.release("v2", options, flaw);
    const startedAtMs = fleet.now();
    const relocation = fleet.pods[0].host.relocate({ targetVersion: "v2" });
    await fleet.play(15_000);
    expect(await fleet.statusOf("v2")).toMatchObject({ phase, objects: 0, servingHosts: 0 });
    expect(await fleet.problems()).toEqual({ [`Release${phase}`]: expect.stringMatching(cause) });
    expect(fleet.touched.get("v2").size).toBeLessThanOrEqual(phase === "Refused" ? 0 : 5);
    expect(fleet.failedAtMs).toBeLessThan(startedAtMs + 12_000);
    expect(next.sidecar.admin.whyClosed()).toBeDefined();
    const reason = phase === "Refused" ? "StateIncompatible" : "ReleaseRejected";
    expect(await relocation).toMatchObject({ outcome: "Blocked", reason, moved: 0 });
  });

  test("a crash on the first call, which holds for the release's next host too", async () => {
    await using fleet = await Rollout.begin(100);
    const next = await fleet.release("v2", {}, () => next.app.kill());
    await fleet.play(4_000);
    await fleet.release("v2");
    await fleet.play(12_000);
    expect(await fleet.statusOf("v2")).toMatchObject({ phase: "Rejected", reason: "Crashed", objects: 0 });
    expect(fleet.touched.get("v2").size).toBeLessThanOrEqual(5);
  });

  test("when the only accepted host is replaced before it has lent anything", async () => {
    await using fleet = await Rollout.begin(100, {}, 1);
    await fleet.release("v2", {}, fail);
    await fleet.release("v1");
    await fleet.pods[0].host.relocate();
    await fleet.play(15_000);
    expect(await fleet.statusOf("v2")).toMatchObject({ phase: "Rejected", objects: 0 });
    expect(fleet.touched.get("v2").size).toBe(5);
  });

  test("beside another release whose trial begins at the same moment", async () => {
    await using fleet = await Rollout.begin(100);
    await Promise.all([fleet.release("v2"), fleet.release("v3", {}, fail)]);
    await fleet.play(9_000);
    expect(await fleet.statusOf("v3")).toMatchObject({ phase: "Rejected", objects: 0 });
    expect(fleet.touched.get("v3").size).toBeLessThanOrEqual(5);
  });

  test("when all objects have just moved to a host that was empty", async () => {
    await using fleet = await Rollout.begin(100, {}, 1);
    await fleet.release("v1");
    await fleet.pods[0].host.relocate();
    await fleet.release("v2", {}, fail);
    await fleet.play(15_000);
    expect(await fleet.statusOf("v2")).toMatchObject({ phase: "Rejected", objects: 0 });
  });

  test("when all objects are still on a host that is being emptied", async () => {
    let door;
    await using fleet = await Rollout.begin(100, {}, 1, () => door?.opened);
    await fleet.release("v1");
    door = gate();
    await fleet.play(500);
    const leaving = fleet.pods[0].host.relocate();
    await fleet.driver.advance(100);
    await fleet.release("v2", {}, fail);
    door.open();
    await leaving;
    await fleet.play(15_000);
    expect(await fleet.statusOf("v2")).toMatchObject({ phase: "Rejected", objects: 0 });
  });

  test("in a type that reaches a host only after that has lent its share of another", async () => {
    await using fleet = await Rollout.begin(0, {}, 0);
    let door;
    const app = (version, open) => ({
      ...fleet.app(version),
      spots: [defineSpot({ type: "room", state: () => ({}), handlers: { open } })],
    });
    const old = await fleet.start(
      app("v1", () => door?.opened),
      "v1",
    );
    const room = await fleet.caller.host.spot("room", "one").create();
    await fleet.start(
      app("v1", () => {}),
      "v1",
    );
    for (const id of ids(40)) await fleet.caller.host.actor("player", id).create();
    door = gate();
    void room.request("open");
    await fleet.play(1_000);
    const leaving = old.host.relocate();
    await fleet.start(app("v2", fail), "v2");
    await fleet.play(3_000);
    door.open();
    await leaving;
    await fleet.play(4_000);
    await expect(room.request("open")).rejects.toThrow(/no such item/);
  });

  test("a creation that throws, where only new objects show it", async () => {
    await using fleet = await Rollout.begin(20);
    await fleet.release("v2", { onCreate: fail });
    const create = (_, index) => fleet.caller.host.actor("player", `new${index}`).create();
    const outcomes = await Promise.allSettled(Array.from({ length: 200 }, create));
    expect(outcomes.filter(({ status }) => status === "rejected").length).toBeLessThanOrEqual(20);
    await fleet.play(11_000);
    expect(await fleet.statusOf("v2")).toMatchObject({
      phase: "Rejected",
      detail: expect.stringContaining("onCreate"),
    });
  });
});

test("a terminating host stops waiting for a release that is rejected, and hands over to the old one", async () => {
  await using fleet = await Rollout.begin(100);
  const { admin } = fleet.pods[0].sidecar;
  await admin.advise({ wantedVersion: "v2", replacementComing: true, wantedHosts: 2 });
  const termination = admin.relocate({ mode: Mode.TERMINATION, timeoutMs: 120_000 });
  await fleet.release("v2", {}, fail);
  await fleet.play(6_000);
  const { outcome, parked, targets } = await fleet.driver.wait(termination);
  expect([outcome, parked, Object.keys(targets)]).toEqual([Outcome.RELOCATED, 0, [fleet.pods[1].host.hostId]]);
});

describe("no rollout is stuck", () => {
  test("of an app that always throws now and then", async () => {
    const random = seededRandom(7);
    const flaw = () => random() < 0.2 && fail();
    await using fleet = await Rollout.begin(100, {}, 2, flaw);
    await fleet.release("v2", {}, flaw);
    await fleet.play(12_000);
    expect(await fleet.statusOf("v2")).toMatchObject({ phase: "Accepted", reason: "Passed" });
  });

  test("of half a fix for a release that always throws", async () => {
    const random = seededRandom(7);
    await using fleet = await Rollout.begin(100, {}, 2, fail);
    await fleet.release("v2", {}, () => random() < 0.5 && fail());
    await fleet.play(12_000);
    expect(await fleet.statusOf("v2")).toMatchObject({ phase: "Accepted", reason: "Passed" });
  });

  test("into a fleet with no objects", async () => {
    await using fleet = await Rollout.begin(0);
    expect((await fleet.release("v2")).sidecar.admin.whyClosed()).toBeUndefined();
  });

  test("that is undone during the trial and then made again", async () => {
    await using fleet = await Rollout.begin(100);
    const first = await fleet.release("v2");
    await fleet.play(3_000);
    await fleet.driver.wait(first.sidecar.terminate());
    await fleet.release("v2");
    await fleet.play(12_000);
    expect(await fleet.statusOf("v2")).toMatchObject({ phase: "Accepted", reason: "Passed" });
  });

  test("a rejected release serves once no accepted one has for a while, and yields when one is back", async () => {
    await using fleet = await Rollout.begin(40, {}, 1);
    const next = await fleet.release("v2");
    await judge(fleet, "v2", false);
    await fleet.play(1_000);
    await fleet.driver.wait(fleet.pods[0].sidecar.terminate());
    await fleet.play(15_000);
    expect(next.count()).toBe(0);
    expect(await fleet.problems()).toHaveProperty("NoServingHost");
    await fleet.play(7_000);
    expect(next.count()).toBe(40);
    const old = await fleet.release("v1");
    await fleet.play(2_000);
    expect([old.count(), next.count()]).toEqual([40, 0]);
    expect(fleet.failedAtMs).toBe(-Infinity);
  });
});

test("a one-way release has no trial, and its undo is refused, also with no host running, until it is promoted", async () => {
  await using fleet = await Rollout.begin(20, {}, 1);
  const next = await fleet.release("v2", oneWay);
  expect(await fleet.statusOf("v2")).toMatchObject({ phase: "Accepted", reason: "OneWay" });
  await fleet.driver.wait(fleet.pods[0].sidecar.terminate());
  const undo = await fleet.release("v1");
  expect(await fleet.statusOf("v1")).toMatchObject({ phase: "Refused", reason: "StateIncompatible" });

  const termination = await fleet.driver.wait(next.sidecar.admin.relocate({ mode: Mode.TERMINATION }));
  expect(termination).toMatchObject({ parked: 20, unwakeable: { reason: "Unreadable", count: 20 } });
  await fleet.driver.wait(next.sidecar.admin.shutdown());
  await expect(fleet.caller.host.actor("player", "c1").request("earn")).rejects.toMatchObject({
    code: "StateIncompatible",
  });
  await fleet.driver.advance(2_000);
  expect(Object.keys(await fleet.problems())).toEqual(["NoServingHost", "ReleaseRefused", "Unreadable"]);

  await judge(fleet, "", true);
  await fleet.driver.advance(1_000);
  expect(undo.sidecar.admin.whyClosed()).toBeUndefined();
  expect(await fleet.caller.host.actor("player", "new").request("earn")).toBe(1);
});

test("a canary keeps its share until it is promoted, and a rejection by hand takes back all that it has", async () => {
  await using fleet = await Rollout.begin(100, { holds: true, trialShare: 0.2 });
  const next = await fleet.release("v2");
  await fleet.play(35_000);
  expect(await fleet.statusOf("v2")).toMatchObject({ phase: "Held", objects: 20 });
  await expect(judge(fleet, "v9", true)).rejects.toThrow(
    'there is no release "v9". The releases with hosts are: v1, v2',
  );
  expect(await judge(fleet, "", true)).toMatchObject({ releases: ["v2"] });
  expect(await fleet.pods[0].host.relocate({ targetVersion: "v2" })).toMatchObject({ outcome: "Relocated" });
  await judge(fleet, "v2", false);
  await fleet.play(2_000);
  expect([next.count(), fleet.pods[1].count()]).toEqual([0, 100]);
  expect(fleet.failedAtMs).toBe(-Infinity);
});

test("a canary is judged after the usual time, even if only one of its objects has failed", async () => {
  await using fleet = await Rollout.begin(20, { holds: true });
  await fleet.release("v2", {}, never);
  await fleet.play(12_000);
  expect(await fleet.statusOf("v2")).toMatchObject({ phase: "Rejected", reason: "HandlerErrors" });
});

test("a verdict outlives a wipe of the store", async () => {
  await using fleet = await Rollout.begin(40);
  await fleet.release("v2", {}, fail);
  await fleet.play(6_000);
  fleet.network.store.restart();
  await fleet.play(3_000);
  const later = await fleet.release("v2");
  expect(later.sidecar.admin.whyClosed()).toMatch(/^HandlerErrors/);
});

test("an unready host gets objects only while no ready one can, and counts as ready once the operator is silent", async () => {
  await using fleet = await Rollout.begin(0);
  const [ready, unready] = fleet.pods;
  const earn = (id) => fleet.caller.host.actor("player", id).request("earn");
  await unready.sidecar.admin.advise({ appUnready: true });
  await fleet.driver.advance(100);
  await Promise.all(Array.from({ length: 40 }, (_, index) => earn(`p${index}`)));
  expect([ready.count(), unready.count()]).toEqual([40, 0]);
  const blocked = { reason: "TargetUnavailable", detail: expect.stringContaining("not ready") };
  expect(await ready.host.relocate({ timeoutMs: 1_000 })).toMatchObject(blocked);

  await fleet.driver.wait(ready.sidecar.terminate());
  expect(await earn("p0")).toBe(2);
  expect(unready.sidecar.admin.whyClosed()).toMatch(/^NotReady/);
  await fleet.driver.advance(30_000);
  expect(unready.sidecar.admin.whyClosed()).toBeUndefined();
});

test("the trial waits for a self-timed room's safe point", async () => {
  await using fleet = await Rollout.begin(0, {}, 0);
  const rooms = (flaw) => ({
    spots: [
      defineSpot({
        type: "room",
        selfTimed: true,
        state: () => ({}),
        onCreate(self) {
          self.timers.set("round", { everyMs: 60_000 });
          self.timers.set("tick", { everyMs: 500 });
        },
        timers: { round: (self) => self.relocationReady().defer(), tick: flaw },
      }),
    ],
  });
  const { host } = await fleet.start(
    rooms(() => {}),
    "v1",
  );
  for (const id of ids(20)) await host.spot("room", id).create();
  await fleet.play(1_000);
  await fleet.start(rooms(fail), "v2");
  await fleet.play(70_000);
  expect(await fleet.statusOf("v2")).toMatchObject({ phase: "Rejected", objects: 0 });
});

test("a fix may not give another kind to a field that a rejected release has left in some objects", async () => {
  await using fleet = await Rollout.begin(40);
  await fleet.release("v2", { state: () => ({ gold: 0, bag: 0 }) }, fail);
  await fleet.play(5_000);
  await fleet.release("v3", { state: () => ({ gold: 0, bag: [] }) });
  expect(await fleet.statusOf("v3")).toMatchObject({ phase: "Refused", detail: expect.stringContaining("state.bag") });
});

test("another service's verdict on the same version does not count", async () => {
  await using fleet = await Rollout.begin(40);
  await fleet.release("v2", { type: "lobby" });
  expect((await fleet.release("v2")).sidecar.admin.whyClosed()).toMatch(/^OnTrial/);
});

test("a one-way release that is held gets no objects", async () => {
  await using fleet = await Rollout.begin(40, { holds: true });
  await fleet.release("v2", oneWay);
  await fleet.play(15_000);
  expect(await fleet.statusOf("v2")).toMatchObject({ phase: "Held", objects: 0 });
});

test("a field that is added after a migration was written is filled too", async () => {
  await using fleet = await Rollout.begin(1, {}, 1);
  await fleet.release("v2", {
    ...oneWay,
    state: () => ({ gold: 0, gems: 7 }),
    handlers: { gems: (self) => self.state.gems },
  });
  await fleet.driver.wait(fleet.pods[0].sidecar.terminate());
  expect(await fleet.caller.host.actor("player", "c0").request("gems")).toBe(7);
});
