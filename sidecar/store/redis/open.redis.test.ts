import { inspect } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { makeCertificate } from "../fixtures/certificate.ts";
import { startClusterGroup, startSentinelGroup } from "../fixtures/redis-groups.ts";
import { RedisServer, freePort } from "../fixtures/redis-server.ts";
import { openStore, testFleet } from "../fixtures/redis-subject.ts";
import { fleetAclRules, keyStem } from "./keys.ts";

const registration = { incarnation: "a", info: new Uint8Array(), leaseMs: 20_000 };

async function expectFailure(options: Parameters<typeof openStore>[0], code: string, cause: string) {
  const error = await openStore(options).then(
    (store) => store.close(),
    (caught) => caught,
  );
  expect(error).toMatchObject({ code, message: expect.stringContaining(cause) });
  expect(inspect(error, { depth: null })).not.toContain("hunter");
}

async function expectUsable(options: Parameters<typeof openStore>[0]) {
  const store = await openStore(options);
  expect(await store.register(registration)).toHaveProperty("era");
  await store.close();
  await expect(store.register(registration)).rejects.toThrow("has been closed");
}

test("a server that is down or silent is unavailable, in every topology", async () => {
  await using server = await RedisServer.start();
  const at = `:hunter2@127.0.0.1:${server.port}`;
  const urls = [`redis://${at}`, `redis+sentinel://${at}/main`, `redis+cluster://${at}`];
  server.freeze();
  await Promise.all(urls.map((url) => expectFailure({ url }, "StoreUnavailable", "no answer")));
  await server.kill();
  for (const url of urls) await expectFailure({ url }, "StoreUnavailable", "ECONNREFUSED");
});

test("a missing or wrong password is named and never printed", async () => {
  await using server = await RedisServer.start({ config: ["requirepass hunter2"] });
  const { url } = server;
  const wrong = url.replace("://", "://:hunter3@");
  await expectFailure({ url }, "InvalidArgument", "needs a password");
  await expectFailure({ url: wrong }, "InvalidArgument", "refused the user name or password");
  await expectFailure({ url, password: "hunter2\n" }, "InvalidArgument", "white space");
  await expectUsable({ url: wrong, password: "hunter2" });
});

test("a fleet's ACL user reaches that fleet and no other", async () => {
  await using server = await RedisServer.start();
  const user = { url: server.url, username: "arena", password: "hunter2" };
  await server.admin.call("acl", "setuser", "arena", "on", ">hunter2", ...fleetAclRules("games/a*"));
  await expectUsable({ ...user, fleet: "games/a*" });
  for (const fleet of ["games/a", "games/ab", "games/a*}:x"]) {
    await expectFailure({ ...user, fleet }, "InvalidArgument", "NOPERM");
  }
  await server.admin.call("acl", "setuser", "arena", "-zadd");
  await expectFailure({ ...user, fleet: "games/a*" }, "InvalidArgument", "may not run zadd");
  await server.admin.call("acl", "setuser", "arena", "+zadd", "resetchannels");
  await expectFailure({ ...user, fleet: "games/a*" }, "InvalidArgument", "may not run publish on the channel");
});

test("fleets, prefixes and databases keep their data apart", async () => {
  await using server = await RedisServer.start();
  const places = [{}, { fleet: "games/other" }, { keyPrefix: "" }, { url: `${server.url}/1` }];
  for (const [index, place] of places.entries()) {
    const store = await openStore({ url: server.url, ...place });
    const incarnation = `host ${index}`;
    const { era } = await store.register({ ...registration, incarnation });
    expect((await store.hosts({ incarnation, era, barrier: 0 }, 0)).hosts).toMatchObject([{ incarnation }]);
    await store.close();
  }
  await expectFailure({ url: `${server.url}/99` }, "InvalidArgument", "DB index");
});

test("an eviction policy that can drop our keys is refused, without CONFIG", async () => {
  await using server = await RedisServer.start({ config: ["rename-command CONFIG hidden"] });
  await server.admin.call("hidden", "set", "maxmemory-policy", "allkeys-lru");
  await expectFailure({ url: server.url }, "InvalidArgument", '"allkeys-lru", which can drop live objects');
  await server.admin.call("hidden", "set", "maxmemory-policy", "volatile-lru");
  await expectUsable({ url: server.url });
});

test("another stored format is refused, and left alone", async () => {
  await using server = await RedisServer.start();
  await expectUsable({ url: server.url });
  const meta = `${keyStem(testFleet)}meta`;
  expect(await server.admin.hget(meta, "format")).toBe("1");
  await server.admin.hset(meta, "format", 3);
  await expectFailure({ url: server.url }, "InvalidArgument", "stored in format 3, and this release reads up to 2");
  expect(await server.admin.hget(meta, "format")).toBe("3");
});

test("a URL of the wrong kind says which kind is right", async () => {
  await using group = await startSentinelGroup();
  await using node = await RedisServer.start({ config: ["cluster-enabled yes", `cluster-port ${await freePort()}`] });
  const plain = `127.0.0.1:${group.primary.port}`;
  await expectFailure({ url: group.sentinel.url }, "InvalidArgument", "use redis+sentinel://");
  await expectFailure({ url: node.url }, "InvalidArgument", "use redis+cluster://");
  await expectFailure({ url: group.replica.url }, "StoreUnavailable", "is a replica");
  await expectFailure({ url: `${group.url}x` }, "InvalidArgument", 'no primary named "mainx"');
  await expectFailure({ url: `redis+cluster://${plain}` }, "InvalidArgument", "cluster support disabled");
  await expectFailure({ url: `redis+sentinel://${plain}/main` }, "InvalidArgument", "unknown command 'sentinel'");
});

test("a Sentinel that lacks the primary's name is passed over, and is no mistake while another may have it", async () => {
  await using group = await startSentinelGroup();
  await using blank = await RedisServer.start({ sentinel: true });
  const url = group.url.replace("://", `://127.0.0.1:${blank.port},`);
  await expectUsable({ url });
  await group.sentinel.kill();
  await expectFailure({ url }, "StoreUnavailable", `the Sentinel at 127.0.0.1:${group.sentinel.port} is unavailable`);
});

test("a Cluster node with no address is the one that was asked, and one with an unknown address is named", async () => {
  await using group = await startClusterGroup();
  const prefer = (type) => group.primary.admin.config("SET", "cluster-preferred-endpoint-type", type);
  await prefer("unknown-endpoint");
  await expectUsable({ url: group.url });
  await prefer("hostname");
  await expectFailure({ url: group.url }, "InvalidArgument", "has no cluster-announce-hostname");
});

test("Sentinels have a password of their own, and one that is down is passed over", async () => {
  await using group = await startSentinelGroup({ config: ["requirepass hunter2"] });
  const url = group.url.replace("://", `://127.0.0.1:${group.replica.port},`);
  await group.replica.kill();
  await expectFailure({ url }, "InvalidArgument", "needs a password");
  await expectUsable({ url: `${url}?sentinelPassword=hunter2` });
});

test.each([
  ["standalone", (options) => RedisServer.start(options)],
  ["Sentinel", startSentinelGroup],
  ["Cluster", startClusterGroup],
])("TLS checks the server's certificate, and is never left out silently: %s", async (_, start) => {
  const { config, tls, remove } = await makeCertificate();
  onTestFinished(remove);
  await using servers = await start({ tls: config });
  const { url } = servers;
  const plain = url.replace("rediss", "redis");
  await expectFailure({ url }, "InvalidArgument", "self-signed certificate");
  await expectFailure({ url, tls: { ...tls, servername: "other" } }, "InvalidArgument", "does not match");
  await expectFailure({ url, tls: { ca: tls.ca } }, "InvalidArgument", "certificate required");
  await expectFailure({ url: plain }, "StoreUnavailable", "tried without TLS");
  await expectFailure({ url: plain, tls }, "InvalidArgument", "does not start with rediss");
  await expectUsable({ url, tls });
});
