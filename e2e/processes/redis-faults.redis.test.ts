import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { silentLog } from "../../common/log.ts";
import { Outcome } from "../../proto/gen/handover/admin/v1/admin_pb.ts";
import { connect } from "../../sdk/index.ts";
import { eraGraceMs } from "../../sidecar/store/eras.ts";
import { startSentinelGroup } from "../../sidecar/store/fixtures/redis-groups.ts";
import { until } from "../../sidecar/store/fixtures/redis-server.ts";
import { endlessLeaseFlags, figure, pastTheLease, scaled, timingFlags } from "./fixtures/pace.ts";
import { probe } from "./fixtures/probe.ts";
import { expectClean, goesOn, notesOf, relocate, Scene, unitsOn } from "./fixtures/scene.ts";

const incarnationsOf = (hosts) =>
  Promise.all(hosts.map(async ({ admin }) => (await admin.status({})).host.incarnation));

test("Redis frozen for 10 s with its sockets open: a change is answered afterwards, and no call fails", async () => {
  const scene = await Scene.start({ flags: timingFlags });
  await Promise.all([scene.host("a"), scene.host("b")]);
  const load = await scene.load();
  await scene.report("p");

  scene.fleet.redis.freeze();
  const frozen = sleep(scaled(10_000), "no answer yet");
  // The store is not on the path of a call that changes nothing.
  await scene.probe("p").request("echo", 1);
  const change = scene.probe("p").request("note", "meanwhile");
  expect(await Promise.race([change, frozen])).toBe("no answer yet");
  scene.fleet.redis.thaw();
  await change;

  await goesOn(load);
  expect(expectClean(await load.stop()).failed).toBe(0);
});

test("Redis flushed, and a new host is the first to notice: a live object is not started a second time", async () => {
  const scene = await Scene.start({ flags: endlessLeaseFlags });
  const a = await scene.host("a");
  await scene.probe("p").request("note", "only in memory");
  const sidecar = await scene.fleet.startSidecar("b");
  const earlier = [a.child, scene.callerSidecar.child];
  for (const child of earlier) child.freeze();
  await scene.fleet.redis.admin.flushall();
  await scene.app(sidecar);
  const newcomer = await connect({ socket: sidecar.socket, log: silentLog });
  onTestFinished(() => void newcomer.close());

  const report = newcomer.actor(probe, "p").request("report");
  // Longer than an era waits when it knows of no earlier host.
  await Promise.race([report, sleep(2 * eraGraceMs)]);
  for (const child of earlier) child.thaw();
  expect(await report).toMatchObject({ host: "a", notes: [{ text: "only in memory" }] });
});

test.for(["frozen for 60 s", "restarted empty", "failed over to a stale replica"])(
  "Redis %s in mid-drain: no object loses memory or gains a second owner, and nothing needs a restart",
  async (fault) => {
    const group = fault.startsWith("failed over") ? await startSentinelGroup() : undefined;
    onTestFinished(() => group?.stop());
    const scene = await Scene.start({ redisUrl: group?.url, flags: fault.startsWith("frozen") ? timingFlags : [] });
    const a = await scene.host("a");
    const load = await scene.load({ actors: 2_000, tickMs: 5_000, timeoutMs: 150_000 });
    await scene.probe("p").request("note", "only in memory");
    const b = await scene.host("b");
    const incarnations = await incarnationsOf([a, b]);
    await group?.stallReplica();

    // This turn keeps the drain under way until the fault has come.
    await scene.probe("p").send("linger");
    await a.app.line("lingering");
    const relocation = relocate(a, 150_000);
    await until("some units have moved", async () => (await a.admin.status({})).relocation?.moved);
    if (group !== undefined) await group.failOver();
    else if (fault === "restarted empty") await scene.fleet.redis.restart({ empty: true });
    else {
      scene.fleet.redis.freeze();
      await sleep(pastTheLease(60_000));
      scene.fleet.redis.thaw();
    }
    a.app.thaw();
    const backAt = performance.now();

    expect(await relocation).toMatchObject({ outcome: Outcome.RELOCATED });
    figure(`Redis ${fault}, from its return until the drain ends`, performance.now() - backAt, "ms");
    await goesOn(load);
    const verdict = expectClean(await load.stop());
    expect(Object.keys(verdict.hosts)).toEqual([expect.stringMatching(/^b#/)]);
    expect(await unitsOn(a)).toBe(0);
    expect(notesOf(await scene.report("p"))).toEqual(["only in memory"]);
    expect(await incarnationsOf([a, b])).toEqual(incarnations);
    figure(`Redis ${fault}, slowest call`, verdict.pauseMs.max, "ms");
  },
);
