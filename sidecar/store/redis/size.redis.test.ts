import { randomBytes } from "node:crypto";
import { expect, test } from "vitest";
import { limits } from "../../../common/limits.ts";
import { ContractScene, bytes, claimOf, snapshot } from "../contract/scene.ts";
import { RedisServer } from "../fixtures/redis-server.ts";
import { redisSubject, testFleet } from "../fixtures/redis-subject.ts";
import { retentionMs } from "../store.ts";
import { keyStem } from "./keys.ts";

const first = { id: "1", bytes: bytes("hello") };

async function claimAll(s: ContractScene, host, operation: string, keys: string[]) {
  const claims = keys.map((key) => claimOf(key, { first }));
  return (await s.store.claim(host, operation, claims)).map(({ epoch }, at) => ({ key: keys[at], epoch }));
}

const keysOf = (batch: number, count: number) => Array.from({ length: count }, (_, id) => `t/${batch}-${id}`);

test("the largest state comes back whole, and a renewal overtakes its upload", async () => {
  await using server = await RedisServer.start();
  await using subject = await redisSubject(server);
  const s = await ContractScene.open(subject);
  const object = await s.claim(s.a, "t/x");
  const state = randomBytes(limits.stateBytes);
  const saved = s.store.save(s.a, [[snapshot(object, "", { bytes: state })]]);
  expect(await Promise.race([saved.then(() => "save"), s.renew(s.a).then(() => "renewal")])).toBe("renewal");
  expect(await saved).toEqual(["saved"]);
  expect(state.equals((await s.claim(s.a, "t/x")).objects[0].snapshot.bytes)).toBe(true);
});

test("objects and hosts that have come and gone leave nothing behind", async () => {
  await using server = await RedisServer.start();
  await using subject = await redisSubject(server);
  const s = await ContractScene.open(subject);
  for (let batch = 0; batch < 10; batch++) {
    const host = await s.register(`host ${batch}`);
    const room = await s.claim(host, `room/${batch}`);
    const member = await s.member(host, `t/member ${batch}`, room, true);
    const objects = await claimAll(s, host, "create", keysOf(batch, 300));
    const saved = [member, ...objects.slice(0, 100)].map((object) => [snapshot(object, "state", { wakeful: true })]);
    await s.store.save(host, saved);
    const parked = objects
      .slice(100, 200)
      .map((object) => ({ objects: [object], backlog: bytes("queue"), crashed: false }));
    await s.store.park(host, parked);
    await s.store.end({ incarnation: host.incarnation, farewells: new Map([["a", bytes("bye")]]) });
    const orphans = await claimAll(s, s.a, `recover ${batch}`, [room.key, ...keysOf(batch, 300)]);
    await s.store.destroy(s.a, [...orphans, { key: member.key, epoch: orphans[0].epoch }]);
  }
  await subject.advance(retentionMs);
  await s.renew(s.a);
  const stem = keyStem(testFleet);
  expect((await server.admin.keys("*")).sort()).toEqual([`${stem}hosts`, `${stem}infos`, `${stem}meta`]);
});

test("ending a host, renewing and waking take as many commands for 5,000 objects as for 10", async () => {
  await using server = await RedisServer.start();
  const commandsWith = async (count: number) => {
    await using subject = await redisSubject(server);
    const s = await ContractScene.open(subject);
    await claimAll(s, s.a, "create", keysOf(0, count));
    await server.admin.config("RESETSTAT");
    await s.end(s.a);
    expect((await s.renew(s.b)).wakeful).toBe(count);
    expect(await s.store.wakeful(s.b, 5)).toHaveLength(5);
    return server.info("total_commands_processed");
  };
  expect(await commandsWith(5_000)).toBe(await commandsWith(10));
});

test("saving again takes as many commands for 1,000 objects as for 10, and a room of 10,000 fits one call", async () => {
  await using server = await RedisServer.start();
  await using subject = await redisSubject(server);
  const s = await ContractScene.open(subject);
  const objects = await claimAll(s, s.a, "create", keysOf(0, 10_000));
  const save = (count: number, text: string) =>
    s.store.save(s.a, [objects.slice(0, count).map((object) => snapshot(object, text, { wakeful: true }))]);
  const commandsWith = async (count: number) => {
    await server.admin.config("RESETSTAT");
    await save(count, "again");
    return server.info("total_commands_processed");
  };
  await save(10_000, "first");
  expect(await commandsWith(1_000)).toBe(await commandsWith(10));
  expect(await save(10_000, "last")).toEqual(["saved"]);
  expect(new Set(await server.admin.hvals(`${keyStem(testFleet)}snapshots`))).toEqual(new Set(["last"]));
});
