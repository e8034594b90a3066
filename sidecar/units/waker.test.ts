import { expect, test } from "vitest";
import { defineCounter, ids } from "../fixtures/counter.ts";
import { Rig } from "../fixtures/rig.ts";

test("a parked object with a timer wakes soon after a full fleet has room again", async () => {
  await using rig = new Rig();
  const ticker = defineCounter({ onStart: (self) => self.timers.set("t", { everyMs: 1_000 }), timers: { t() {} } });
  const first = await rig.start({ actors: [ticker] });
  for (const id of ids(4)) await first.host.actor(ticker, id).request("add", 1);
  await first.host.shutdown();
  const small = await rig.start({ actors: [ticker], actorCapacity: 2 });
  await rig.driver.advance(4_000);
  for (let round = 0; round < 2; round++) {
    const awake = ids(4).find((id) => small.sidecar.serving.parts.residents.withKey(`counter/${id}`));
    await small.host.actor(ticker, awake).destroy();
    await rig.driver.advance(4_000);
    expect(small.count()).toBe(2);
  }
});
