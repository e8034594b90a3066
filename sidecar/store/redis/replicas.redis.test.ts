import { setTimeout as sleep } from "node:timers/promises";
import { expect, test as serial } from "vitest";
import { ContractScene, claimOf, snapshot, text } from "../contract/scene.ts";
import { RedisServer } from "../fixtures/redis-server.ts";
import { openStore, redisSubject, testFleet } from "../fixtures/redis-subject.ts";
import { fleetAclRules } from "./keys.ts";

// Each has servers of its own, and mostly waits for them.
const test = serial.concurrent;
const lacksReplicas = { code: "StoreUnavailable", message: expect.stringContaining("0 of the 1 required replicas") };

async function openScene(program: "redis-server" | "valkey-server" = "redis-server") {
  const [primary, replica] = await Promise.all([RedisServer.start({ program }), RedisServer.start({ program })]);
  await replica.follow(primary);
  await primary.admin.call("acl", "setuser", "arena", "on", ">secret", ...fleetAclRules(testFleet));
  const subject = await redisSubject(primary, { confirmReplicas: 1, username: "arena", password: "secret" });
  const stop = () => Promise.all([subject.store.close(), primary.stop(), replica.stop()]);
  return Object.assign(await ContractScene.open(subject), { primary, replica, [Symbol.asyncDispose]: stop });
}

test.each([
  ["save", (s, object) => s.store.save(s.a, [[snapshot(object, "state")]])],
  ["renewal", (s) => s.renew(s.a)],
  ["claim", (s) => s.store.claim(s.a, "claim", [claimOf("t/y")])],
  ["swap", (s, object) => s.store.swap(s.b, "swap", "a", [{ objects: [object] }])],
  ["park", (s, object) => s.park(s.a, [object])],
  ["destroy", (s, object) => s.store.destroy(s.a, [object])],
  ["discard", (s, object) => s.store.discard(s.b, object)],
  ["death mark", (s, _, beat) => s.store.end({ incarnation: "c", unless: { caller: s.a, beat } })],
])("a %s is unanswered until the replica has it, also when it is repeated on a new connection", async (_, call) => {
  await using s = await openScene();
  const [object, beat] = [await s.claim(s.a, "t/x"), await s.beat(s.a, "c")];
  s.replica.freeze();
  await expect(call(s, object, beat)).rejects.toMatchObject(lacksReplicas);
  await s.subject.reconnect();
  await expect(call(s, object, beat)).rejects.toMatchObject(lacksReplicas);
  s.replica.thaw();
  await call(s, object, beat);
});

test.each(["redis-server", "valkey-server"] as const)(
  "on %s, lookups pass calls that wait, and what was answered survives a failover",
  async (program) => {
    await using s = await openScene(program);
    const object = await s.claim(s.a, "t/x");
    s.replica.freeze();
    const waiting = [s.store.save(s.a, [[snapshot(object, "state")]]), s.claim(s.a, "t/y")];
    const others = sleep(50).then(() => s.locate(s.a, "t/x"));
    expect(await Promise.race([...waiting, others.then(() => "others")])).toBe("others");
    s.replica.thaw();
    await Promise.all(waiting);
    await s.primary.kill();
    await s.replica.promote();
    expect(text(await s.replica.admin.hgetBuffer(`handover:{${testFleet}}:snapshots`, "t/x"))).toBe("state");
  },
);

test("a host that died with the primary can be marked dead at once, which settles the era", async () => {
  await using s = await openScene();
  await s.primary.admin.call("debug", "change-repl-id");
  const [a, b] = [await s.comeBack(s.a), await s.comeBack(s.b)];
  for (const host of [a, b]) await s.store.assert(host, [], true);
  expect(await s.settled(a)).toBe(false);
  expect(await s.store.end({ incarnation: "c", unless: { caller: a, beat: await s.beat(a, "c") } })).toBe(true);
  expect(await s.settled(a)).toBe(true);
});

test("a count that is no whole number is refused, and only a count above 0 needs the right to WAIT", async () => {
  await using server = await RedisServer.start();
  const user = { url: server.url, username: "arena", password: "secret" };
  await server.admin.call("acl", "setuser", "arena", "on", ">secret", ...fleetAclRules(testFleet), "-wait");
  await (await openStore(user)).close();
  const refusal = (text) => ({ code: "InvalidArgument", message: expect.stringContaining(text) });
  await expect(openStore({ ...user, confirmReplicas: 1 })).rejects.toMatchObject(refusal("'wait'"));
  for (const confirmReplicas of [-1, 0.5, NaN]) {
    await expect(openStore({ ...user, confirmReplicas })).rejects.toMatchObject(refusal("whole number"));
  }
});
