import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { silentLog } from "../../common/log.ts";
import { ContractScene, leaseMs, long, patched, snapshot, text } from "../../sidecar/store/contract/scene.ts";
import { RedisServer } from "../../sidecar/store/fixtures/redis-server.ts";
import { redisSubject, testFleet } from "../../sidecar/store/fixtures/redis-subject.ts";
import { released, unpack } from "./released.ts";

test(`patches wait until ${released.version} has left a fleet, and keep it out until they are gone`, async () => {
  const folder = await mkdtemp(join(tmpdir(), "handover-upgrade-"));
  onTestFinished(() => rm(folder, { recursive: true }));
  await unpack(released.commit, join(folder, "release"));
  const release = await import(join(folder, "release/sidecar/store/index.ts"));
  await using server = await RedisServer.start();
  await using subject = await redisSubject(server);
  const s = await ContractScene.open(subject);
  const oldStore = await release.openRedisStore({ url: server.url, fleet: testFleet, log: silentLog });
  onTestFinished(() => oldStore.close());
  const registerOld = async (incarnation) => {
    const { era } = await oldStore.register({ incarnation, info: new Uint8Array(), leaseMs });
    return { incarnation, era, barrier: 0 };
  };

  await registerOld("first");
  const object = await s.claim(s.a, "t/x");
  await s.store.save(s.a, [[snapshot(object, long(""))]]);
  const patch = (host = s.a) => s.store.save(host, [[patched(object, 1, "", "patched")]]);
  expect(await patch()).toEqual(["unpatched"]);
  await oldStore.end({ incarnation: "first" });
  // In a new era, a host of the release may be one that the store has forgotten.
  await s.restart();
  const a = await s.comeBack(s.a, { ended: ["b", "c"] });
  expect(await patch(a)).toEqual(["unpatched"]);
  await s.store.assert(a, [], true);
  expect(await patch(a)).toEqual(["saved"]);
  await expect(registerOld("second")).rejects.toThrow("stored in format 2, and this release reads 1");

  await s.park(a, [], { objects: [{ ...object, snapshot: snapshot(object, long("parked")) }] });
  const claims = [{ key: "t/x", create: false, appVersion: "v1" }];
  const [{ objects }] = await oldStore.claim(await registerOld("second"), "back", claims);
  expect(text(objects[0].snapshot.bytes)).toBe(long("parked"));
  expect(await server.admin.keys("*patches")).toEqual([]);
});
