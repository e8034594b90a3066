import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { Outcome } from "../../proto/gen/handover/admin/v1/admin_pb.ts";
import { freePort, until } from "../../sidecar/store/fixtures/redis-server.ts";
import { endlessLeaseFlags, figure, pastTheLease, scaled, timingFlags } from "./fixtures/pace.ts";
import { periodicProbe } from "./fixtures/probe.ts";
import { expectClean, goesOn, notesOf, relocate, resumeOnceStuck, Scene, unitsOn } from "./fixtures/scene.ts";

test("the only host is terminated and one starts a minute later: state, messages and timers are there", async () => {
  const scene = await Scene.start({ flags: timingFlags });
  const a = await scene.host("a", { flags: ["--grace-period", "8s"] });
  const load = await scene.load({ timeoutMs: 150_000 });
  await scene.probe("clock").request("tickEvery", 100);
  // More work than the grace period has time for.
  const texts = Array.from({ length: 100 }, (_, i) => `${i}`);
  await Promise.all(texts.map((text) => scene.probe("queue").send("noteSlowly", { text, slowHost: "a" })));

  expect(await Promise.all([a.app.terminate(), a.child.terminate()])).toEqual(["SIGTERM", 0]);
  await sleep(pastTheLease(60_000));
  const b = await scene.host("b");
  const servingAt = performance.now();
  await b.app.line("tick of clock");
  figure("parked timer runs after the next host serves", performance.now() - servingAt, "ms");

  const queue = await scene.report("queue");
  expect(notesOf(queue)).toEqual(texts);
  expect([queue.notes[0].host, queue.notes.at(-1).host, queue.recovered]).toEqual(["a", "b", undefined]);
  await goesOn(load);
  expectClean(await load.stop());
});

describe("kill -9", () => {
  const victims = ["the app", "the sidecar", "both"];
  test.for(victims)(
    "of %s: what was answered is kept, and a periodic object goes back to its checkpoint",
    async (what) => {
      const scene = await Scene.start({ flags: what === "both" ? timingFlags : endlessLeaseFlags });
      // Its successor needs the same port.
      const a = await scene.host("a", { flags: ["--listen", `127.0.0.1:${await freePort()}`] });
      const periodic = (id) => scene.caller.actor(periodicProbe, id);
      await periodic("saved").request("save", "confirmed");
      await periodic("saved").request("note", "unsaved");
      await periodic("new").request("note", "unsaved");
      const before = await scene.report("p");
      // The load comes first. The first host of a new store is checked only at a renewal, and "b" could get it all.
      const load = await scene.load({ crashes: true, timeoutMs: 50_000 });
      await scene.host("b");
      await scene.probe("p").request("note", "answered");
      await scene.probe("p").send("note", "accepted");

      const killedAt = performance.now();
      await Promise.all([what !== "the app" && a.child.kill(), what !== "the sidecar" && a.app.kill()]);
      // As the kubelet would. The app's word that it has discarded everything needs a sidecar to carry it.
      if (what === "the sidecar") {
        await scene.fleet.startSidecar("a");
        figure(`kill -9 of ${what}, until it listens again`, performance.now() - killedAt, "ms");
      }
      const after = await scene.report("p");
      figure(`kill -9 of ${what}, until an object answers`, performance.now() - killedAt, "ms");

      expect(notesOf(after)).toEqual(["answered", "accepted"]);
      expect(after.recovered.checkpointAgeMs).toBeGreaterThan(0);
      expect(after.epoch).toBeGreaterThan(before.epoch);
      const reportOf = (id) => until(`${id} answers`, () => periodic(id).request("report"));
      // A copy that the app had kept would know the unsaved note.
      expect(notesOf(await reportOf("saved"))).toEqual(["confirmed"]);
      expect(await reportOf("new")).toMatchObject({ notes: [], recovered: { checkpointAgeMs: undefined } });
      await goesOn(load);
      expect(expectClean(await load.stop()).recoveries).toBeGreaterThan(0);
    },
  );
});

test("a host is frozen past its lease and thawed: no effect of the late copy gets out", async () => {
  const scene = await Scene.start({ flags: timingFlags });
  const a = await scene.host("a");
  await scene.probe("late").request("save", "confirmed");
  const load = await scene.load({ crashes: true, timeoutMs: 50_000 });
  await scene.host("b");
  const lateReply = scene.probe("late").request("actAfterThaw", "witness", { timeoutMs: 120_000 });
  const outcome = lateReply.catch((error) => error.code);
  await a.app.line("waiting for the thaw");

  const frozenAt = performance.now();
  for (const child of [a.child, a.app]) child.freeze();
  expect(await scene.report("late")).toMatchObject({ host: "b" });
  figure("frozen host, until an object answers elsewhere", performance.now() - frozenAt, "ms");
  await scene.probe("late").request("save", "by the new owner");
  for (const child of [a.app, a.child]) child.thaw();
  await a.app.line("acted late");
  await until("the thawed host has begun afresh", () => a.child.output.split("an app has connected").length > 2);

  expect(await outcome).toBe("OutcomeUnknown");
  await goesOn(load);
  expect(expectClean(await load.stop()).recoveries).toBeGreaterThan(0);
  expect(notesOf(await scene.report("witness"))).toEqual([]);
  expect(notesOf(await scene.report("late"))).toEqual(["confirmed", "by the new owner"]);
  const stored = await scene.fleet.redis.admin.hgetBuffer("handover:{default}:snapshots", "probe/late");
  expect(stored.includes("by the new owner")).toBe(true);
});

test("a target is frozen mid-move and thawed after the source gave up: its copy never runs", async () => {
  const scene = await Scene.start({ flags: endlessLeaseFlags });
  const a = await scene.host("a");
  const load = await scene.load({ rooms: 0 });
  const b = await scene.proxiedHost("b");
  const held = b.proxy.hold("swap");
  const relocation = relocate(a);
  const swap = await held;
  for (const child of [b.child, b.app]) child.freeze();

  await resumeOnceStuck(a);
  expect(await relocation).toMatchObject({ outcome: Outcome.BLOCKED, moved: 0 });
  await goesOn(load);
  // The target has been told to swap, and now tries again.
  swap.reset();
  const repeated = b.proxy.hold("swap");
  for (const child of [b.app, b.child]) child.thaw();
  const repeat = await repeated;
  expect(await repeat.deliverUnanswered()).not.toMatch(/:\d+/);
  repeat.reset();
  await until("the target is well again", async () => (await b.admin.status({})).storeReachable);
  await goesOn(load);
  const verdict = expectClean(await load.stop());
  expect([verdict.moves, await unitsOn(b)]).toEqual([0, 0]);
  // A target that still held a copy would refuse the unit.
  expect(await relocate(a)).toMatchObject({ outcome: Outcome.RELOCATED });
  figure("frozen target, slowest call", verdict.pauseMs.max, "ms");
});

test("a 100 ms timer held for 25 s does not come back as a flood, and a blocked app is not a dead app", async () => {
  const scene = await Scene.start({ flags: timingFlags });
  const a = await scene.host("a");
  await scene.probe("clock").request("tickEvery", 100);
  await scene.host("b");
  const load = await scene.load({ timeoutMs: 90_000 });

  a.app.freeze();
  await sleep(scaled(25_000));
  a.app.thaw();
  const { ticks, host, recovered } = await until("the timer has gone on", async () => {
    const report = await scene.report("clock");
    const resumed = report.ticks.findIndex(({ elapsedMs }) => elapsedMs > scaled(24_000));
    return resumed >= 0 && report.ticks.length > resumed + 5 && { ...report, ticks: report.ticks.slice(resumed) };
  });

  expect([host, recovered]).toEqual(["a", undefined]);
  expect(ticks[0].skipped).toBeGreaterThan(scaled(240) - 2);
  // No more ticks have run since than there were periods.
  const sinceMs = ticks.slice(1).reduce((sum, { elapsedMs }) => sum + elapsedMs, 0);
  expect(ticks.length).toBeLessThanOrEqual(sinceMs / 100 + 3);
  expectClean(await load.stop());
});

test("an object that kills app after app is set aside, and starts again on another app version", async () => {
  const scene = await Scene.start({ flags: endlessLeaseFlags });
  const a = await scene.host("a");
  await scene.probe("bystander").request("save", "kept");
  await scene.probe("killer").request("note", "kept too");
  await scene.probe("killer").send("poison");

  let { app } = a;
  let crashes = 0;
  await until("the object is set aside", async () => {
    if (!app.isRunning) [app, crashes] = [await scene.app(a), crashes + 1];
    const answer = scene.probe("killer").request("echo", "alive", { timeoutMs: 1_000 });
    return (await answer.catch(({ code }) => code)) === "SetAside";
  });
  figure("crashes until an object is set aside", crashes, "crashes");
  if (!app.isRunning) await scene.app(a);
  expect(notesOf(await scene.report("bystander"))).toEqual(["kept"]);

  await scene.host("fixed", { flags: ["--app-version", "2"] });
  expect(await scene.report("killer")).toMatchObject({ host: "fixed", notes: [{ text: "kept too" }] });
});
