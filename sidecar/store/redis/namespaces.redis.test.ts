import { expect, onTestFinished, test, vi } from "vitest";
import { silentLog } from "../../../common/log.ts";
import { startClusterGroup } from "../fixtures/redis-groups.ts";
import { RedisServer } from "../fixtures/redis-server.ts";
import { openStore, testFleet } from "../fixtures/redis-subject.ts";
import { fleetAclRules, keyNames, keyStem } from "./keys.ts";

const stem = keyStem(testFleet);
const later = Date.now() + 3_600_000;
let hosts = 0;

/** Opens fleets on `server` as the fleet's own user. Each namespace's objects are stood in for by entries of two keys. */
async function scene(server, url = server.url) {
  const { admin } = server;
  await admin.call("acl", "setuser", "arena", "on", ">secret", ...fleetAclRules(testFleet));
  const log = { ...silentLog, warn: vi.fn() };
  return {
    warnings: () => log.warn.mock.calls.flatMap(([{ latest }]) => (latest ? [latest] : [])),
    objects: () => admin.hkeys(`${stem}snapshots`),
    put: (key) => Promise.all([admin.zadd(`${stem}index`, 0, key), admin.hset(`${stem}snapshots`, key, "state")]),
    async open(id, createdAtMs = 0) {
      const namespace = id && { id, createdAtMs };
      const store = await openStore({ url, username: "arena", password: "secret", namespace, log });
      onTestFinished(() => store.close());
      const register = () => store.register({ incarnation: `h${hosts++}`, info: new Uint8Array(), leaseMs: 20_000 });
      async function stop() {
        await store.close();
        await expect.poll(() => admin.pubsub("CHANNELS")).toEqual([]);
      }
      return { register, stop };
    },
    /** A host that comes, stores an object and goes. */
    async visit(id, key, createdAtMs = 0) {
      const host = await this.open(id, createdAtMs);
      await host.register();
      await this.put(key);
      await host.stop();
    },
  };
}

test("a namespace that is made again starts empty, and can adopt what was set aside, in a full Cluster too", async () => {
  await using group = await startClusterGroup();
  const s = await scene(group.primary, group.url);
  await s.visit("first", "player/ann");
  await s.visit("first", "player/bob");
  await s.visit("second", "player/cy");
  expect([await s.objects(), s.warnings()]).toEqual([["player/cy"], [[{ id: "first", objects: 2 }]]]);

  await group.primary.admin.config("SET", "maxmemory", 1);
  await (await s.open("first")).register();
  expect(await s.objects()).toEqual(["player/ann", "player/bob"]);
  expect(s.warnings().at(-1)).toEqual([{ id: "second", objects: 1 }]);

  await group.primary.admin.unlink(await group.primary.admin.keys(`${stem}aside:second:*`));
  await s.open("first");
  expect(s.warnings()).toHaveLength(2);
});

test("a newcomer waits for running hosts, and a straggler of the old namespace is shut out", async () => {
  await using server = await RedisServer.start({ program: "valkey-server" });
  const s = await scene(server);
  const [running, straggler] = [await s.open("first"), await s.open("first")];
  await running.register();
  await s.put("player/ann");
  const message = expect.stringContaining("first, are still connected");
  await expect(s.open("second")).rejects.toMatchObject({ code: "StoreUnavailable", message });
  expect(await s.objects()).toEqual(["player/ann"]);
  await running.stop();
  await s.visit("second", "player/bob");
  await expect(straggler.register()).rejects.toThrow("now belong to the namespace second");
  expect(await s.objects()).toEqual(["player/bob"]);
});

test("a newcomer also waits for hosts that have yet to come back after a failover", async () => {
  await using server = await RedisServer.start();
  const s = await scene(server);
  await s.visit("first", "player/ann");
  await server.admin.call("debug", "change-repl-id");
  await expect(s.open("second")).rejects.toThrow("first, are still connected");
  await server.admin.hincrby(`${stem}meta`, "beganAt", -20_000);
  await s.open("second");
  expect(await s.objects()).toEqual([]);
});

test("data that names no namespace stays, unless it is older than the namespace and has no host", async () => {
  await using server = await RedisServer.start();
  const s = await scene(server);
  const forget = () => server.admin.hdel(`${stem}meta`, "namespace");
  await s.visit(undefined, "player/ann");
  await s.open("its-own", Date.now() - 60_000);
  await forget();
  const running = await s.open(undefined);
  await running.register();
  await s.open("its-own", later);
  await running.register();
  expect([await s.objects(), s.warnings()]).toEqual([["player/ann"], []]);

  await running.stop();
  await forget();
  await s.open("made-again", later);
  expect([await s.objects(), s.warnings()]).toEqual([[], [[{ id: "unknown", objects: 1 }]]]);
  await s.open("unknown");
  expect(await s.objects()).toEqual(["player/ann"]);
});

test("a running host sets the old data aside again when Redis forgets that, and names a wiped fleet", async () => {
  await using server = await RedisServer.start();
  const { admin } = server;
  const s = await scene(server);
  await s.visit("first", "player/ann");
  const host = await s.open("second");
  await admin.del(keyNames.map((name) => stem + name));
  for (const key of await admin.keys("*:aside:*")) await admin.rename(key, key.replace("aside:first:", ""));
  await host.register();
  expect([await s.objects(), await admin.hkeys(`${stem}aside:first:snapshots`)]).toEqual([[], ["player/ann"]]);
  await admin.flushall();
  await host.register();
  expect(await admin.hget(`${stem}meta`, "namespace")).toBe("second");
});

test("nothing is renamed over other data or without the permission, which only a new namespace needs", async () => {
  await using server = await RedisServer.start();
  const s = await scene(server);
  const refusal = (cause) => ({ code: "InvalidArgument", message: expect.stringContaining(cause) });
  await server.admin.call("acl", "setuser", "arena", "-rename");
  await s.visit("first", "player/ann");
  await expect(s.open("second")).rejects.toMatchObject(refusal("add +rename"));
  await server.admin.call("acl", "setuser", "arena", "+rename");
  await server.admin.hset(`${stem}aside:first:meta`, "format", 1);
  await expect(s.open("second")).rejects.toMatchObject(refusal("aside:first:* are removed"));
  await expect(s.open("a b")).rejects.toMatchObject(refusal("not the UID"));
  expect(await s.objects()).toEqual(["player/ann"]);
});
