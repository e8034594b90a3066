import { expect, test, vi } from "vitest";
import { handover } from "../../e2e/processes/fixtures/fleet.ts";
import { until } from "../../sidecar/store/fixtures/redis-server.ts";
import { appSource, startDev, tagSource } from "./fixtures/project.ts";

vi.setConfig({ testTimeout: 180_000 });

test("every way of saving reloads, under a client that keeps its socket and loses no call", async () => {
  const { dev, write, writeAtomically, client, caller, pids, untilRunning } = startDev();
  await dev.line("v1 is serving");
  const session = await client();
  let total = 0;
  const answers = (wanted) =>
    until(`${wanted} answers`, async () => {
      const [tag, count] = (await session.actor("counter").request("add")).split(" ");
      expect.soft(Number(count)).toBe(++total);
      return tag === wanted;
    });
  const fleet = await caller();
  await answers("old");

  writeAtomically("lib/tag.ts", tagSource("renamed"));
  await answers("renamed");
  await dev.line("v2 is serving: 1 unit moved");

  write("lib/tag.ts", `export { tag } from "../deep/new/name.ts";`);
  write("deep/new/name.ts", tagSource("several"));
  await answers("several");

  writeAtomically("settings.json", `{ "suffix": "+json" }`);
  await answers("several+json");

  const started = pids().length;
  write("app.ts", appSource({ before: "await new Promise((resolve) => setTimeout(resolve, 600_000));" }));
  await until("the slow version starts", () => pids().length > started);
  write("app.ts", appSource());
  write("lib/tag.ts", tagSource("meanwhile"));
  await answers("meanwhile+json");

  expect(await fleet.actor("counter", "ann").request("add")).toBe(`meanwhile+json ${total + 1}`);
  expect([session.connections, session.status]).toEqual([1, "connected"]);
  await untilRunning(2);
  expect(dev.output).not.toContain("did not call serve()");
});

test("code that cannot take over leaves the old host running, and says why", async () => {
  const { dev, write, caller, untilRunning } = startDev();
  await dev.line("v1 is serving");
  const fleet = await caller();
  const add = () => Promise.all(["counter", "other"].map((type) => fleet.actor(type, "a").request("add")));
  await add();
  const failingMigration = `stateVersion: 2, migrate: { from: { 1: () => { throw new Error("no way"); } } },`;
  const mistakes = [
    [{ before: "const = ;" }, /app\.ts:\d+.*v2 exited with code 1 while starting/s],
    [{ after: `throw new Error("after serve");` }, /after serve.*v3 exited with code 1 while starting/s],
    [{ options: "stateVersion: 2," }, /v4 cannot take over: StateIncompatible: .*counter/],
    [{ options: failingMigration }, /v5 cannot take over from v1: .*no way/],
    [{ typePrefix: "new-" }, /v6 cannot take over from v1: TargetUnavailable: .*counter/],
  ];
  for (const [index, [mistake, cause]] of mistakes.entries()) {
    write("app.ts", appSource(mistake));
    await until("it gives up", () => dev.output.split("v1 is still running").length === index + 2);
    expect(dev.output).toMatch(cause);
    expect(await add()).toEqual([`old ${index + 2}`, index + 2]);
  }
  await untilRunning(2);

  write("app.ts", appSource({ options: "stateVersion: 2, migrate: { from: { 1: () => ({ total: 100 }) } }," }));
  await dev.line("v7 is serving: 2 units moved");
  expect(await add()).toEqual(["old 101", 7]);
});

test("when neither version can hold all the state both run, and the next save takes over from both", async () => {
  const { dev, write, caller, untilRunning } = startDev();
  await dev.line("v1 is serving");
  const fleet = await caller();
  const add = (id) => fleet.actor("counter", id).request("add");
  await Promise.all([add("a"), add("b"), add("b")]);
  const migrating = (how) => appSource({ options: `stateVersion: 2, migrate: { from: { 1: (saved) => ${how} } },` });
  write("app.ts", migrating(`{ if (saved.total === 1) return saved; throw new Error("no way"); }`));
  await dev.line("v1 and v2 are still running");

  write("app.ts", migrating("saved"));
  await dev.line("v3 is serving: 2 units moved");
  expect([await add("a"), await add("b")]).toEqual(["old 2", "old 3"]);
  await untilRunning(2);
});

test("it waits for a save after a failed first start and after a crash, and pinned objects keep their state", async () => {
  const pinned = appSource({ options: `policy: "pinned",` });
  const { dev, write, caller, pids, untilRunning } = startDev({ "package.json": "{}", "app.ts": pinned });
  await dev.line("Save a file to try again");
  expect(dev.output).toContain(`needs "type": "module"`);
  write("package.json", `{ "type": "module" }`);
  await dev.line("v2 is serving");
  const counter = (await caller()).actor("counter", "a");
  expect(await counter.request("add")).toBe("old 1");

  write("lib/tag.ts", tagSource("new"));
  await dev.line("v3 is serving");
  await untilRunning(2);
  expect(await counter.request("add")).toBe("new 2");

  process.kill(pids().at(-2), "SIGKILL");
  await dev.line("v3 got SIGKILL");
  write("lib/tag.ts", tagSource("again"));
  await dev.line("v4 is serving");
  expect(await counter.request("add")).toBe("again 3");
});

test.each([
  ["SIGINT", 0],
  ["SIGKILL", "SIGKILL"],
])("%s in the middle of a reload leaves no process", async (signal, ending) => {
  const stubborn = `process.on("SIGTERM", () => {});`;
  const { dev, write, untilRunning } = startDev({ "app.ts": appSource({ before: stubborn }) });
  await dev.line("v1 is serving");
  write("app.ts", appSource({ before: `${stubborn} await new Promise(() => {});` }));
  await untilRunning(4);
  dev.process.kill(signal);
  await untilRunning(0);
  expect(await dev.exited).toBe(ending);
});

test("an app that never serves is given up, and a missing one is named", async () => {
  const { dev } = startDev({ "app.ts": "setInterval(() => {}, 1000);" }, ["--timeout", "500ms"]);
  await dev.line("v1 did not call serve() within 0.5 s");
  expect(await handover(["dev", "nowhere.ts"])).toEqual({ code: 2, output: expect.stringContaining(`"nowhere.ts"`) });
});

test("a handler that throws is shown with its stack, as text", async () => {
  const { dev, caller } = startDev({ "lib/tag.ts": "export const tag = Symbol();" });
  await dev.line("v1 is serving");
  await expect((await caller()).actor("counter", "a").request("add")).rejects.toMatchObject({ code: "HandlerFailed" });
  await expect.poll(() => dev.output).toMatch(/\[handover\] a handler threw.*\n +at .*app\.ts:\d+/s);
});

test("each path given to --watch reloads", async () => {
  const { dev, write } = startDev({ "map.txt": "", "levels/1.txt": "" }, ["--watch", "./map.txt", "./levels"]);
  await dev.line("v1 is serving");
  write("map.txt", "sea");
  await dev.line("v2 is serving");
  write("levels/2.txt", "cave");
  await until("the folder counts", () => dev.output.includes("2.txt"));
});

test("a CommonJS app reloads for the files that it loads", async () => {
  const app = appSource().replace("await serve", "void serve");
  const { dev, write, caller } = startDev({ "package.json": "{}", "app.ts": app });
  await dev.line("v1 is serving");
  write("settings.json", `{ "suffix": "+json" }`);
  await dev.line("v2 is serving");
  expect(await (await caller()).actor("counter", "a").request("add")).toBe("old+json 1");
});

test("a pinned object is not parked for code that cannot read it", async () => {
  const pinned = `policy: "pinned",`;
  const { dev, write, client } = startDev({ "app.ts": appSource({ options: pinned }) });
  await dev.line("v1 is serving");
  const counter = (await client()).actor("counter");
  expect(await counter.request("add")).toBe("old 1");

  write("app.ts", appSource({ options: `${pinned} stateVersion: 2,` }));
  await until("v2 is judged", () => /v2 (is serving|cannot)/.test(dev.output));
  expect(dev.output).toMatch(/v2 cannot take over: StateIncompatible: .*counter/);
  await dev.line("v1 is still running");
  write("app.ts", appSource({ options: pinned, typePrefix: "new-" }));
  await until("v3 is judged", () => /v3 (is serving|cannot)/.test(dev.output));
  expect(dev.output).toMatch(/v3 cannot take over from v1: TargetUnavailable: .*counter/);
  expect(dev.output).not.toContain("HandoverError");
  expect(await counter.request("add")).toBe("old 2");
});

test("a room with members moves beside a pinned object", async () => {
  const app = (migration) => `
    import { defineActor, defineSpot, serve } from ${JSON.stringify(new URL("../../sdk/index.ts", import.meta.url).href)};
    const state = () => ({});
    const room = defineSpot({ type: "room", state, handlers: {}, ${migration} });
    const player = defineActor({
      type: "player",
      state,
      handlers: { sit: (self) => self.join(self.spot(room, "r"), undefined, { orCreate: true }) },
      onJoined: () => console.log("seated"),
    });
    const pin = defineActor({ type: "pin", policy: "pinned", state, handlers: { start() {} } });
    await serve({ actors: [player, pin], spots: [room] });`;
  const { dev, write, caller } = startDev({ "app.ts": app("") });
  await dev.line("v1 is serving");
  const fleet = await caller();
  await fleet.actor("player", "ann").request("sit");
  await dev.line("seated");
  await fleet.actor("pin", "a").request("start");
  write("app.ts", app(`stateVersion: 2, migrate: { from: { 1: () => { throw new Error("no way"); } } },`));
  await until("v2 is judged", () => /v2 (is serving|cannot)/.test(dev.output));
  expect(dev.output).toMatch(/v2 cannot take over from v1: .*no way/);
});

test("a migration that would split a value between a room and its member is refused, with both paths", async () => {
  const app = (migration) => `
    import { defineActor, defineSpot, serve } from ${JSON.stringify(new URL("../../sdk/index.ts", import.meta.url).href)};
    const room = defineSpot({
      type: "room",
      state: () => ({}),
      onJoined(self, member) {
        self.state.leader = member.state.body;
        console.log("seated");
      },
      handlers: { isOne: (self) => self.state.leader === self.members.get("ann").state.body },
    });
    const player = defineActor({
      type: "player",
      state: () => ({ body: { health: 100 } }),
      handlers: { sit: (self) => self.join(self.spot(room, "r"), undefined, { orCreate: true }) },
      ${migration}
    });
    await serve({ actors: [player], spots: [room] });`;
  const { dev, write, caller } = startDev({ "app.ts": app("") });
  await dev.line("v1 is serving");
  const fleet = await caller();
  await fleet.actor("player", "ann").request("sit");
  await dev.line("seated");
  write("app.ts", app("stateVersion: 2, migrate: { from: { 1: (saved) => saved } },"));
  await until("v2 is judged", () => /v2 (is serving|cannot)/.test(dev.output));
  expect(dev.output).toMatch(/v2 cannot take over from v1: .*room\/r: state\.leader and player\/ann: state\.body/);
  expect(await fleet.spot("room", "r").request("isOne")).toBe(true);
});
