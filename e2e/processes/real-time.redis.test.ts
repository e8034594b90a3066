import { availableParallelism } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import { silentLog } from "../../common/log.ts";
import { Arena } from "../../gateway/fixtures/arena.ts";
import { connect as connectClient } from "../../sdk/client/node.ts";
import { connect } from "../../sdk/index.ts";
import { defaultTimings } from "../../sidecar/settings.ts";
import { until } from "../../sidecar/store/fixtures/redis-server.ts";
import { Market } from "./fixtures/market.ts";
import { figure, fullLength, scaled } from "./fixtures/pace.ts";
import { tickHz } from "./fixtures/race.ts";
import { trader } from "./fixtures/trader.ts";

// Every test here runs with the default timings.

const appProgram = fileURLToPath(new URL("fixtures/race-app.ts", import.meta.url));
const rooms = 8;
/** The promised figures hold as they are with FULL_LENGTH=1, which needs a quiet machine. */
const slack = fullLength ? 1 : 3;

async function startHost({ fleet }, name) {
  const sidecar = await fleet.startSidecar(name);
  const app = fleet.startApp(sidecar, [appProgram]);
  await app.line("serving");
  return { ...sidecar, app };
}

/** A client that is in its room, with all that it has seen there. */
async function startRacer({ url }, id) {
  const session = await connectClient(url, { credentials: id });
  onTestFinished(() => session.close());
  const racer = { id, session, me: session.actor("racer"), frames: [], rewoundAt: [] };
  session.on("frame", (frame) => racer.frames.push({ ...frame, atMs: performance.now() }));
  session.onRewind(() => racer.rewoundAt.push(racer.frames.length));
  await racer.me.request("enter");
  await until(`${id} is in its room`, () => racer.frames.length > 0);
  return racer;
}

const startRacers = (gateway, seat) =>
  Promise.all(Array.from({ length: rooms }, (_, room) => startRacer(gateway, `r${room}.${seat}`)));

/** The indexes of the frames that do not follow the one before. */
const breaksIn = (frames) => [...frames.keys()].filter((i) => i > 0 && frames[i].tick !== frames[i - 1].tick + 1);

function expectUndisturbed({ session, frames, rewoundAt }) {
  expect([session.status, session.connections, rewoundAt, breaksIn(frames)]).toEqual(["connected", 1, [], []]);
}

const incarnationsOf = (hosts) =>
  Promise.all(hosts.map(async ({ admin }) => (await admin.status({})).host.incarnation));

test("a host is frozen for good: its rooms are back within 5 s, at most 30 ticks behind, on the same sockets", async () => {
  const arena = await Arena.start();
  const [a, gateway] = await Promise.all([startHost(arena, "a"), arena.gateway("gateway")]);
  const racers = [...(await startRacers(gateway, 0)), ...(await startRacers(gateway, 1))];
  await Promise.all([startHost(arena, "b"), startHost(arena, "c")]);
  await until("the rooms have run a while", () => racers.every(({ frames }) => frames.length > 5 * tickHz));

  const frozenAt = performance.now();
  for (const child of [a.child, a.app]) child.freeze();
  const isElsewhere = ({ host }) => host !== "a";
  await until("the rooms run elsewhere", () => racers.every(({ frames }) => frames.filter(isElsewhere).length > 10));

  const returns = racers.map(({ session, frames, rewoundAt }) => {
    const first = frames.findIndex(isElsewhere);
    expect([session.status, session.connections, rewoundAt]).toEqual(["connected", 1, [first]]);
    expect(breaksIn(frames).filter((index) => index !== first)).toEqual([]);
    return { afterMs: frames[first].atMs - frozenAt, ticksBack: frames[first - 1].tick + 1 - frames[first].tick };
  });
  const worst = (name) => Math.max(...returns.map((each) => each[name]));
  figure("frozen host, until its last room reached its clients", worst("afterMs"), "ms");
  figure("frozen host, the furthest that a room went back", worst("ticksBack"), "ticks");
  expect(worst("afterMs")).toBeLessThan(5_000 * slack);
  expect(worst("ticksBack")).toBeLessThanOrEqual(tickHz * slack);
});

test("every core is saturated for a minute: no host is marked dead", async () => {
  const arena = await Arena.start();
  const pods = await Promise.all([arena.gateway("gateway"), ...["a", "b", "c"].map((name) => startHost(arena, name))]);
  const racers = await startRacers(pods[0], 0);
  const incarnations = await incarnationsOf(pods);

  const spin = () => arena.fleet.startProgram("spinner", ["--eval", "for (;;);"]);
  const spinners = Array.from({ length: 4 * availableParallelism() }, spin);
  await sleep(scaled(60_000));
  expect(await Promise.all(spinners.map((spinner) => spinner.kill()))).toEqual(spinners.map(() => "SIGKILL"));

  await Promise.all(racers.map(({ me }) => me.request("input")));
  expect(await incarnationsOf(pods)).toEqual(incarnations);
  racers.forEach(expectUndisturbed);
});

test("Redis is away for 5 minutes: rooms keep their rate, and nothing is lost", { timeout: 480_000 }, async () => {
  const awayMs = fullLength ? 300_000 : 1.25 * defaultTimings.leaseMs;
  const arena = await Arena.start();
  const [gateway, callerSidecar, ...hosts] = await Promise.all([
    arena.gateway("gateway"),
    arena.fleet.startSidecar("caller"),
    ...["a", "b", "c"].map((name) => startHost(arena, name)),
  ]);
  const caller = await connect({ socket: callerSidecar.socket, log: silentLog });
  onTestFinished(() => void caller.close());
  const [stayers, leavers] = [await startRacers(gateway, 0), await startRacers(gateway, 1)];
  const market = new Market(caller);
  await until("trade has begun", () => market.answered > 500);
  const incarnations = await incarnationsOf(hosts);

  arena.fleet.redis.freeze();
  const frozenAt = performance.now();
  let inputs = 0;
  const playUntil = async (share) => {
    for (; performance.now() < frozenAt + share * awayMs; inputs++) {
      for (const { me } of stayers) me.send("input");
      await sleep(100);
    }
  };
  await playUntil(0.2);
  const answered = market.answered;
  const unstored = caller.actor(trader, "t0").request("receive", { number: -1, amount: 0 }, { timeoutMs: 2_000 });
  const failure = unstored.catch((error) => error.message);
  for (const { me } of leavers.slice(rooms / 2)) me.send("leave");
  await playUntil(1);
  await until("the rooms have had every input", () =>
    stayers.every(({ id, frames }) => frames.at(-1).inputs[id] === inputs),
  );
  const seconds = (performance.now() - frozenAt) / 1_000;
  const rates = stayers.map(({ frames }) => frames.filter(({ atMs }) => atMs > frozenAt).length / seconds);
  expect(market.answered).toBe(answered);
  arena.fleet.redis.thaw();

  figure("Redis away, the slowest room's rate", Math.min(...rates), "Hz");
  expect(Math.min(...rates)).toBeGreaterThan(tickHz * (1 - 0.05 * slack));
  expect(await failure).toContain("store");
  for (const { me } of stayers) expect(await me.request("report")).toMatchObject({ inputs });
  for (const { me } of leavers.slice(rooms / 2))
    await until("it has left", async () => !(await me.request("report")).room);
  await until("trade goes on", () => market.answered > answered + 200);
  const { gold, faults } = await market.close();
  expect([gold, faults.slice(0, 10)]).toEqual([Market.gold, []]);
  [...stayers, ...leavers].forEach(expectUndisturbed);
  expect(await incarnationsOf(hosts)).toEqual(incarnations);
});
