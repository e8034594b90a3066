import { buildSync } from "esbuild";
import { mkdtemp, rm } from "node:fs/promises";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { describe, expect, onTestFinished, test } from "vitest";
import { systemClock } from "../../common/clock.ts";
import { dialGrpc } from "../../common/grpc.ts";
import { silentLog } from "../../common/log.ts";
import { Child } from "../../e2e/processes/fixtures/child.ts";
import { AdminService, Mode } from "../../proto/gen/handover/admin/v1/admin_pb.ts";
import { startSidecar } from "../../sidecar/edge/index.ts";
import { defaultTimings } from "../../sidecar/settings.ts";
import { MemoryStore } from "../../sidecar/store/memory/memory-store.ts";
import { connect } from "../index.ts";

const appPath = join(import.meta.dirname, "../fixtures/straying-app.ts");
const quietAppPath = join(import.meta.dirname, "../fixtures/counter-app.ts");
const tsx = createRequire(import.meta.url).resolve("tsx/cli");

async function setUp(argsIn: (folder: string) => string[], timings = defaultTimings) {
  const folder = await mkdtemp(join(tmpdir(), "handover-"));
  const socket = join(folder, "a.sock");
  const options = { listen: "127.0.0.1:0", http: "127.0.0.1:0", prestopToken: "t", socket, timings, log: silentLog };
  const sidecar = await startSidecar({ ...options, store: new MemoryStore(systemClock, Math.random) });
  const app = new Child(argsIn(folder), { HANDOVER_SOCKET: socket });
  onTestFinished(() => Promise.all([app.kill(), sidecar.close(), rm(folder, { recursive: true })]).then(() => {}));
  await app.line("serving");
  const fleet = await connect({ socket, log: silentLog });
  onTestFinished(() => void fleet.close());
  const counter = fleet.actor("counter", "c");
  await counter.request("add", 1);
  const preStop = () => fetch(`http://${sidecar.httpAddress}/prestop`, { headers: { authorization: "Bearer t" } });
  return { sidecar, socket, app, fleet, counter, preStop };
}

test.each(["", "listens"])(
  "an error that stems from a turn is its object's, and the host goes on (%s)",
  async (listens) => {
    const { app, counter, sidecar } = await setUp(() => [appPath, listens]);
    for (const mistake of ["reject", "throwLater", "touchLater", "query"]) {
      await counter.request(mistake);
      const logged = JSON.parse(await app.line(`"handler":"${mistake}"`));
      expect(logged).toMatchObject({ level: 50, key: "counter/c", err: { stack: expect.any(String) } });
    }
    expect(await counter.request("add", 1)).toBe(2);
    const metrics = async () => (await fetch(`http://${sidecar.httpAddress}/metrics`)).text();
    await expect.poll(metrics).toContain("handover_stray_errors_total 4");
    expect(app.lines.filter((line) => /^un(caught|handled)/.test(line))).toHaveLength(listens ? 4 : 0);
  },
);

test("any other uncaught error has the host hand over, and then exit as Node would", async () => {
  const { app } = await setUp(() => [appPath]);
  app.process.kill("SIGHUP");
  expect(await app.exited).toBe(1);
  expect(app.output).toMatch(/SyntaxError.*parked$/s);
});

test("under the tsx command, SIGTERM hands over and exits", async () => {
  const { app } = await setUp(() => [tsx, appPath]);
  expect([await app.terminate(), app.lines.at(-1)]).toEqual([143, "parked"]);
});

test("after its preStop hook an app exits, even if its launcher passes no signal on", async () => {
  const { app, preStop } = await setUp(() => [appPath]);
  await preStop();
  expect([await app.exited, app.lines.at(-1)]).toEqual(["SIGTERM", "parked"]);
});

test.each([
  ["exits once the hook has come", true],
  ["with a hook of its own is left running", false],
])("when the operator has outrun the kubelet, an app %s", async (_, isHookCalled) => {
  const { app, sidecar, preStop } = await setUp(() => [appPath]);
  const operator = dialGrpc(AdminService, sidecar.address);
  onTestFinished(() => operator.close());
  await sidecar.admin.relocate({ mode: Mode.TERMINATION });
  const stopped = operator.shutdown({ timeoutMs: 30_000 });
  // Calls on one connection arrive in order, so the Shutdown is there before the hook.
  await operator.status({});
  await operator.status({});
  if (isHookCalled) await preStop();
  expect(await stopped).toMatchObject({ abandoned: 0 });
  expect(await (isHookCalled ? app.exited : Promise.race([app.exited, setTimeout(1_500, "running")]))).toBe(
    isHookCalled ? "SIGTERM" : "running",
  );
});

describe.each([
  ["has nothing open", "", 0, ["parked"]],
  ["has a listener", "after", 0, ["parked", "own listener"]],
  ["exits when its host has stopped", "exits", 3, ["parked"]],
])("after its preStop hook, an app that %s", (_, kind, status, last) => {
  test("waits for the kubelet's signal, and does not exit in its way", async () => {
    const { app, preStop } = await setUp(() => [quietAppPath, kind]);
    const startedAt = performance.now();
    await preStop();
    expect([await app.exited, app.lines.slice(1)]).toEqual([status, last]);
    expect(performance.now() - startedAt).toBeGreaterThan(990);
  });

  test("ends in its own way on that signal", async () => {
    const { app, preStop } = await setUp(() => [quietAppPath, kind]);
    await preStop();
    expect([await app.terminate(), app.lines.slice(1)]).toEqual([status, last]);
  });
});

test("an app that is bundled as an ES module serves", async () => {
  const { counter } = await setUp((folder) => {
    const outfile = join(folder, "app.mjs");
    buildSync({ entryPoints: [appPath], bundle: true, platform: "node", format: "esm", minify: true, outfile });
    return [outfile];
  });
  expect(await counter.request("add", 1)).toBe(2);
});

test("a gateway exits with its sidecar", async () => {
  const { sidecar, socket } = await setUp(() => [appPath]);
  const gateway = new Child([
    join(import.meta.dirname, "../../cli/main.ts"),
    "gateway",
    `--socket=${socket}`,
    "--listen=127.0.0.1:0",
  ]);
  onTestFinished(() => gateway.kill().then(() => {}));
  await gateway.line("listening");
  await sidecar.close();
  expect(await gateway.exited).toBe(0);
});

test("the object that blocks the app is set aside, and not the one whose large reply backs the link up", async () => {
  const { app, socket, sidecar, fleet, counter } = await setUp(() => [appPath], {
    ...defaultTimings,
    hangLimitMs: 4_000,
  });
  const restart = async (old) => {
    await old.kill();
    const next = new Child([appPath], { HANDOVER_SOCKET: socket });
    onTestFinished(() => next.kill().then(() => {}));
    await next.line("serving");
    return next;
  };
  const probe = async () => (await fetch(`http://${sidecar.httpAddress}/applivez`)).status;
  const culprit = fleet.actor("counter", "culprit");
  await culprit.request("add", 1);
  const watched = await restart(app);
  await Promise.all([counter, culprit].map((each) => each.request("add", 1)));
  expect(await probe()).toBe(200);
  await Promise.allSettled([counter.request("dump", 500_000), culprit.request("block")]);
  expect(await probe()).toBe(503);
  await restart(watched);
  expect([await probe(), await counter.request("add", 1)]).toEqual([200, 3]);
  await expect(culprit.request("add", 1)).rejects.toMatchObject({ code: "SetAside" });
});
