import { expect, test } from "vitest";
import { Outcome } from "../../proto/gen/handover/admin/v1/admin_pb.ts";
import { until } from "../../sidecar/store/fixtures/redis-server.ts";
import { notesOf, relocate, Scene } from "./fixtures/scene.ts";

const isFull = { code: "StoreUnavailable", message: expect.stringContaining("the store is full") };

test("Redis full: what needs room fails and says why, and hosts register, move, park, wake and destroy", async () => {
  const scene = await Scene.start();
  const { admin } = scene.fleet.redis;
  const a = await scene.host("a");
  for (const id of ["p", "doomed"]) await scene.probe(id).request("save", "before");
  await admin.config("SET", "maxmemory", 1);

  await expect(scene.probe("p").request("save", "while full")).rejects.toThrow("the store is full");
  await expect(scene.probe("new").request("note", "first")).rejects.toMatchObject(isFull);
  expect(a.child.output).toContain("the store is full");

  await admin.call("client", "kill", "type", "pubsub");
  await until("the host is back", () => a.child.output.includes("connected to the store again"));
  await scene.probe("doomed").destroy();
  const b = await scene.host("b");
  expect(await relocate(a)).toMatchObject({ outcome: Outcome.RELOCATED });
  await b.admin.shutdown({ timeoutMs: 20_000 });
  await scene.host("c");
  const woken = await scene.report("p");
  expect([woken.host, woken.recovered, notesOf(woken)]).toEqual(["c", undefined, ["before", "while full"]]);

  await admin.config("SET", "maxmemory", 0);
  await scene.probe("new").request("save", "with room");
});
