import { describe, expect, test } from "vitest";
import { limits } from "../../common/limits.ts";
import { Rig } from "../../sidecar/fixtures/rig.ts";
import { recordingLog } from "../fixtures/probes.ts";
import { defineActor, defineSpot } from "../index.ts";
import { startTestFleet } from "../testing/index.ts";

const same = (state) => state;
const defineWallet = (stateVersion, migrate) =>
  defineActor({
    type: "wallet",
    stateVersion,
    migrate,
    state: () => ({ coins: 0 }),
    handlers: { add: (self, coins) => (self.state.coins += coins) },
  });

test.each([
  ["a rollback", [defineWallet(2, { to: { 1: same } }), defineWallet(1)]],
  ["two upgrades", [defineWallet(1), defineWallet(2, { from: { 1: same } }), defineWallet(3, { from: { 2: same } })]],
])("an object that lay idle through %s has a checkpoint that its new host can read", async (_, [first, ...later]) => {
  await using fleet = await startTestFleet({ actors: [first], hosts: 1 });
  const wallet = fleet.actor("wallet", "w");
  await wallet.request("add", 7);
  await fleet.advance(6_000);
  for (const [index, definition] of later.entries()) {
    const source = fleet.hostOf(wallet);
    await fleet.addHost({ actors: [definition], appVersion: `next-${index}` });
    await fleet.terminate(source);
    await fleet.advance(6_000);
  }
  await fleet.crash(wallet);
  expect(await wallet.request("add", 0)).toBe(7);
});

describe("a rollback that finds the object in the store", () => {
  const cents = (to, options) =>
    defineActor({
      type: "wallet",
      stateVersion: 3,
      migrate: { to },
      state: () => ({ cents: 0 }),
      handlers: { add: (self, coins) => (self.state.cents += 100 * coins) / 100, save: (self) => self.save() },
      ...options,
    });
  const to = { 2: () => ({ coins: -1 }), 1: (state) => ({ coins: state.cents / 100 }) };

  test.each(["terminated", "idle", "crashed"])("reads what `migrate.to` wrote when it was %s", async (how) => {
    const newer = cents(to, how === "idle" ? { idleMs: 100 } : {});
    await using rig = new Rig();
    const pod = await rig.start({ actors: [newer] }, "3");
    const { host, app } = pod;
    await host.actor("wallet", "w").request("add", 7);
    if (how === "terminated") await rig.driver.wait(host.shutdown());
    else await rig.driver.advance(6_000);
    expect(pod.count()).toBe(how === "crashed" ? 1 : 0);
    app.abort();
    const older = await rig.start({ actors: [defineWallet(1)] });
    expect(await older.host.actor("wallet", "w").request("add", 1)).toBe(8);
  });

  test("reads a self-timed Spot that was parked at its safe point", async () => {
    const match = (stateVersion, migrate) =>
      defineSpot({
        type: "match",
        selfTimed: true,
        stateVersion,
        migrate,
        state: () => ({ version: stateVersion }),
        handlers: { read: (self) => self.state },
        onRelocationWaiting: (self) => self.relocationReady().defer(),
      });
    await using fleet = await startTestFleet({
      spots: [match(2, { to: { 1: () => ({ version: "2 to 1" }) } })],
      hosts: 1,
    });
    const ref = await fleet.spot("match", "m").create();
    await fleet.terminate(fleet.hostOf(ref));
    await fleet.addHost({ spots: [match(1)], appVersion: "0" });
    expect(await ref.request("read")).toEqual({ version: "2 to 1" });
  });

  test.each([
    ["works", to, 0],
    ["edits its argument", { 1: (state) => (delete state.cents, state) }, 0],
    ["throws", { 1: () => JSON.parse("{") }, 1],
    ["passes the limit", { 1: () => new Uint8Array(limits.stateBytes) }, 1],
  ])("costs the newer code nothing, whether `to` %s", async (_, conversions, warnings) => {
    const log = recordingLog();
    await using fleet = await startTestFleet({ actors: [cents(conversions)], hosts: 1, log });
    const wallet = fleet.actor("wallet", "w");
    await wallet.request("add", 7);
    await wallet.request("save");
    await fleet.terminate(fleet.hostOf(wallet));
    await fleet.addHost();
    expect(log.lines.filter(({ message }) => message.includes("migrate.to"))).toHaveLength(warnings);
    expect(await wallet.request("add", 1)).toBe(8);
  });
});
