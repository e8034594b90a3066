import { expect, onTestFinished, test, vi } from "vitest";
import { LocalFleet } from "../cli/local-fleet.ts";
import { systemClock } from "../common/clock.ts";
import { silentLog } from "../common/log.ts";
import { cheapWorkload, ledgerTypes, startLoad } from "./index.ts";

const small = { actors: 30, inFlight: 16, tickMs: 50, clock: systemClock, random: Math.random };

async function fleetOf(...names) {
  const fleet = new LocalFleet(silentLog);
  onTestFinished(() => fleet.close());
  const hosts = [];
  for (const name of names)
    hosts.push(await fleet.host(name, "v1", ledgerTypes(name, undefined, { notesArrivals: true })));
  return { hosts, caller: await fleet.caller("caller") };
}

async function moreCalls(load, count = 1_500) {
  await load.ready;
  const wanted = load.progress().completed + count;
  await vi.waitUntil(() => load.progress().completed >= wanted, { timeout: 40_000, interval: 10 });
}

/** The fleet as the load sees it, with `fault` in the way of one message. */
function withFault(fleet, fault) {
  return {
    actor(type, id) {
      const ref = fleet.actor(type, id);
      const request = (handler, message) =>
        id.endsWith("-a3") && message?.number === 5 ? fault(ref, message) : ref.request(handler, message);
      return { type, id, request };
    },
  };
}

test("Actors, rooms and hopping players come clean through two drains", async () => {
  const { hosts, caller } = await fleetOf("a", "b", "c");
  const rooms = { rooms: 6, playersPerRoom: 4, largeStateBytes: 2 * 2 ** 20 };
  const load = startLoad({ ...small, ...rooms, fleets: [caller, hosts[2].app] });
  for (const { app } of hosts.slice(0, 2)) {
    await moreCalls(load);
    expect(await app.relocate()).toMatchObject({ outcome: "Relocated" });
  }
  await moreCalls(load);
  const verdict = await load.stop();
  expect(verdict).toMatchObject({ violations: [], clean: true, failed: 0, recoveries: 0, hosts: { c: 61 } });
  expect(verdict.completed).toBe(load.progress().completed);
  expect(verdict.joins).toBeGreaterThan(24);
  for (const count of [verdict.moves, verdict.peerMessages, verdict.ticks, verdict.pauseMs.p50]) {
    expect(count).toBeGreaterThan(0);
  }
});

test("a move counts although no call or tick follows it", async () => {
  const { hosts, caller } = await fleetOf("a", "b");
  const load = startLoad({ ...small, ...cheapWorkload, inFlight: 0, fleets: [caller] });
  await load.ready;
  let moves = 0;
  for (const { app } of hosts) {
    moves += (await app.relocate()).moved;
    await app.resume();
  }
  expect([moves > small.actors, (await load.stop()).moves]).toEqual([true, moves]);
});

test.for([true, false])("a crash, in a run whose `crashes` is %s", async (crashes) => {
  const { hosts, caller } = await fleetOf("a", "b");
  const load = startLoad({ ...small, rooms: crashes ? 4 : 0, playersPerRoom: 3, crashes, fleets: [caller] });
  await moreCalls(load);
  await hosts[0].sidecar.close();
  await moreCalls(load);
  const verdict = await load.stop();
  expect(verdict.recoveries).toBeGreaterThan(0);
  if (crashes) expect(verdict.violations).toEqual([]);
  else expect(verdict.violations.map(({ kind }) => kind)).toContain("crashed");
});

test.for([
  ["lost", (ref, message) => ref.request("record", { ...message, from: "nobody" })],
  ["repeated", (ref, message) => ref.request("record", message).then(() => ref.request("record", message))],
  ["unanswered", () => new Promise(() => {})],
  ["misanswered", (ref, message) => ref.request("record", { ...message, text: "another" })],
])("a running load notices a message that is %s", async ([kind, fault]) => {
  const { caller } = await fleetOf("a");
  const load = startLoad({ ...small, ...cheapWorkload, timeoutMs: 2_000, fleets: [withFault(caller, fault)] });
  await moreCalls(load, 300);
  const { violations } = await load.stop();
  expect(violations).toMatchObject([{ kind, object: expect.stringMatching(/-a3$/) }]);
});

test("a prefix serves for one run", async () => {
  const { caller } = await fleetOf("a");
  const options = { ...small, ...cheapWorkload, prefix: "taken", fleets: [caller] };
  await startLoad(options).stop();
  await expect(startLoad(options).ready).rejects.toThrow("choose another prefix");
});
