import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { silentLog as log } from "../../common/log.ts";
import { until } from "../../sidecar/store/fixtures/redis-server.ts";
import { fleetAclRules } from "../../sidecar/store/redis/keys.ts";
import { openRedisStore } from "../../sidecar/store/redis/redis-store.ts";
import { parseRedisUrl } from "../../sidecar/store/redis/url.ts";
import { StoreAccess } from "../store-access.ts";
import { withRedis } from "./connection.ts";
import { Trio } from "./fixtures/trio.ts";
import { sentinelGroup } from "./group.ts";

/** Writes numbers to whichever pod takes them, and remembers those that a replica has acknowledged. */
function write(trio: Trio) {
  const confirmed = [];
  let [next, stopped, lastMs, longestGapMs] = [0, false, performance.now(), 0];
  const writing = (async () => {
    for (let ordinal = 0; !stopped; ordinal = (ordinal + 1) % 3, await sleep(20)) {
      await withRedis({ host: trio.hosts[ordinal], port: 6379 }, trio, async (redis) => {
        for (; !stopped; await sleep(2)) {
          await redis.sadd("numbers", ++next);
          if ((await redis.wait(1, 1_000)) === 0) return;
          confirmed.push(`${next}`);
          longestGapMs = Math.max(longestGapMs, performance.now() - lastMs);
          lastMs = performance.now();
        }
      }).catch(() => {});
    }
  })();
  onTestFinished(() => ((stopped = true), writing));
  /** Waits for writes to go on, checks that none is lost, and returns the longest pause since the last check. */
  return async (): Promise<number> => {
    const before = confirmed.length;
    await until("writes go on", () => confirmed.length > before + 10);
    const expected = [...confirmed];
    const stored = new Set(await trio.call((await trio.primaries())[0], "smembers", "numbers"));
    expect(expected.filter((number) => !stored.has(number))).toEqual([]);
    const gapMs = longestGapMs;
    longestGapMs = 0;
    return gapMs;
  };
}

test("the primary hands over, is replaced, and all restart, with no confirmed write lost", async () => {
  const trio = await Trio.open();
  trio.start(0, 1, 2);
  await trio.ready(0, 1, 2);
  const check = write(trio);
  await check();

  await trio.stop(0);
  expect(await check()).toBeLessThan(1_000);
  expect(await trio.primaries()).toEqual([2]);

  // This user is made while a pod is away.
  const users = { parseUrl: parseRedisUrl, aclRules: fleetAclRules };
  const secret = async () => new Map([["url", `redis://:${encodeURIComponent(trio.password)}@unused`]]);
  const access = new StoreAccess({ log, users, secret, group: sentinelGroup(trio.hosts, trio.password) });
  const { redisUrl: url } = await access.settingsFor("games/arena");
  await (await openRedisStore({ url, fleet: "games/arena", confirmReplicas: 1, log })).close();
  trio.start(0);
  await trio.ready(0);
  const userOn = (ordinal) => trio.call(ordinal, "acl", "getuser", "handover_games_arena");
  expect(await userOn(0)).toEqual(await userOn(2));

  // Pod 1 falls behind, so only pod 0 has the last writes. The primary comes back at once, with nothing.
  await trio.call(1, "config", "set", "masterauth", "wrong");
  await trio.call(1, "client", "kill", "type", "master");
  await check();
  await trio.kill(2);
  await trio.call(1, "config", "set", "masterauth", trio.password);
  await trio.wipe(2);
  trio.start(2);
  expect(await check()).toBeLessThan(10_000);
  expect(await trio.primaries()).toEqual([0]);
  await trio.ready(0, 1, 2);

  await trio.stop(0, 1, 2);
  trio.changeAddresses();
  trio.start(0, 1, 2);
  await check();
  await trio.ready(0, 1, 2);

  await trio.kill(0, 1, 2);
  trio.start(0, 1, 2);
  await check();
});

test("a lone pod's data is kept, and an empty primary never replaces it", async () => {
  const trio = await Trio.open();
  trio.startAlone();
  await trio.ready(0);
  await trio.call(0, "set", "kept", "yes");
  expect(await trio.call(0, "info", "memory")).toContain(`maxmemory:${2 ** 27}\r`);
  await trio.stop(0);
  trio.start(0, 1, 2);
  await trio.ready(0, 1, 2);

  await trio.kill(0, 1, 2);
  await trio.wipe(0);
  trio.start(0, 1, 2);
  await sleep(4_000);
  expect(await trio.primaries()).toEqual([]);
  expect([await trio.run(1, "ready"), await trio.run(0, "promote")]).toEqual([false, false]);
  expect(await trio.run(1, "promote")).toBe(true);
  await trio.ready(0, 1, 2);
  expect([await trio.call(0, "get", "kept"), await trio.run(2, "promote")]).toEqual(["yes", false]);
});

test("a primary that comes back in the middle of its failover follows its successor", async () => {
  const trio = await Trio.open();
  trio.start(0, 1, 2);
  await trio.ready(0, 1, 2);
  await trio.kill(0);
  const epochAt = (host) =>
    withRedis({ host, port: 26379 }, trio, async (sentinel) => {
      const fields = await sentinel.call("sentinel", "master", "handover");
      return Number(fields[fields.indexOf("config-epoch") + 1]);
    });
  await until("a replica is promoted", async () => (await epochAt(trio.hosts[1])) + (await epochAt(trio.hosts[2])));
  trio.start(0);
  await trio.ready(0, 1, 2);
  expect(await trio.primaries()).toEqual([expect.toBeOneOf([1, 2])]);
});
