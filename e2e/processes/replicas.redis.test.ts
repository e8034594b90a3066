import { expect, test } from "vitest";
import { startSentinelGroup } from "../../sidecar/store/fixtures/redis-groups.ts";
import { until } from "../../sidecar/store/fixtures/redis-server.ts";
import { Scene } from "./fixtures/scene.ts";

test("with --confirm-replicas, a save waits while the replica is away, and the host says why", async () => {
  await using group = await startSentinelGroup();
  const scene = await Scene.start({ redisUrl: group.url, flags: ["--confirm-replicas=1"] });
  const a = await scene.host("a");
  await scene.probe("p").request("save", "before");

  group.replica.freeze();
  const saved = scene.probe("p").request("save", "while away");
  const logged = until("the cause is logged", () => a.child.output.includes("0 of the 1 required replicas"));
  expect(await Promise.race([saved, logged.then(() => "logged")])).toBe("logged");
  group.replica.thaw();
  await saved;
  expect(await scene.report("p")).toMatchObject({ host: "a" });
});
