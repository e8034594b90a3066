import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { systemClock } from "../common/clock.ts";
import { silentLog } from "../common/log.ts";
import { startSidecar } from "../sidecar/edge/index.ts";
import { MemoryStore } from "../sidecar/store/memory/memory-store.ts";
import { recordingLog } from "./fixtures/probes.ts";
import { connect, defineActor, serve } from "./index.ts";

const counter = defineActor({
  type: "counter",
  state: () => ({ total: 0 }),
  handlers: { add: (self, amount) => (self.state.total += amount) },
});

async function setUp() {
  const folder = await mkdtemp(join(tmpdir(), "handover-"));
  onTestFinished(() => rm(folder, { recursive: true }));
  const store = new MemoryStore(systemClock, Math.random);
  const socketOf = (name) => join(folder, `${name}.sock`);
  async function sidecar(name) {
    const started = await startSidecar({
      listen: "127.0.0.1:0",
      socket: socketOf(name),
      store,
      log: silentLog,
      hostId: name,
    });
    onTestFinished(() => started.close());
    return started;
  }
  async function app(name, listener = "") {
    const env = { HANDOVER_SOCKET: socketOf(name) };
    const child = spawn(process.execPath, [join(import.meta.dirname, "fixtures/counter-app.ts"), listener], { env });
    onTestFinished(() => void child.kill("SIGKILL"));
    let output = "";
    child.stdout.on("data", (chunk) => (output += chunk));
    const closed = once(child, "close");
    await vi.waitUntil(() => output.includes("serving"), { timeout: 30_000 });
    return { child, ended: async () => ({ status: await closed, lines: output.trim().split("\n") }) };
  }
  return { socketOf, sidecar, app };
}

test("a missing sidecar is an error that names it", async () => {
  const { socketOf } = await setUp();
  await expect(connect({ socket: socketOf("none"), log: silentLog })).rejects.toMatchObject({
    code: "SidecarUnavailable",
    message: expect.stringContaining(socketOf("none")),
  });
  vi.stubEnv("HANDOVER_SOCKET", undefined);
  await expect(serve({ actors: [counter] })).rejects.toThrow(/set HANDOVER_SOCKET/);
});

test("serve waits for a sidecar that is late, and close delivers what was sent and keeps the state", async () => {
  const { socketOf, sidecar } = await setUp();
  const log = recordingLog();
  const serving = serve({ actors: [counter], socket: socketOf("a"), log, waitMs: 50_000 });
  await vi.waitUntil(() => log.lines.some(({ message }) => message === "waiting for the sidecar"), { timeout: 30_000 });
  await sidecar("a");
  const host = await serving;
  const fleet = await connect({ socket: socketOf("a") });
  void fleet.actor(counter, "c").send("add", 5);
  await fleet.close();
  await expect(fleet.actor(counter, "c").request("add", 1)).rejects.toMatchObject({ code: "Closed" });
  await host.close();

  await sidecar("b");
  const next = await serve({ actors: [counter], socket: socketOf("b") });
  expect(await next.actor(counter, "c").request("add", 0)).toBe(5);
  await next.close();
});

test.each([
  ["none", [null, "SIGTERM"], []],
  ["before", [0, null], ["own listener"]],
  ["after", [0, null], ["own listener"]],
])(
  "SIGTERM empties the host and then takes its course (the app's own listener: %s)",
  async (listener, status, last) => {
    const { socketOf, sidecar, app } = await setUp();
    await Promise.all([sidecar("a"), sidecar("b")]);
    const { child, ended } = await app("a", listener);
    const fleet = await connect({ socket: socketOf("b") });
    await fleet.actor(counter, "c").request("add", 5);
    const next = await serve({ actors: [counter], socket: socketOf("b") });
    child.kill("SIGTERM");
    expect(await ended()).toEqual({ status, lines: ["serving", "moved", ...last] });
    expect(await fleet.actor(counter, "c").request("add", 1)).toBe(6);
    await fleet.close();
    await next.close();
  },
);

test("after a Shutdown nothing keeps the process alive", async () => {
  const { sidecar, app } = await setUp();
  const { admin } = await sidecar("a");
  const { ended } = await app("a");
  await admin.shutdown({});
  expect((await ended()).status).toEqual([0, null]);
});

test("SIGTERM is not held once the sidecar is gone", async () => {
  const { sidecar, app } = await setUp();
  const started = await sidecar("a");
  const { child, ended } = await app("a");
  await started.close();
  child.kill("SIGTERM");
  expect((await ended()).status).toEqual([null, "SIGTERM"]);
});
