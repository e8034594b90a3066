import { describe, test } from "vitest";
import { TestGateways } from "../../sdk/testing/gateways.ts";
import { Rig } from "../../sidecar/fixtures/rig.ts";
import { checks } from "./fixtures/checks.ts";
import { defineGame } from "./fixtures/game.ts";
import { goldenVersions, readGolden } from "./fixtures/golden.ts";

/** Parks each unit under its recorded generation, as a host that then ends. */
async function fill(store, units) {
  const incarnation = "golden";
  const { era } = await store.register({ incarnation, info: new Uint8Array(), leaseMs: 1 });
  const caller = { incarnation, era, barrier: 0 };
  for (const { objects, backlog, first, crashed } of units) {
    const { key } = objects[0];
    let epoch = Math.max(...objects.map(({ generation }) => generation));
    if (first) [{ epoch }] = await store.claim(caller, key, [{ key, create: true, appVersion: "1", first }]);
    else await store.assert(caller, [{ objects: objects.map((object) => ({ ...object, epoch })) }], true);
    const parked = objects.map(({ key, image, wakeful }) => ({
      key,
      epoch,
      snapshot: image && { bytes: image, wakeful },
    }));
    await store.park(caller, [{ objects: parked, backlog, crashed }]);
  }
  await store.end({ incarnation });
}

describe.each(goldenVersions())("the images and queues that %s stored", (version) => {
  test.for(Object.entries(checks))("%s", async ([, check]) => {
    await using rig = new Rig();
    await fill(rig.network.store, readGolden(version, "images"));
    const game = defineGame("opening");
    await rig.start(game.parked);
    await rig.start(game.crashed);
    const gateways = new TestGateways(rig.network, rig.driver);
    await gateways.add();
    const pass = (durationMs) => rig.driver.advance(durationMs);
    await check({
      fleet: (await rig.start()).host,
      game,
      tokens: readGolden(version, "tokens"),
      dial: async (send) => gateways.dial({ send, close() {} }),
      pass,
      async until(condition) {
        for (const deadline = rig.now() + 60_000; !(await condition()); await pass(50)) {
          if (rig.now() > deadline) throw new Error(`it never held: ${String(condition)}`);
        }
      },
    });
    gateways.close();
  });
});
