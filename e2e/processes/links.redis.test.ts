import { expect, onTestFinished, test } from "vitest";
import { freePort } from "../../sidecar/store/fixtures/redis-server.ts";
import { figure } from "./fixtures/pace.ts";
import { TcpProxy } from "./fixtures/proxy.ts";
import { expectClean, goesOn, Scene } from "./fixtures/scene.ts";

test("connections between sidecars that break, or fall silent, lose nothing", async () => {
  const scene = await Scene.start();
  const port = await freePort();
  const proxy = await TcpProxy.start(port);
  onTestFinished(() => proxy.stop());
  const flags = ["--listen", `127.0.0.1:${port}`, "--advertise", proxy.address];
  await Promise.all([scene.host("a", { flags }), scene.host("b")]);
  const load = await scene.load({ timeoutMs: 60_000 });

  for (let i = 0; i < 5; i++) {
    expect(proxy.reset()).toBe(true);
    await goesOn(load);
  }
  proxy.silence();
  await goesOn(load);
  figure("silent connections, slowest call", expectClean(await load.stop()).pauseMs.max, "ms");
});
