import { once } from "node:events";
import { mkdirSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { WebSocket } from "ws";
import { handover } from "../../e2e/processes/fixtures/fleet.ts";
import { until } from "../../sidecar/store/fixtures/redis-server.ts";
import { appSource, source, startDev, tagSource } from "./fixtures/project.ts";

vi.setConfig({ testTimeout: 180_000 });

const sdk = `import { defineActor, serve } from ${JSON.stringify(source("sdk/index.ts"))};`;

test("in a workspace each package has its own aliases, and a sibling's files reload", async () => {
  const aliases = `{ "compilerOptions": { "paths": { "@/*": ["./src/*"] } }, "include": ["src"] }`;
  const { dev, folder, write, caller } = startDev(
    {
      "server/package.json": `{ "type": "module" }`,
      "server/tsconfig.json": `{ "files": [], "references": [{ "path": "./tsconfig.app.json" }] }`,
      "server/tsconfig.app.json": aliases,
      "server/src/tag.ts": tagSource("server"),
      "server/src/app.ts": `${sdk}
        import { tag } from "@/tag";
        import { tag as shared } from "rules";
        const add = (self) => [tag, shared, ++self.state.total].join();
        await serve({ actors: [defineActor({ type: "counter", state: () => ({ total: 0 }), handlers: { add } })] });`,
      "rules/package.json": `{ "type": "module", "exports": "./src/index.ts" }`,
      "rules/tsconfig.json": aliases,
      "rules/src/index.ts": `export { tag } from "@/tag.js";`,
      "rules/src/tag.ts": tagSource("rules"),
    },
    [],
    "server/src/app.ts",
  );
  mkdirSync(join(folder, "node_modules"));
  symlinkSync("../rules", join(folder, "node_modules/rules"));
  await dev.line("v1 is serving");
  const counter = (await caller()).actor("counter", "a");
  expect(await counter.request("add")).toBe("server,rules,1");

  rmSync(join(folder, "rules/src"), { recursive: true });
  write("rules/src/index.ts", `export { tag } from "@/later.ts";`);
  await dev.line("v1 is still running");
  write("rules/src/later.ts", tagSource("later"));
  await dev.line("is serving: 1 unit moved");
  expect(await counter.request("add")).toBe("server,later,2");
});

test("files that the app writes, at its start or while it runs, neither reload it nor hold up a save", async () => {
  const before = `
    const { appendFileSync, promises, writeFileSync } = await import("node:fs");
    process.chdir(import.meta.dirname);
    await promises.writeFile("settings.json", JSON.stringify({ suffix: "", at: Date.now() }));
    (await import("node:child_process")).execSync('echo "export default $$" | tee made.ts > unused.ts');
    await import("./made.ts");
    setInterval(() => {
      appendFileSync("data/log.txt", "line");
      writeFileSync("snapshot.js", String(Date.now()));
    }, 20);
    await new Promise((resolve) => setTimeout(resolve, 300));`;
  const { dev, write } = startDev({ "app.ts": appSource({ before }), "data/map.txt": "" }, ["--watch", "./data"]);
  await dev.line("v1 is serving");
  write("data/map.txt", "sea");
  await dev.line("v2 is serving");
  expect(dev.lines.filter((line) => line.endsWith(" changed"))).toEqual([expect.stringContaining("map.txt")]);
  expect(dev.output).toMatch(/the app writes .*settings\.json itself/);
});

test("a save ends an endless loop in a handler, in a timer and at import time, and state is kept", async () => {
  const app = ({ inHandler = "", inTimer = "", atImport = "" }) => `${sdk}
    ${atImport}
    await serve({ actors: [defineActor({
      type: "counter",
      state: () => ({ total: 0 }),
      handlers: {
        add: (self) => ++self.state.total,
        spin() { ${inHandler} },
        wind: (self) => self.timers.set("ring", { afterMs: 50 }),
      },
      timers: { async ring(self) { ${inTimer}; self.state.total += 10; } },
      client: { calls: { add: true } },
    })], authenticate: () => ({ actors: [{ type: "counter", id: "ann" }] }) });`;
  const { dev, write, caller, client } = startDev({ "app.ts": app({ inHandler: "for (;;);" }) });
  await dev.line("v1 is serving");
  const session = await client();
  const add = () => session.actor("counter").request("add");
  const counter = (await caller()).actor("counter", "ann");
  expect(await add()).toBe(1);

  const spun = counter.request("spin").catch(({ code }) => code);
  expect(await dev.line("v1 has been busy")).toMatch(/spin .*app\.ts:8/);
  write("app.ts", app({ atImport: `console.log("importing"); for (;;);` }));
  await dev.line("importing");
  write("app.ts", app({ inTimer: `console.log("ringing"); for (;;) await 0` }));
  await dev.line("v3 is serving");
  expect([await spun, await add()]).toEqual(["OutcomeUnknown", 2]);

  await counter.request("wind");
  await dev.line("ringing");
  write("app.ts", app({}));
  await dev.line("v4 is serving");
  await expect.poll(add, { timeout: 60_000 }).toBeGreaterThan(12);
  expect(dev.output.match(/v\d was stuck/g)).toEqual(["v1 was stuck", "v3 was stuck"]);
  expect([session.connections, session.status]).toEqual([1, "connected"]);
});

/** Finds the app and speaks to it as Chrome and VS Code do. */
async function attach(address) {
  const [target] = await until("the inspector answers", async () =>
    (await fetch(`http://${address}/json/list`)).json(),
  );
  expect(target.webSocketDebuggerUrl).toContain(address);
  const socket = new WebSocket(target.webSocketDebuggerUrl);
  onTestFinished(() => socket.terminate());
  const heard = [];
  socket.on("message", (data) => heard.push(JSON.parse(data)));
  const closed = once(socket, "close");
  await once(socket, "open");
  let lastId = 0;
  const post = async (method, params) => {
    const id = ++lastId;
    socket.send(JSON.stringify({ id, method, params }));
    return (await until(method, () => heard.find((message) => message.id === id))).result;
  };
  await post("Debugger.enable");
  const paused = async () =>
    (await until("a pause", () => heard.find(({ method }) => method === "Debugger.paused"))).params;
  return { post, paused, closed };
}

test("a breakpoint outlasts every timeout and a save, the port outlasts the reload, and the fleet commands work", async () => {
  const app = (tag) => `${sdk}
    await serve({ actors: [defineActor({
      type: "counter",
      turnTimeoutMs: 3_000,
      state: () => ({ total: 0 }),
      handlers: {
        ask: (self) => self.actor("counter", "b").request("add", undefined, { timeoutMs: 3_000 }),
        async add(self) {
          await new Promise((resolve) => setTimeout(resolve, 1));
          debugger;
          await new Promise((resolve) => setTimeout(resolve, 50));
          return "${tag} " + ++self.state.total;
        },
      },
    })] });`;
  const { dev, write, caller, printed } = startDev({ "app.ts": app("old") }, ["--inspect-port", "0"]);
  await dev.line("v1 is serving");
  const port = await printed("debuggers attach to ");
  const reach = (await printed("handover objects ")).split(" ");
  const inspect = async () =>
    JSON.parse((await handover(["inspect", "counter/b", ...reach, "-o", "json"])).output.replace(/(?<=\n\}).*/s, ""));
  const counter = (await caller()).actor("counter", "a");
  expect(await counter.request("ask")).toBe("old 1");

  const first = await attach(port);
  const asked = counter.request("ask", undefined, { timeoutMs: 120_000 });
  const [{ callFrameId }] = (await first.paused()).callFrames;
  const held = sleep(4_500);
  const seen = await first.post("Debugger.evaluateOnCallFrame", { callFrameId, expression: "self.state.total" });
  expect(seen.result.value).toBe(1);
  write("app.ts", app("new"));
  await dev.line("v1 stands at a breakpoint");
  expect(await inspect()).toMatchObject({ source: "store", value: { total: 1 }, nextHandlers: ["add"] });
  await held;
  await first.post("Debugger.resume");
  expect(await asked).toBe("old 2");
  await dev.line("v2 is serving");
  await first.closed;
  expect(await inspect()).toMatchObject({ hostId: "v2", source: "memory", value: { total: 2 } });

  const second = await attach(port);
  const again = counter.request("ask");
  await second.paused();
  await second.post("Debugger.resume");
  expect(await again).toBe("new 3");
  expect(dev.output).not.toMatch(/timed out|busy|stuck|cannot take over/);
});
