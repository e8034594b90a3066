import { expect, test } from "vitest";
import { defineCounter, ids } from "../fixtures/counter.ts";
import { Rig } from "../fixtures/rig.ts";

test("objects that came and went between two renewals do not keep new ones off a host", async () => {
  await using rig = new Rig();
  const counter = defineCounter();
  const pods = [await rig.start({ actors: [counter] }), await rig.start({ actors: [counter] })];
  const { host } = await rig.start();
  for (const id of ids(100)) {
    await host.actor(counter, id).request("add", 1);
    await host.actor(counter, id).destroy();
  }
  for (const id of ids(20)) {
    await host.actor(counter, id).request("add", 1);
    await rig.driver.advance(4_000);
  }
  for (const pod of pods) expect(pod.count()).toBeGreaterThanOrEqual(8);
});
