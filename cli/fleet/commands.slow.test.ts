import { expect, onTestFinished, test } from "vitest";
import { silentLog } from "../../common/log.ts";
import { recordingLog } from "../../sdk/fixtures/probes.ts";
import { defineRooms } from "../../sdk/fixtures/rooms.ts";
import { connect, defineActor, serve } from "../../sdk/index.ts";
import { counter, localFleet } from "../../sidecar/edge/fixtures/sidecars.ts";
import { freePort } from "../../sidecar/store/fixtures/redis-server.ts";
import { plugin } from "./fixtures/plugin.ts";

const anchor = defineActor({ type: "anchor", policy: "pinned", state: () => ({}), handlers: { ping() {} } });
const { player, room } = defineRooms();

/** Real sidecars, the first of which is the one that the commands are given. */
async function start() {
  const fleet = localFleet();
  const host = async (hostId, { weight, ...options } = {}) => {
    const sidecar = await fleet.sidecar({ hostId, appVersion: "v1", ...options });
    const types = { actors: [counter, anchor, player], spots: [room] };
    const app = await serve({ ...types, weight, socket: sidecar.socket, log: silentLog });
    onTestFinished(() => app.close());
    const objects = () => sidecar.admin.status().actors + sidecar.admin.status().spots;
    return { ...sidecar, app, objects };
  };
  const log = recordingLog();
  const a = await host("a", { log });
  const run = (...args) => plugin(["--address", a.address, ...args]);
  const json = async (...args) => {
    const { code, out, err } = await run(...args, "-o", "json");
    expect(code, out + err).toBe(0);
    return JSON.parse(out);
  };
  const fill = (count) => Promise.all(Array.from({ length: count }, (_, n) => add(`c${n}`)));
  const add = (id) => a.app.actor(counter, id).request("add", 1);
  return { fleet, host, a, log, run, json, fill, add };
}

test("status and hosts show every host as it is now, and name one that does not answer", async () => {
  const { fleet, host, a, run, json, fill } = await start();
  await fill(3);
  await a.app.actor(anchor, "x").request("ping");
  await host("b", { appVersion: "v2", weight: 2 });
  const caller = await connect({ socket: (await fleet.sidecar({ hostId: "c" })).socket, log: silentLog });
  onTestFinished(() => caller.close());
  expect(await json("status")).toMatchObject({
    hosts: { Serving: 2, Caller: 1 },
    versions: { v1: 1, v2: 1 },
    actors: 4,
    pinnedUnits: 1,
    problems: [],
  });
  expect((await run("hosts")).out).toMatch(
    /^a +Serving +v1 +1 +4 +4 +\d+ +1 +0 +127.*\nb +Serving +v2 +2 +0 .*\nc +Caller/m,
  );

  await host("d", { advertise: `127.0.0.1:${await freePort()}` });
  expect((await run("status")).out).toMatch(/^Problems +d: no sidecar answers at/m);
  expect(await json("rebalance")).toEqual({ plan: [], moves: [], leftOut: ["d"] });
});

test("an id with any characters is shown as text, and what is shown names it", async () => {
  const { host, run, json, add } = await start();
  const ids = [
    "\u001b]0;title\u0007\u001b[2J",
    "a\nb\0",
    "\u009b31m\u202e",
    " x ",
    'q"\\',
    "a/b",
    "$(id)",
    "방-1",
    "-n",
  ];
  for (const id of ids) await add(id);
  const b = await host("b");
  const keys = ids.map((id) => `counter/${id}`).sort();
  const unprintable = /[^\P{C}\n]/u;

  const [table, listed] = await Promise.all([run("objects"), run("objects", "counter", "-o", "json")]);
  expect(table.out + listed.out).not.toMatch(unprintable);
  expect(
    JSON.parse(listed.out)
      .objects.map(({ key }) => key)
      .sort(),
  ).toEqual(keys);
  const shown = table.out
    .trim()
    .split("\n")
    .slice(1)
    .map((line) => line.split(/ +Running/)[0]);
  expect(await json("move", ...shown, "--to", "b")).toMatchObject({ moves: [{ from: "a", targets: { b: 9 } }] });
  expect(b.objects()).toBe(9);

  const missing = await run("inspect", "counter/\u001b[2Jx");
  const stale = await run("destroy", keys[0], "--generation", "999");
  expect([missing.code, stale.code]).toEqual([1, 1]);
  expect(missing.err).toContain('NotFound: "counter/\\u001b[2Jx" does not exist');
  expect(stale.err).toContain("StaleGeneration");
  expect(stale.err).not.toMatch(unprintable);
});

test("objects reads past a page, and says when it stops early", async () => {
  const { json, fill } = await start();
  await fill(1_005);
  const all = await json("objects", "--limit", "0");
  expect([new Set(all.objects.map(({ key }) => key)).size, all.truncated]).toEqual([1_005, false]);
  expect(await json("objects", "--limit", "1", "--host", "a")).toMatchObject({ objects: [{}], truncated: true });
});

test("a member moves with its room, inspect asks the new owner, and both sides log the move", async () => {
  const { host, a, log, json } = await start();
  await a.app.spot(room, "r").create();
  await a.app.actor(player, "p").request("join", { id: "r" });
  await expect.poll(() => a.app.actor(player, "p").request("where")).toBe("r");
  const targetLog = recordingLog();
  await host("b", { log: targetLog });
  const before = await json("inspect", "player/p");
  expect(await json("move", "player/p")).toMatchObject({ moves: [{ moved: 1, targets: { b: 1 } }] });
  const after = await json("inspect", "player/p");
  expect(after).toMatchObject({ hostId: "b", spot: "room/r", phase: "running", unitObjects: ["room/r", "player/p"] });
  expect(after.epoch).toBeGreaterThan(before.epoch);
  expect(await json("move", "room/r", "--to", "b")).toEqual({ moves: [], alreadyThere: ["room/r"] });

  const { move, keys } = log.lines.find(({ message }) => message === "a wave has moved");
  expect([move, keys]).toEqual([expect.any(String), ["room/r"]]);
  expect(targetLog.lines.find(({ message }) => message === "a wave has arrived")).toMatchObject({ move, keys });

  await json("destroy", "room/r");
  expect((await json("objects")).objects).toEqual([expect.not.objectContaining({ spot: "room/r" })]);
});

test("a move that cannot happen says why without waiting, and changes nothing", async () => {
  const { host, a, run, add } = await start();
  await add("c");
  await a.app.actor(anchor, "x").request("ping");
  const failure = async (...args) => {
    const { code, out, err } = await run("move", ...args, "--timeout", "1h");
    return `${code} ${out}${err}`;
  };
  expect(await failure("counter/c")).toMatch(/^1 Blocked on a: TargetUnavailable: no other host of version v1/);
  await host("b");
  expect(await failure("anchor/x")).toMatch(/^1 Blocked on a: RelocationDisabled: anchor\/x is pinned/);
  expect(await failure("counter/c", "--to", "z")).toMatch(/^1 .*no host z. The hosts are a, b/);
  expect(await failure("counter/c", "counter/C")).toMatch(/^1 .*counter\/C does not exist/);
  expect(await failure("c")).toMatch(/^2 .*c is not TYPE\/ID/);
  expect(a.objects()).toBe(2);
});

test("destroy ends a running object, and a stored one whose type nobody serves", async () => {
  const { fleet, a, run, json, add } = await start();
  await Promise.all([add("live"), add("live"), add("parked")]);
  await json("destroy", "counter/live");
  expect(await add("live")).toBe(1);

  const entry = await fleet.sidecar({ hostId: "entry" });
  const caller = await connect({ socket: entry.socket, log: silentLog });
  onTestFinished(() => caller.close());
  await a.admin.shutdown();
  const through = ["--address", entry.address];
  expect((await run("objects", "counter", ...through)).out).toMatch(/^counter\/parked +Stored +- /m);
  expect((await run("move", "counter/parked", ...through)).err).toContain("is in the store");
  await json("destroy", "counter/parked", ...through);
  expect((await json("objects", "counter", ...through)).objects).toMatchObject([{ key: "counter/live" }]);
});

test("rebalance gives each host its share of objects by weight, within an app version", async () => {
  const { host, a, json, fill, add } = await start();
  await a.app.spot(room, "r").create();
  for (const id of ["p", "q", "r"]) {
    await a.app.actor(player, id).request("join", { id: "r" });
    await expect.poll(() => a.app.actor(player, id).request("where")).toBe("r");
  }
  await fill(36);
  const hosts = [a, await host("b"), await host("c", { weight: 2 }), await host("d", { appVersion: "v2" })];
  const loads = () => hosts.map(({ objects }) => objects());
  const plan = [
    { from: "a", to: "c", objects: 20 },
    { from: "a", to: "b", objects: 10 },
  ];
  expect(await json("rebalance", "--dry-run")).toMatchObject({ plan, moves: [] });
  expect(loads()).toEqual([40, 0, 0, 0]);
  expect(await json("rebalance")).toMatchObject({ plan });
  expect(loads()).toEqual([10, 10, 20, 0]);
  expect(await json("rebalance")).toMatchObject({ plan: [] });
  expect(await add("c0")).toBe(2);
});

test("drain shows progress on standard error, and exits with 0 only once the host is empty", async () => {
  const { host, a, run, fill } = await start();
  await fill(5);
  const b = await host("b", { appVersion: "v2" });
  const blocked = await run("drain", "--timeout", "200ms");
  expect([blocked.code, blocked.out]).toEqual([1, expect.stringMatching(/^Blocked: TargetUnavailable/m)]);
  const { code, out, err } = await run("drain", "a", "--target-version", "v2", "-o", "json");
  expect([code, JSON.parse(out)]).toMatchObject([0, { phase: "Completed", hosts: [{ hostId: "a", moved: 5 }] }]);
  expect(err).toContain("█ 100% 5 done, 0 left");
  expect([a.objects(), b.objects()]).toEqual([0, 5]);
  for (const flag of ["--delete", "--node=node-1"]) {
    expect(await run("drain", "b", flag)).toMatchObject({ code: 2, err: expect.stringContaining("need Kubernetes") });
  }
});

test.each([
  [["status"], 1, "kubectl is not on PATH"],
  [["-n", "games", "status", "--address", "127.0.0.1:1"], 2, "cannot be used with"],
  [["hosts", "-o", "yaml"], 2, "text, json"],
  [["drain"], 2, "exactly one of"],
  [["drain", "game-0", "--node", "node-1"], 2, "exactly one of"],
  [["drain", "-l", "app!=game"], 2, "is not LABEL=VALUE"],
])("%j is a mistake that is named", async (args, code, cause) => {
  expect(await plugin(args, { PATH: "" })).toEqual({ code, out: "", err: expect.stringContaining(cause) });
});

// Scripts read this output, and it is made from the commands' own types.
test("the JSON of each command keeps its field names", async () => {
  const { host, a, json, fill } = await start();
  await fill(4);
  await a.app.spot(room, "r").create();
  await a.app.actor(player, "p").request("join", { id: "r" });
  await expect.poll(() => a.app.actor(player, "p").request("where")).toBe("r");
  await host("b");
  const fields = (object) => Object.keys(object).sort().join(" ");

  const [status, hosts, objects, inspected] = await Promise.all([
    json("status"),
    json("hosts"),
    json("objects", "player"),
    json("inspect", "player/p"),
  ]);
  const rebalanced = await json("rebalance");
  const shown = { status, host: hosts.hosts[0], object: objects.objects[0], inspected, move: rebalanced.moves[0] };
  expect(Object.entries(shown).map(([name, object]) => `${name}: ${fields(object)}`)).toMatchInlineSnapshot(`
    [
      "status: actors fleet hosts objects pinnedUnits problems queuedMessages releases spots store types units versions",
      "host: actors address appVersion departing hostId load objects pinnedUnits queuedMessages revision spots state storeReachable types units weight",
      "object: epoch generation hostId key spot state",
      "inspected: appVersion durability epoch generation hostId isCut key members nextHandlers notes phase queuedMessages sessions source spot state stateVersion timers unitObjects value",
      "move: from moved pauseMaxMs targets",
    ]
  `);
});
