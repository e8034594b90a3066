import { expect, test } from "vitest";
import { limits } from "../../common/limits.ts";
import { until } from "../../sidecar/store/fixtures/redis-server.ts";
import { figure, fullLength } from "./fixtures/pace.ts";
import { expectClean, heapMiB, Scene, unitsOn } from "./fixtures/scene.ts";

async function medianLatencyMs(call) {
  const times = [];
  while (times.length < 101) {
    const startedAt = performance.now();
    await call();
    times.push(performance.now() - startedAt);
  }
  return times.sort((x, y) => x - y)[50];
}

test("a sender that floods a slow Actor is told Overloaded, memory stays flat and other Actors answer", async () => {
  const scene = await Scene.start();
  const a = await scene.host("a");
  const load = await scene.load();
  const callOther = () => scene.probe("other").request("echo", 1);
  figure("another Actor's latency before a flood", await medianLatencyMs(callOther), "ms");

  const ballast = new Uint8Array(16 * 2 ** 10);
  const outcomes = { accepted: 0 };
  const stop = new AbortController();
  const flood = async (mebibytes) => {
    for (let sent = 0; sent < mebibytes; sent++) {
      for (let i = 0; i < 64; i++) {
        scene
          .probe("slow")
          .send("dawdle", { delayMs: 20, ballast }, { timeoutMs: 120_000, signal: stop.signal })
          .then(
            () => outcomes.accepted++,
            ({ code }) => (outcomes[code] = (outcomes[code] ?? 0) + 1),
          );
      }
      await callOther();
    }
    return Promise.all([a.child, a.app, scene.callerSidecar.child].map(heapMiB));
  };
  // The mailbox and the sender's hold are full after 100 MiB.
  const full = await flood(150);
  const later = await flood(300);
  figure("another Actor's latency in a flood", await medianLatencyMs(callOther), "ms");

  expect(Object.keys(outcomes)).toEqual(["accepted", "Overloaded"]);
  expect((await a.admin.status({})).queuedMessages).toBeLessThan(limits.mailboxMessages);
  for (const [i, name] of ["the host's sidecar", "the host's app", "the sender's sidecar"].entries()) {
    figure(`${name} in a flood, after 150 MiB`, full[i], "MiB");
    figure(`${name} in a flood, after 450 MiB`, later[i], "MiB");
    expect(later[i] - full[i], name).toBeLessThan(30);
  }
  stop.abort();
  expectClean(await load.stop());
});

test(
  "creating and destroying a million ids leaves the store and the sidecar no larger",
  { timeout: 900_000 },
  async () => {
    const scene = await Scene.start();
    const a = await scene.host("a");
    const { admin: redis } = scene.fleet.redis;
    let made = 0;
    const churn = async (count) => {
      const last = made + count;
      const work = async () => {
        while (made < last) await (await scene.probe(`id-${made++}`).create()).destroy();
      };
      await Promise.all(Array.from({ length: 512 }, work));
      await until("the host is empty", async () => (await unitsOn(a)) === 0);
      const sizeOf = async (key) => {
        const command = { hash: "hlen", set: "scard", zset: "zcard" }[await redis.type(key)];
        return [key, await redis[command](key)];
      };
      return {
        entries: Object.fromEntries(await Promise.all((await redis.keys("*")).map(sizeOf))),
        heaps: await Promise.all([a.child, a.app, scene.callerSidecar.child].map(heapMiB)),
      };
    };
    const count = fullLength ? 1_000_000 : 40_000;
    const before = await churn(10_000);
    const startedAt = performance.now();
    const after = await churn(count);
    figure(`creating and destroying ${count} ids`, (performance.now() - startedAt) / 1000, "s");

    expect(after.entries).toEqual(before.entries);
    for (const [i, name] of ["the host's sidecar", "the host's app", "the caller's sidecar"].entries()) {
      figure(`growth of ${name}`, after.heaps[i] - before.heaps[i], "MiB");
      // Less than one key for each id.
      expect.soft(after.heaps[i] - before.heaps[i], name).toBeLessThan(1.5);
    }
  },
);
