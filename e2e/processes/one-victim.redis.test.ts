import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import { silentLog } from "../../common/log.ts";
import { Arena, terminate } from "../../gateway/fixtures/arena.ts";
import { connect as connectClient } from "../../sdk/client/node.ts";
import { connect } from "../../sdk/index.ts";
import { ignore } from "../../sdk/link/calls.ts";
import { defaultTimings } from "../../sidecar/settings.ts";
import { until } from "../../sidecar/store/fixtures/redis-server.ts";
import { handover } from "./fixtures/fleet.ts";
import { figure, fullLength, scaled } from "./fixtures/pace.ts";

const appProgram = fileURLToPath(new URL("fixtures/tavern-app.ts", import.meta.url));
const mistakes = ["reject", "touchLater", "changeLater", "neverEnd", "spoil", "hide", "leak", "work"];
const roundMs = 250;
const limitMs = scaled(defaultTimings.hangLimitMs);
/** The promised figures hold as they are with FULL_LENGTH=1, which needs a quiet machine. */
const slack = fullLength ? 1 : 3;

/** A client at a table of its own. It keeps the ledger: every round once and in order, and every drink counted once. */
async function seat({ url }, id) {
  const session = await connectClient(url, { credentials: id });
  onTestFinished(() => session.close());
  const guest = { session, round: 0, heardAt: 0, longestGapMs: 0, faults: [] };
  session.on("round", ({ round, leak }) => {
    if (round !== ++guest.round || leak !== undefined) guest.faults.push(`${id} heard round ${round} with ${leak}`);
    if (guest.heardAt > 0) guest.longestGapMs = Math.max(guest.longestGapMs, performance.now() - guest.heardAt);
    guest.heardAt = performance.now();
  });
  const drink = async () => {
    for (let wanted = 1; ; wanted++, await sleep(1_000)) {
      const drinks = await session.actor("guest").request("drink");
      if (drinks !== wanted) guest.faults.push(`${id} had ${String(drinks)} drinks, and not ${wanted}`);
    }
  };
  drink().catch(({ code }) => guest.faults.push(`${id}: ${code}`));
  return guest;
}

test("one room makes every mistake during rollouts, and 200 others do not notice", { timeout: 420_000 }, async () => {
  const arena = await Arena.start([`--hang-limit=${limitMs}ms`]);
  let names = 0;
  const startHost = async () => {
    const sidecar = await arena.fleet.startSidecar(`host${++names}`);
    const app = arena.fleet.startApp(sidecar, [appProgram]);
    await app.line("serving");
    return { ...sidecar, app };
  };
  let [host, gateway, callerSidecar] = await Promise.all([
    startHost(),
    arena.gateway("gateway"),
    arena.fleet.startSidecar("caller"),
  ]);
  const caller = await connect({ socket: callerSidecar.socket, log: silentLog });
  onTestFinished(() => void caller.close());
  const brawl = await caller.spot("brawl", "b").create();
  const guests = [];
  while (guests.length < 200)
    guests.push(...(await Promise.all(Array.from({ length: 20 }, (_, i) => seat(gateway, `t${guests.length + i}`)))));
  const allHeardSince = (atMs) => until("every table plays", () => guests.every(({ heardAt }) => heardAt > atMs));
  const takeLongestPause = () =>
    Math.max(...guests.map((guest) => [guest.longestGapMs, (guest.longestGapMs = 0)][0])) - roundMs;
  await allHeardSince(performance.now());
  takeLongestPause();

  let [isBrawling, blows] = [true, 0];
  const brawling = (async () => {
    while (isBrawling) {
      for (const mistake of mistakes) await brawl.request(mistake).catch(ignore);
      const { code } = await (await connectClient(gateway.url, { credentials: "banned" })).closed;
      expect([code, await brawl.request("count")]).toEqual(["LoginRefused", ++blows]);
    }
  })();
  for (let rollouts = fullLength ? 10 : 3; rollouts > 0; rollouts--) {
    const [next, before] = [await startHost(), blows];
    await until("the brawl has made every mistake here", () => blows > before);
    await terminate(host);
    expect(host.app.output).toContain("a turn has left an error that nothing caught");
    host = next;
  }
  isBrawling = false;
  await brawling;
  const pauseMs = takeLongestPause();
  figure("the longest pause of a room beside a faulty one", pauseMs, "ms");
  expect(pauseMs).toBeLessThan(1_000 * slack);

  // The send runs again on the next host, which knows whose code blocks it.
  const hosts = [host, await startHost()];
  await brawl.send("block");
  const ready = async () => (await fetch(`http://${host.httpAddress}/readyz`)).text();
  await expect.poll(ready).toMatch(/^not ready: Hung: the app has not answered/);
  const spare = await startHost();
  await until("the first host is given up", () => host.child.output.includes("has not answered for"));
  const stateOfBrawl = async () =>
    (await handover(["inspect", "brawl/b", `--address=${callerSidecar.address}`])).output;
  await until("the brawl is set aside", () =>
    [...hosts, spare].some(({ child }) => child.output.includes("running this unit")),
  );
  await allHeardSince(performance.now());
  const blockedMs = takeLongestPause();
  figure("the longest pause of a room whose event loop was blocked", blockedMs, "ms");
  await expect(brawl.request("count")).rejects.toMatchObject({ code: expect.stringMatching(/SetAside/) });
  expect(await stateOfBrawl()).toMatch(/SetAside.*Read from +store.*state = /s);
  expect(blockedMs).toBeLessThan(2 * (limitMs + 2_000 * slack));
  expect(guests.flatMap(({ faults }) => faults).slice(0, 10)).toEqual([]);
  expect(guests.filter(({ session }) => session.status !== "connected")).toEqual([]);
});
