import { expect, onTestFinished, test, vi } from "vitest";
import { systemClock } from "../../common/clock.ts";
import { silentLog } from "../../common/log.ts";
import { gate } from "../../sdk/fixtures/probes.ts";
import { defineActor, serve } from "../../sdk/index.ts";
import { defaultTimings } from "../settings.ts";
import { MemoryStore } from "../store/memory/memory-store.ts";
import { localFleet } from "./fixtures/sidecars.ts";

async function start() {
  const turn = gate();
  const clock = defineActor({
    type: "clock",
    durability: "periodic",
    checkpointMs: 100,
    state: () => ({ count: 0 }),
    handlers: {
      change: (self) => self.state.count++,
      arm: (self) => self.timers.set("tick", { everyMs: 10 }),
      hold: () => turn.opened,
    },
    timers: { tick() {} },
  });
  const store = new MemoryStore(systemClock, Math.random);
  const timings = { ...defaultTimings, renewMs: 50 };
  const { socket, httpAddress } = await localFleet().sidecar({ store, timings, http: "127.0.0.1:0" });
  const app = await serve({ actors: [clock], socket, log: silentLog });
  onTestFinished(() => app.close());
  const page = async () => (await fetch(`http://${httpAddress}/metrics`)).text();
  const read = async (series) => Number((await page()).split(`\nhandover_${series} `)[1]?.split("\n")[0]);
  const metric = (series) => expect.poll(() => read(series), { timeout: 30_000 });
  return { ref: app.actor(clock, "secret-id"), turn, store, page, metric };
}

test("a long turn shows as a deep mailbox, an old checkpoint and then a late tick", async () => {
  const { ref, turn, page, metric } = await start();
  const calls = ["arm", "hold", "change", "change"].map((handler) => ref.request(handler));
  await metric("deepest_mailbox_messages").toBe(3);
  await metric("checkpoint_age_seconds").toBeGreaterThan(1);
  turn.open();
  await Promise.all(calls);
  await metric("tick_lag_seconds_sum").toBeGreaterThan(0.45);
  await metric('ticks_total{outcome="skipped"}').toBeGreaterThan(40);
  await metric("turns_total").toBeGreaterThan(4);
  await metric("checkpoint_age_seconds").toBeLessThan(0.5);
  expect(await page()).not.toContain("secret-id");
});

test("the checkpoint age grows while the store does not take a checkpoint", async () => {
  const { ref, store, metric } = await start();
  const [stall, save] = [gate(), store.save.bind(store)];
  vi.spyOn(store, "save").mockImplementation((...args) => stall.opened.then(() => save(...args)));
  await ref.request("change");
  await metric("checkpoint_age_seconds").toBeGreaterThan(0.5);
  stall.open();
  await metric("checkpoint_age_seconds").toBe(0);
});
