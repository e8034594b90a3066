import { expect, onTestFinished, test } from "vitest";
import { silentLog as log } from "../common/log.ts";
import { RedisServer } from "../sidecar/store/fixtures/redis-server.ts";
import { fleetAclRules } from "../sidecar/store/redis/keys.ts";
import { openRedisStore } from "../sidecar/store/redis/redis-store.ts";
import { parseRedisUrl } from "../sidecar/store/redis/url.ts";
import { StoreAccess } from "./store-access.ts";

const users = { parseUrl: parseRedisUrl, aclRules: fleetAclRules };
const access = (keys, more = {}) =>
  new StoreAccess({ log, users, secret: async () => new Map(Object.entries(keys)), ...more });
const open = async ({ redisUrl }, fleet) => (await openRedisStore({ url: redisUrl, fleet, log })).close();

test("a fleet's user opens that fleet only, comes back after a restart, and outlives a new admin password", async () => {
  const redis = await RedisServer.start({ config: ["user admin on >p@ss/w#rd >second ~* &* +@all"] });
  onTestFinished(() => redis.stop());
  const keys = { url: `redis://admin:p@ss/w#rd@127.0.0.1:${redis.port}/2` };
  const store = access(keys);
  const arena = await store.settingsFor("games/arena");
  await open(arena, "games/arena");
  await expect(open(arena, "games/arena2")).rejects.toThrow(/NOPERM|permission/i);
  expect(parseRedisUrl(arena.redisUrl).database).toBe(2);

  await redis.restart({ empty: true });
  await expect(open(arena, "games/arena")).rejects.toThrow(/WRONGPASS|password/i);
  await store.ensureUsers(["games/arena"]);
  keys.url = keys.url.replace("p@ss/w#rd", "second");
  const renewed = await store.settingsFor("games/arena");
  expect(renewed).not.toEqual(arena);
  await Promise.all([open(arena, "games/arena"), open(renewed, "games/arena")]);
});

test("a fleet's own key wins, and an admin's URL is never handed out by mistake", async () => {
  const keys = { url: "redis+sentinel://:admin@a,b/main", games_arena: "rediss://own", "ca.crt": "PEM" };
  expect(await access(keys).settingsFor("games/arena")).toEqual({ redisUrl: "rediss://own", redisCa: "PEM" });
  await expect(access(keys).settingsFor("games/other")).rejects.toThrow("createUsers");
  expect(await access(keys, { users: undefined }).settingsFor("games/other")).toEqual({
    redisUrl: keys.url,
    redisCa: "",
  });
  await expect(access({}).settingsFor("games/other")).rejects.toThrow('neither the key "url" nor "games_other"');
});

test.each([
  ["forbids", ["user admin on >secret ~* &* +@all -acl|setuser"]],
  ["has removed", ["user admin on >secret ~* &* +@all", 'rename-command ACL ""']],
])("no user is handed out for a Redis that %s ACL SETUSER, or that is away", async (_, config) => {
  const redis = await RedisServer.start({ config });
  onTestFinished(() => redis.stop());
  const keys = { url: `redis://admin:secret@127.0.0.1:${redis.port}` };
  const store = access(keys);
  const message = expect.stringMatching(/ACL SETUSER \((NOPERM|ERR unknown)[^>]*createUsers=false/);
  await expect(store.settingsFor("games/arena")).rejects.toMatchObject({ code: "Refused", message });
  expect(store.warnings("games/arena")).toEqual([{ reason: "UserNotCreated", message }]);

  await redis.stop();
  await expect(store.settingsFor("games/arena")).rejects.toMatchObject({ code: "StoreUnavailable" });
  keys.games_arena = "redis://own";
  await store.ensureUsers(["games/arena"]);
  expect(store.warnings("games/arena")).toEqual([]);
});
