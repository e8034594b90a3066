import { cp, mkdtemp, rm, symlink } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, onTestFailed, test } from "vitest";
import { freePort, until } from "../../sidecar/store/fixtures/redis-server.ts";
import { checkout } from "../drivers/driver.ts";
import { handover, ProcessFleet } from "../processes/fixtures/fleet.ts";
import { released, unpack } from "./released.ts";

const hostProgram = "e2e/upgrade/fixtures/ledger-host.ts";
const folder = await mkdtemp(join(tmpdir(), "handover-upgrade-"));
const release = join(folder, "release");
/** The release's ledger on the working tree's SDK, as a game is once it has raised its dependency. */
const raised = join(folder, "raised");

beforeAll(async () => {
  for (const tree of [release, raised]) {
    await unpack(released.commit, tree);
    await cp(join(checkout, hostProgram), join(tree, hostProgram));
  }
  await rm(join(raised, "sdk"), { recursive: true });
  await symlink(join(checkout, "sdk"), join(raised, "sdk"));
});
afterAll(() => rm(folder, { recursive: true }));

const latest = (load, event) => JSON.parse(load.lines.findLast((line) => line.includes(`"${event}"`)) ?? "{}");

test(`a fleet under load rolls from ${released.version} to the working tree, sidecars and gateways before apps`, async () => {
  await using fleet = await ProcessFleet.start();
  onTestFailed(() => console.log(fleet.logs()));
  const apps = [];
  const startHost = async (name, sidecarTree, appTree) => {
    const flags = [`--app-version=${appTree === release ? 1 : 2}`];
    const sidecar = await fleet.startSidecar(name, { tree: sidecarTree, flags });
    const app = fleet.startApp(sidecar, [join(appTree, hostProgram), name]);
    await app.line("serving");
    apps.push(app);
    return { sidecar, app };
  };
  const startGateway = async (name, tree, address) => {
    const sidecar = await fleet.startSidecar(name, { tree });
    const flags = [`--listen=${address}`, "--drain-delay=100ms", "--drain-spread=500ms"];
    const app = fleet.startApp(sidecar, [join(tree, "cli/main.ts"), "gateway", ...flags]);
    await app.line('"listening"');
    return { sidecar, app };
  };
  const stopPod = async ({ sidecar, app }) => {
    await app.terminate();
    expect(await sidecar.child.terminate()).toBe(0);
  };
  // Half of the rooms of each ledger are PerActor.
  const startCaller = async (name, sidecarTree, appTree) => {
    const workload = ["--actors=40", "--rooms=8", "--players-per-room=4", "--in-flight=16", "--think-ms=30"];
    const sidecar = await fleet.startSidecar(name, { tree: sidecarTree });
    const load = fleet.startApp(sidecar, [join(appTree, "ledger/run.ts"), ...workload]);
    await load.line('"ready"');
    return load;
  };

  const doors = [`127.0.0.1:${await freePort()}`, `127.0.0.1:${await freePort()}`];
  const [a, b, oldGateway] = await Promise.all([
    startHost("a", release, release),
    startHost("b", release, release),
    startGateway("old-gateway", release, doors[0]),
  ]);
  // Nobody upgrades a player's page, so the clients stay on the release.
  const players = fleet.startProgram("clients", [
    join(release, "ledger/sessions/run.ts"),
    ...doors.map((address) => `ws://${address}`),
    "--rooms=6",
    "--players-per-room=4",
    "--think-ms=100",
    "--hop-chance=0.15",
  ]);
  const callers = [await startCaller("old-caller", release, release)];
  await players.line('"ready"');

  /** Holds the fleet as it is until calls have gone on, and players have changed rooms across hosts. */
  const playOn = async () => {
    const counts = () => [
      (latest(players, "progress").crossHostJoins ?? 0) / 25,
      ...callers.map((load) => (latest(load, "progress").completed ?? 0) / 500),
    ];
    const before = counts();
    await until("the load goes on", () => counts().every((count, index) => count >= before[index] + 1));
  };
  /** As a Deployment does it. The old pod's objects spread over both other hosts, so that versions have to mix. */
  const replace = async (pod, name, appTree) => {
    const next = await startHost(name, checkout, appTree);
    expect((await pod.sidecar.admin.status({})).units).toBeGreaterThan(0);
    await stopPod(pod);
    await playOn();
    return next;
  };

  await playOn();
  const c = await replace(a, "c", release);
  for (const [host, why] of [
    ["b", "0.1.0 sidecar"],
    ["c", "0.1.0 SDK"],
  ]) {
    const ask = async (...args) => (await handover([...args, `--address=${c.sidecar.address}`])).output;
    // An object may change hosts between the two commands.
    await until(`inspect names the ${why}`, async () => {
      const [, key] = /^(\S+) +Running/m.exec(await ask("objects", `--host=${host}`, "--limit=1"));
      return new RegExp(`state = .*${why}|${why}.*state = `, "s").test(await ask("inspect", key));
    });
  }
  await startGateway("new-gateway", checkout, doors[1]);
  await stopPod(oldGateway);
  await playOn();
  const d = await replace(b, "d", release);

  callers.push(await startCaller("new-caller", checkout, raised));
  await replace(c, "e", raised);
  await replace(d, "f", raised);

  const codes = await Promise.all([players, ...callers].map((load) => load.terminate()));
  const sessions = latest(players, "verdict");
  expect([sessions.violations, sessions.losses, sessions.ended]).toEqual([[], [], {}]);
  expect(sessions.resumes).toBeGreaterThanOrEqual(6 * 4);
  expect(sessions.fewestMoves).toBeGreaterThanOrEqual(2);
  for (const verdict of callers.map((load) => latest(load, "verdict"))) {
    expect(verdict).toMatchObject({ violations: [], clean: true, failed: 0, recoveries: 0 });
    expect(["e", "f"]).toEqual(expect.arrayContaining(Object.keys(verdict.hosts)));
    expect(verdict.joins).toBeGreaterThan(8 * 4);
  }
  expect(codes).toEqual([0, 0, 0]);
  expect(apps.flatMap(({ lines }) => lines.filter((line) => /"level":("error"|50)/.test(line)))).toEqual([]);
});

test(`an app that is upgraded before its sidecar is told so by ${released.version}`, async () => {
  await using fleet = await ProcessFleet.start();
  const app = fleet.startApp(await fleet.startSidecar("a", { tree: release }), [join(raised, hostProgram), "a"]);
  expect(await app.exited).toBe(1);
  expect(app.output).toContain("the sidecar expects a Hello of protocol 1, and got 2");
});
