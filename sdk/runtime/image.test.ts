import { expect, test } from "vitest";
import { defineActor } from "../index.ts";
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
