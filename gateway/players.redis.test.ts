import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { WebSocket } from "ws";
import { silentLog } from "../common/log.ts";
import { figure, fullLength, scaled, timingFlags } from "../e2e/processes/fixtures/pace.ts";
import { relocate } from "../e2e/processes/fixtures/scene.ts";
import { connect as connectClient } from "../sdk/client/node.ts";
import { openSession } from "../sdk/client/session.ts";
import { overWebSockets } from "../sdk/client/websocket.ts";
import { connect } from "../sdk/index.ts";
import { until } from "../sidecar/store/fixtures/redis-server.ts";
import { Arena, metric, terminate } from "./fixtures/arena.ts";

const rooms = fullLength ? 250 : 25;
const players = 8 * rooms;
const pace = fullLength ? [] : ["--think-ms=400"];

test(`${players} clients keep their sockets while every host is replaced twice, once in a slow move`, async () => {
  // A move is otherwise given up after 3 s of silence.
  const arena = await Arena.start(["--move-timeout=60s"]);
  const [a, b, ...gateways] = await Promise.all([
    arena.host("a"),
    arena.host("b"),
    arena.gateway("g"),
    arena.gateway("h"),
  ]);
  const clients = await arena.clients(gateways, rooms, ...pace);
  const round = 3 * players;

  const [c, d] = await Promise.all([arena.host("c"), arena.host("d")]);
  // Both are told before either has gone, as in a rollout, so that nothing moves from one to the other.
  await Promise.all([terminate(a), terminate(b)]);
  await clients.playOn(round);
  const e = await arena.host("e");
  await terminate(c);
  await clients.playOn(round);

  const stallMs = scaled(10_000);
  e.app.freeze();
  const leaving = relocate(d);
  await sleep(stallMs);
  await until("a request has waited that long", () => clients.progress.longestRequestMs > stallMs);
  expect((await d.admin.status({})).units).toBeGreaterThan(0);
  e.app.thaw();
  expect(await leaving).toMatchObject({ remaining: 0 });
  await terminate(d);
  await clients.playOn(round);

  const open = await Promise.all(gateways.map((gateway) => metric(gateway, "connections")));
  const verdict = await clients.stop();
  expect(verdict).toMatchObject({ resumes: 0 });
  expect(open[0] + open[1]).toBe(players);
  expect(verdict.fewestMoves).toBeGreaterThanOrEqual(2);
  expect(verdict.crossHostJoins).toBeGreaterThan(players / 4);
  figure("requests answered", verdict.replies, "");
  figure("broadcasts delivered", verdict.ticks, "");
  figure("joins across hosts", verdict.crossHostJoins, "");
});

test("clients resume with no gap or repeat when one gateway is terminated and another is killed", async () => {
  const arena = await Arena.start();
  const drain = ["--drain-delay=500ms", "--drain-spread=500ms"];
  const [a, , g, h, i] = await Promise.all([
    arena.host("a"),
    arena.host("b"),
    arena.gateway("g", ...drain),
    arena.gateway("h"),
    arena.gateway("i"),
  ]);
  const clients = await arena.clients([g, h, i], rooms, ...pace);

  const onFirst = await metric(g, "connections");
  expect(await g.app.terminate()).toBe(0);
  const haveAll = async (...gateways) => {
    const counts = await Promise.all(gateways.map((gateway) => metric(gateway, "connections")));
    return counts.reduce((sum, count) => sum + count) === players;
  };
  await until("its clients are elsewhere", () => haveAll(h, i));
  await clients.playOn(players);

  const onSecond = await metric(h, "connections");
  await Promise.all([h.app.kill(), h.child.kill(), terminate(a)]);
  await until("all are on the last gateway", () => haveAll(i));
  await clients.playOn(3 * players);
  // A client that loses the second gateway before it has resumed there counts once.
  const { resumes } = await clients.stop();
  expect(resumes).toBeGreaterThanOrEqual(Math.max(onFirst, onSecond, 1));
  expect(resumes).toBeLessThanOrEqual(onFirst + onSecond);
});

test("a client that stops reading loses its session, and holds up neither its room nor a drain", async () => {
  const arena = await Arena.start();
  // It is not to be dropped for its silence first.
  const [a, gateway, caller] = await Promise.all([
    arena.host("a"),
    arena.gateway("g", "--heartbeat=1m"),
    arena.fleet.startSidecar("caller"),
  ]);
  const clients = await arena.clients([gateway], 1, "--players-per-room=3", "--think-ms=50", "--tick-ms=33");
  const [room] = clients.rooms;
  let socket: WebSocket;
  const environment = overWebSockets(gateway.url, (url, protocol) => (socket = new WebSocket(url, protocol)));
  const stalled = await openSession({ credentials: "stalled" }, environment);
  const seated = new Promise((resolve) => stalled.on("seated", resolve));
  await stalled.actor("ledger-client").request("enter", { room, isShared: true, tickMs: 33 });
  await seated;
  socket.pause();

  const fleet = await connect({ socket: caller.socket, log: silentLog });
  onTestFinished(() => void fleet.close());
  const hooks = async () => (await fleet.actor("ledger-client", "stalled").request("audit")).hooks;
  await fleet.spot("ledger-table", room).request("weigh", 2_000);
  await Promise.all([arena.host("b"), clients.playOn(50)]);
  expect(await relocate(a)).toMatchObject({ remaining: 0 });
  await clients.playOn(50);
  expect(await hooks()).toEqual(["connect"]);

  await fleet.spot("ledger-table", room).request("weigh", 40_000);
  await until("the session is lost", async () => (await hooks()).includes("end"));
  socket.resume();
  expect((await stalled.closed).code).toBe("SessionLost");
  expect(await clients.stop()).toMatchObject({ resumes: 0 });
});

test.each(["app", "pod"])(
  "every client of a host keeps its session and socket when its %s is killed",
  async (victim) => {
    const arena = await Arena.start(timingFlags);
    const [a, gateway] = await Promise.all([arena.host("a"), arena.gateway("g")]);
    const logIn = (index) => connectClient(gateway.url, { credentials: `idle-${index}` });
    const sessions = await Promise.all(Array.from({ length: 50 }, (_, index) => logIn(index)));
    onTestFinished(() => sessions.forEach((session) => session.close()));
    const pushes = sessions.map(() => []);
    sessions.forEach((session, index) => session.on("stepped", (number) => pushes[index].push(number)));
    const askAll = (...call) => Promise.all(sessions.map((session) => session.actor("ledger-client").request(...call)));
    await askAll("step", 1);
    const b = await arena.host("b");

    const killedAt = performance.now();
    await Promise.all([victim === "pod" && a.child.kill(), a.app.kill()]);
    // These clients make no call, so nothing but the gateway's own watch can bring their Actors back.
    await until("the Actors are back", async () => (await b.admin.status({})).actors === sessions.length);
    await askAll("step", 2);
    figure(`the last client was answered after its ${victim} died`, performance.now() - killedAt, "ms");
    for (const books of await askAll("audit"))
      expect(books).toMatchObject({ steps: 2, faults: [], hooks: ["connect", "recover"] });
    expect(pushes).toEqual(sessions.map(() => [1, 2]));
    for (const session of sessions) expect([session.status, session.connections]).toEqual(["connected", 1]);
  },
);
