import { expect, test } from "vitest";
import { defineSpot } from "../../sdk/index.ts";
import { defineCounter, ids } from "../fixtures/counter.ts";
import { Rig } from "../fixtures/rig.ts";
import { Rollout } from "../fixtures/rollout.ts";
import { defaultPolicy } from "../settings.ts";

const counts = (pods) => pods.map((pod) => pod.count());

test("from two hosts to five, the busiest is near the mean within a minute, and then nothing moves", async () => {
  await using fleet = await Rollout.begin(100, { rebalances: true });
  for (let added = 0; added < 3; added++) fleet.pods.push(await fleet.release("v1"));
  await fleet.play(12_000);
  expect(counts(fleet.pods).slice(2)).toEqual([0, 0, 0]);
  await fleet.play(38_000);
  expect(Math.max(...counts(fleet.pods))).toBeLessThanOrEqual(23);
  const epochs = () => ids(100).map((id) => fleet.network.store.locate(`player/${id}`).epoch);
  const before = epochs();
  await fleet.play(40_000);
  expect(epochs()).toEqual(before);
  expect(fleet.failedAtMs).toBe(-Infinity);
});

async function startUneven(policy = {}) {
  const rig = new Rig();
  rig.network.policy = { ...defaultPolicy, ...policy };
  const onCreate = (self) => self.timers.set("tick", { everyMs: 33 });
  const room = defineSpot({ type: "room", state: () => ({}), onCreate, timers: { tick() {} } });
  const app = { actors: [defineCounter()], spots: [room] };
  const first = await rig.start(app);
  await first.host.spot("room", "busy").create();
  await Promise.all(ids(100).map((id) => first.host.actor("counter", id).request("add", 1)));
  await rig.driver.advance(30_000);
  return { rig, app, pods: [first, await rig.start(app)] };
}

test("a busy room outweighs a hundred idle Actors", async () => {
  const { rig, pods } = await startUneven();
  await using _ = rig;
  await rig.driver.advance(90_000);
  expect(counts(pods)).toEqual([1, 100]);
});

test("nothing moves while a release is on trial, or where rebalancing is off", async () => {
  const off = await startUneven({ rebalances: false });
  const held = await startUneven({ holds: true });
  await held.rig.start(held.app, "2");
  for (const { rig, pods } of [off, held]) {
    await using _ = rig;
    await rig.driver.advance(60_000);
    expect(pods[1].count()).toBe(0);
  }
});

test("a unit that a person has moved stays", async () => {
  const { rig, pods } = await startUneven();
  await using _ = rig;
  await rig.driver.wait(pods[0].sidecar.admin.move({ count: 101 }));
  await rig.driver.advance(60_000);
  expect(counts(pods)).toEqual([0, 101]);
});
