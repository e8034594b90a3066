import { expect, test } from "vitest";
import { Rollout } from "../fixtures/rollout.ts";

test("a fleet with no host names the types that have objects", async () => {
  await using fleet = await Rollout.begin(3, {}, 1);
  expect(await fleet.problems()).toEqual({});
  await fleet.driver.wait(fleet.pods[0].sidecar.terminate());
  expect(await fleet.problems()).toEqual({ NoServingHost: "no host serves the type player" });
});

test("a store that is away or full is named, until it is over", async () => {
  await using fleet = await Rollout.begin(3);
  const mend = fleet.cutStore();
  expect(await fleet.problems()).toEqual({ StoreUnavailable: expect.stringContaining("the store is cut off") });
  mend();
  await fleet.driver.advance(5_000);
  fleet.network.store.isFull = true;
  await expect(fleet.caller.host.actor("player", "new").request("earn")).rejects.toThrow("full");
  await fleet.driver.advance(2_000);
  expect(Object.keys(await fleet.problems())).toEqual(["StoreFull"]);
  fleet.network.store.isFull = false;
  await fleet.driver.advance(20_000);
  expect(await fleet.problems()).toEqual({});
});

test("objects that are stuck, unsaveable or set aside are named", async () => {
  await using fleet = await Rollout.begin(0, {}, 0);
  const handlers = { wait: () => new Promise(() => {}), spoil: (self) => void (self.state.gold = () => {}), earn() {} };
  const { host, sidecar } = await fleet.release("v1", { handlers });
  host
    .actor("player", "slow")
    .request("wait")
    .catch(() => {});
  await expect(host.actor("player", "odd").request("spoil")).rejects.toThrow("undone");
  await fleet.driver.advance(33_000);
  const naming = (key) => expect.stringContaining(key);
  expect(await fleet.problems()).toEqual({ Stuck: naming("player/slow"), Unsaveable: naming("player/odd") });

  const blame = { key: "player/slow", appVersion: "v1", isCertain: true };
  await fleet.network.store.end({ incarnation: sidecar.serving.id, blame });
  expect(await fleet.problems()).toMatchObject({ SetAside: naming("player/slow") });
  await fleet.driver.advance(61_000);
  expect(await fleet.problems()).not.toHaveProperty("SetAside");
});
