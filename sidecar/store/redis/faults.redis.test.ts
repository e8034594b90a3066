import { afterAll, expect, test as serial, vi } from "vitest";
import { silentLog } from "../../../common/log.ts";
import { ContractScene, leaseMs, refused, snapshot } from "../contract/scene.ts";
import { eraGraceMs } from "../eras.ts";
import { makeCertificate } from "../fixtures/certificate.ts";
import { startClusterGroup, startSentinelGroup } from "../fixtures/redis-groups.ts";
import { RedisServer, until } from "../fixtures/redis-server.ts";
import { openStore, reconnected, redisSubject, testFleet } from "../fixtures/redis-subject.ts";
import { StoreRefusal } from "../store.ts";
import { keyStem } from "./keys.ts";

// Each has servers of its own, and mostly waits for them.
const test = serial.concurrent;
const stem = keyStem(testFleet);
const transports = { plain: {}, TLS: await makeCertificate() };
afterAll(transports.TLS.remove);

async function openScene(primary: RedisServer, options = {}) {
  const subject = await redisSubject(primary, options);
  return Object.assign(await ContractScene.open(subject), { [Symbol.asyncDispose]: () => subject.store.close() });
}

/** Renews, as a host would, until the store says that its era is over. */
function eraEnds(s: ContractScene) {
  return until("the era ends", () =>
    s.renew(s.a).then(
      () => false,
      (caught) => caught instanceof StoreRefusal && caught.reason === "stale-era",
    ),
  );
}

async function returnAlone(s: ContractScene, highestEpoch = 0) {
  const returning = { highestEpoch, known: [], ended: ["b", "c"] };
  const { era } = await s.store.register({ incarnation: "a", info: new Uint8Array(), leaseMs, returning });
  const a = { ...s.a, era };
  await s.store.assert(a, [], true);
  await until("the era settles", async () => (await s.renew(a)).settled);
  return a;
}

test.each(["redis-server", "valkey-server"] as const)(
  "a restart of %s begins an era, with or without its data",
  async (program) => {
    await using server = await RedisServer.start({ program });
    await using s = await openScene(server);
    await s.claim(s.a, "t/kept");
    await server.admin.save();
    let lost = await s.claim(s.a, "t/lost");
    let caller = s.a;
    for (const empty of [false, true]) {
      await reconnected(s.store, () => server.restart({ empty }));
      await refused(s.renew(caller), "stale-era");
      caller = await returnAlone(s, lost.epoch);
      expect((await s.locate(caller, "t/kept"))?.owner).toBe(empty ? undefined : "a");
      const again = await s.claim(caller, "t/lost");
      expect([again.cause, again.epoch > lost.epoch]).toEqual(["new", true]);
      lost = again;
    }
  },
);

test("a lost connection alone ends no era, and neither do lost scripts", async () => {
  await using server = await RedisServer.start();
  await using s = await openScene(server);
  await s.subject.reconnect();
  await reconnected(s.store, async () => {
    await server.admin.script("FLUSH");
    await expect(s.renew(s.a)).rejects.toThrow("NOSCRIPT");
  });
  expect(await s.settled(s.a)).toBe(true);
});

test("failing over and back begins an era, although no connection closed and nothing restarted", async () => {
  await using first = await RedisServer.start();
  await using second = await RedisServer.start();
  await second.follow(first);
  const log = { ...silentLog, warn: vi.fn() };
  await using s = await openScene(first, { log });
  await second.caughtUpWith(first);
  await second.promote();
  await s.claim(s.a, "t/lost");
  await first.follow(second);
  await first.promote();
  await refused(s.renew(s.a), "stale-era");
  expect(await s.locate(await returnAlone(s), "t/lost")).toBeUndefined();
  expect(log.warn).not.toHaveBeenCalled();
});

test("a demoted primary answers nothing, not even a lookup", async () => {
  await using first = await RedisServer.start();
  await using second = await RedisServer.start();
  await using s = await openScene(first);
  await first.follow(second);
  await expect(s.locate(s.a, "t/x")).rejects.toMatchObject({ code: "StoreUnavailable" });
});

test.each([
  ["kill", "plain"],
  ["freeze", "plain"],
  ["kill", "TLS"],
] as const)("Sentinel: the store follows a failover to a stale replica (%s, %s)", async (how, transport) => {
  const { config, tls } = transports[transport];
  await using group = await startSentinelGroup({ tls: config });
  await using s = await openScene(group.primary, { url: group.url, tls });
  await s.claim(s.a, "t/kept");
  await group.stallReplica();
  const lost = await s.claim(s.a, "t/lost");
  await reconnected(s.store, () => group.failOver(how));
  await eraEnds(s);
  const a = await returnAlone(s);
  await s.expectAt(a, "t/kept", { owner: "a" });
  const again = await s.claim(a, "t/lost");
  expect([again.cause, again.epoch > lost.epoch]).toEqual(["new", true]);
});

test("Cluster: the store follows its slot to another node", async () => {
  await using group = await startClusterGroup();
  const { primary, spare } = group;
  await using s = await openScene(primary, { url: group.url });
  await s.claim(s.a, "t/kept");
  const slot = await primary.admin.cluster("KEYSLOT", stem);
  const [from, to] = [await primary.admin.cluster("MYID"), await spare.admin.cluster("MYID")];
  await spare.admin.cluster("SETSLOT", slot, "IMPORTING", from);
  await primary.admin.cluster("SETSLOT", slot, "MIGRATING", to);
  for (const key of await primary.admin.keys("*")) {
    await primary.admin.call("migrate", "127.0.0.1", spare.port, key, 0, 30_000);
    await expect(s.renew(s.a)).rejects.toMatchObject({ code: "StoreUnavailable" });
  }
  for (const node of [spare, primary]) await node.admin.cluster("SETSLOT", slot, "NODE", to);
  await eraEnds(s);
  await s.expectAt(await returnAlone(s), "t/kept", { owner: "a" });
});

test.each(["plain", "TLS"])(
  "Cluster: the store follows a failover away from the only node that its URL names (%s)",
  async (transport) => {
    const { config, tls } = transports[transport];
    await using group = await startClusterGroup({ tls: config });
    await until("the replica is listed", async () => (await group.primary.admin.cluster("SLOTS"))[0].length === 4);
    await using s = await openScene(group.primary, { url: group.url, tls });
    await s.claim(s.a, "t/kept");
    await group.replica.caughtUpWith(group.primary);
    await group.primary.kill();
    await group.replica.admin.cluster("FAILOVER", "TAKEOVER");
    await eraEnds(s);
    await s.expectAt(await returnAlone(s), "t/kept", { owner: "a" });
  },
);

test("a call to a frozen server fails, and its repeat after the thaw has one effect", async () => {
  await using server = await RedisServer.start();
  await using s = await openScene(server);
  const swaps = [{ objects: [await s.claim(s.a, "t/x")] }];
  server.freeze();
  await expect(s.store.swap(s.b, "move", "a", swaps)).rejects.toThrow("no answer");
  await expect(s.renew(s.a)).rejects.toMatchObject({ code: "StoreUnavailable" });
  await reconnected(s.store, async () => server.thaw());
  const [epoch] = await s.store.swap({ ...s.b, barrier: 1 }, "move", "a", swaps);
  await s.expectAt(s.a, "t/x", { owner: "b", epoch });
});

test("a server that comes back with a wrong policy is reported, and used once that is put right", async () => {
  await using server = await RedisServer.start();
  const log = { ...silentLog, error: vi.fn() };
  await using s = await openScene(server, { log });
  await server.admin.config("SET", "maxmemory-policy", "allkeys-lfu");
  await server.admin.call("client", "kill", "type", "normal");
  await until("it is reported", () => log.error.mock.calls.length > 0);
  await expect(s.renew(s.a)).rejects.toThrow("allkeys-lfu");
  await reconnected(s.store, () => server.admin.config("SET", "maxmemory-policy", "noeviction"));
  expect(await s.settled(s.a)).toBe(true);
});

test("a host comes back to a full server, and subscribes once there is room", async () => {
  await using server = await RedisServer.start();
  await using s = await openScene(server);
  await s.subject.setFull(true);
  await reconnected(s.store, () => server.admin.call("client", "kill", "type", "pubsub"));
  await s.renew(await s.register("d"));
  await s.subject.setFull(false);
  await until("it has subscribed", async () => (await server.admin.pubsub("CHANNELS")).length === 1);
});

test("on a server whose clock is behind, epochs still rise and ages stay true", async () => {
  await using server = await RedisServer.start();
  await using s = await openScene(server);
  await s.subject.advance(365 * 24 * 3_600_000);
  await s.restart();
  const ahead = await returnAlone(s);
  const object = await s.claim(ahead, "t/x");
  await s.store.save(ahead, [[snapshot(object, "state")]]);
  await s.subject.advance(leaseMs);
  await s.renew(ahead);
  await server.admin.hset(`${stem}meta`, "clockOffset", 0);
  await server.admin.call("debug", "change-repl-id");
  const kept = await s.claim(await returnAlone(s), "t/x");
  expect(kept.epoch).toBeGreaterThan(object.epoch);
  expect(kept.objects[0].snapshot.ageMs).toBeGreaterThanOrEqual(leaseMs);
  await server.admin.flushall();
  expect((await s.claim(await returnAlone(s, kept.epoch), "t/x")).epoch).toBeGreaterThan(kept.epoch);
});

test("a flushed store calls back the hosts of its own fleet and database, and waits for no others", async () => {
  await using server = await RedisServer.start();
  await using s = await openScene(server);
  await s.subject.reconnect();
  await server.admin.flushall();
  const awaitedBy = async (options) => {
    const store = await openStore({ url: server.url, ...options });
    await store.register({ incarnation: "newcomer", info: new Uint8Array(), leaseMs });
    await store.close();
    return (await server.admin.keys("*awaited")).length;
  };
  expect(await awaitedBy({ fleet: "games/other" })).toBe(0);
  await server.admin.select(1);
  expect(await awaitedBy({ url: `${server.url}/1` })).toBe(0);
  await server.admin.select(0);
  await reconnected(s.store, async () => expect(await awaitedBy({})).toBe(1));
});

test("an empty store waits for returning hosts if its server is young or was wiped, and not otherwise", async ({
  onTestFinished,
}) => {
  await using server = await RedisServer.start();
  const open = async (fleet: string) => {
    const store = await openStore({ url: server.url, fleet });
    onTestFinished(() => store.close());
    return store;
  };
  const newcomer = async (store, leaseMs: number) => {
    const { era } = await store.register({ incarnation: "new", info: new Uint8Array(), leaseMs });
    return async () => (await store.lookup({ incarnation: "new", era, barrier: 0 }, [])).settled;
  };
  const expectGrace = async (start) => {
    const before = Date.now();
    await until("the era settles", await start());
    expect(Date.now() - before).toBeGreaterThanOrEqual(eraGraceMs);
  };
  await expectGrace(async () => newcomer(await open("young"), leaseMs));

  await until("the server is old", async () => Number(await server.info("uptime_in_seconds")) >= 2);
  const old = await open("old");
  const settled = await newcomer(old, 2_000);
  expect(await settled()).toBe(true);
  await server.admin.flushall();
  await expectGrace(async () => {
    await refused(settled(), "stale-era");
    return newcomer(old, 2_000);
  });
});
