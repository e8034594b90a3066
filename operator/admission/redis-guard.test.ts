import { expect, test } from "vitest";
import { deleting, host } from "../fixtures/objects.ts";
import { costOfRedisEviction, costOfUninstall } from "./redis-guard.ts";

test.each([costOfRedisEviction, costOfUninstall])("%o counts hosts until they have ended, and no gateway", (costOf) => {
  const gateway = host("gateway", { labels: { "app.kubernetes.io/component": "gateway" } });
  const idle = [gateway, host("done", { ended: true }), host("bare", { hasSidecar: false })];
  expect(costOf(idle)).toBeUndefined();
  expect(costOf([...idle, host("leaving", deleting)])).toMatch(/^RedisInUse: .* games\/arena\. /);
  expect(costOf("g f e d c b a a".split(" ").map((name) => host(name, { fleet: name })))).toContain(
    "a, b, c, d, e and 2 more",
  );
});
