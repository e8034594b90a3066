import { describe, expect, test, vi } from "vitest";
import { sleep } from "../../common/clock.ts";
import { Mode, Outcome } from "../../proto/gen/handover/admin/v1/admin_pb.ts";
import { gate } from "../../sdk/fixtures/probes.ts";
import { defineActor, defineSpot, preserveStateWith } from "../../sdk/index.ts";
import { defineCounter, ids } from "../fixtures/counter.ts";
import { Rig } from "../fixtures/rig.ts";
import { defaultTimings } from "../settings.ts";

const counter = defineCounter();
const periodic = defineCounter({ durability: "periodic" });
const pinned = defineCounter({ type: "pinned", policy: "pinned" });

/** An Actor whose turn `hold` lasts until the test calls `release`. */
function defineSlow() {
  const { opened, open } = gate();
  const slow = defineActor({
    type: "slow",
    state: () => ({ total: 0 }),
    handlers: { hold: () => opened, add: (self, amount) => (self.state.total += amount) },
  });
  return { slow, release: open };
}

const addToEach = ({ host }, type, count) =>
  Promise.all(ids(count).map((id) => host.actor(type, id).request("add", 1)));
const terminate = (rig, { sidecar }, timeoutMs) =>
  rig.driver.wait(sidecar.admin.relocate({ mode: Mode.TERMINATION, timeoutMs }));

async function startWithCounters(rig, count, actors = [counter], appVersion = "1") {
  const pod = await rig.start({ actors }, appVersion);
  await addToEach(pod, "counter", count);
  return pod;
}

/** An Actor that has sent to a host which holds its lease, but hears nothing from the Actor's. */
async function startTeller(rig, awaits) {
  const teller = defineActor({
    type: "teller",
    state: () => ({ told: 0 }),
    handlers: {
      tell(self) {
        self.state.told++;
        const sent = self.actor(counter, "c0").send("add", 1);
        return awaits ? sent : undefined;
      },
      told: (self) => self.state.told,
    },
  });
  const served = { actors: [teller] };
  const silent = await startWithCounters(rig, 1);
  const source = await rig.start(served);
  silent.sidecar.serving.parts.links.receive = () => {};
  await source.host.actor(teller, "t").send("tell");
  await rig.driver.idle();
  return { source, teller, served };
}

test("a unit that a drain keeps freezing in vain still gets its checkpoints", async () => {
  await using rig = new Rig();
  const { source, teller, served } = await startTeller(rig, false);
  const { host } = await rig.start(served);
  void source.sidecar.admin.relocate({});
  await rig.driver.advance(7_000);
  expect(source.count()).toBe(1);
  source.app.abort();
  await rig.driver.advance(100);
  expect(await host.actor(teller, "t").request("told")).toBe(1);
});

test("a unit that was captured for one target is captured again for a target that reads another version", async () => {
  await using rig = new Rig();
  const { opened, open } = gate();
  const old = { type: "slow", state: () => ({}), handlers: { hold: () => opened } };
  const current = defineActor({ ...old, stateVersion: 2, migrate: { to: { 1: (state) => state } } });
  const source = await rig.start({ actors: [current] }, "2");
  await source.host.actor(current, "s").send("hold");
  const first = await rig.start({ actors: [current] }, "2");
  const terminating = source.sidecar.admin.relocate({ mode: Mode.TERMINATION });
  await rig.driver.wait(sleep(rig.driver.clock, 200));
  const second = await rig.start({ actors: [defineActor(old)] }, "1");
  await rig.driver.wait(first.host.shutdown().then(() => rig.network.spreadNews()));
  open();
  expect(await rig.driver.wait(terminating)).toMatchObject({ moved: 1, parked: 0 });
  expect(second.count()).toBe(1);
});

test("a target is not shunned for the time that its move waited for the store", async () => {
  await using rig = new Rig();
  const source = await startWithCounters(rig, 1);
  await rig.start({ actors: [counter] });
  const { store } = rig.network;
  const cut = new Promise((resolve) => {
    store.swap = () => {
      resolve(rig.cutStore());
      return store.swap();
    };
  });
  const relocation = source.sidecar.admin.relocate({ timeoutMs: 100_000 });
  const mend = await rig.driver.wait(cut);
  await rig.driver.advance(60_000);
  mend();
  // The source's fence gets there first.
  const swap = store.swap.bind(store);
  store.swap = (caller, operation, from, swaps) =>
    sleep(rig.driver.clock, caller.incarnation === from ? 0 : 500).then(() => swap(caller, operation, from, swaps));
  expect(await rig.driver.wait(relocation)).toMatchObject({ outcome: Outcome.RELOCATED, moved: 1 });
});

describe("Relocate is Blocked, and the host goes on serving", () => {
  async function expectBlocked(source, reason, detail, options = {}) {
    const result = await source.host.relocate({ timeoutMs: 2_000, ...options });
    expect(result).toMatchObject({ outcome: "Blocked", reason, detail: expect.stringContaining(detail) });
    expect(source.host.state).toBe("Serving");
    return result;
  }

  test("TargetUnavailable, at the deadline, with no host of the version", async () => {
    await using rig = new Rig();
    const source = await startWithCounters(rig, 3);
    await rig.start({ actors: [counter] }, "2");
    const before = rig.now();
    expect(await expectBlocked(source, "TargetUnavailable", "of version 1")).toMatchObject({ moved: 0, remaining: 3 });
    expect(rig.now() - before).toBeCloseTo(2_000);
    expect(await addToEach(source, counter, 3)).toEqual([2, 2, 2]);
  });

  test("TargetUnavailable, when the deadline falls in a read of the store and timers fire early, as Node's do", async () => {
    await using rig = new Rig();
    const source = await startWithCounters(rig, 3);
    const [{ clock }, { store }] = [rig.driver, rig.network];
    const [after, hosts] = [clock.after.bind(clock), store.hosts.bind(store)];
    clock.after = (delayMs, action) => after(delayMs > 2 ? delayMs - 1 : delayMs, action);
    store.hosts = (...args) => sleep(clock, 30).then(() => hosts(...args));
    for (const timeoutMs of [500, 520, 540])
      await expectBlocked(source, "TargetUnavailable", "no other", { timeoutMs });
  });

  test("StoreUnavailable", async () => {
    await using rig = new Rig();
    const source = await startWithCounters(rig, 3);
    await rig.start({ actors: [counter] });
    const mend = rig.cutStore();
    await expectBlocked(source, "StoreUnavailable", "the store is cut off");
    mend();
    expect(await addToEach(source, counter, 3)).toEqual([2, 2, 2]);
  });

  test("RelocationDisabled, before anything has moved", async () => {
    await using rig = new Rig();
    const source = await startWithCounters(rig, 3, [counter, pinned]);
    await addToEach(source, pinned, 1);
    await rig.start({ actors: [counter, pinned] });
    expect(await expectBlocked(source, "RelocationDisabled", "pinned/c0")).toMatchObject({ moved: 0 });
  });

  test("StateIncompatible", async () => {
    await using rig = new Rig();
    const source = await startWithCounters(rig, 3);
    await rig.start({ actors: [defineCounter({ stateVersion: 2 })] }, "2");
    await expectBlocked(source, "StateIncompatible", "counter", { targetVersion: "2" });
  });

  test("DeadlineExceeded, naming a unit whose turn does not end, after the others have moved", async () => {
    await using rig = new Rig();
    const { slow, release } = defineSlow();
    const source = await startWithCounters(rig, 3, [counter, slow]);
    await source.host.actor(slow, "s").send("hold");
    await rig.start({ actors: [counter, slow] });
    expect(await expectBlocked(source, "DeadlineExceeded", "slow/s")).toMatchObject({ moved: 3, remaining: 1 });
    release();
    expect(await source.host.actor(slow, "s").request("add", 1)).toBe(1);
    expect(source.count()).toBe(1);
  });

  test("RelocationFailed, with the path that the codec cannot carry, after the others have moved", async () => {
    await using rig = new Rig();
    const source = await startWithCounters(rig, 3, [periodic]);
    await source.host.actor(periodic, "c1").request("keepFunction");
    await rig.start({ actors: [counter] });
    expect(await expectBlocked(source, "RelocationFailed", "state.kept")).toMatchObject({ moved: 2, remaining: 1 });
  });

  test("OperationInProgress, while one to another version runs", async () => {
    await using rig = new Rig();
    const source = await startWithCounters(rig, 1);
    const first = source.host.relocate({ targetVersion: "2" });
    await expectBlocked(source, "OperationInProgress", "version 2", { targetVersion: "3" });
    await rig.start({ actors: [counter] }, "2");
    expect(await first).toMatchObject({ outcome: "Relocated", moved: 1 });
  });
});

test("Relocate is Blocked as RuntimeNotReady before an app serves, and when the app dies under it", async () => {
  await using rig = new Rig();
  const notReady = { outcome: Outcome.BLOCKED, reason: "RuntimeNotReady" };
  expect(await rig.network.startSidecar("bare", "1").admin.relocate({})).toMatchObject(notReady);
  const source = await startWithCounters(rig, 1);
  const running = source.sidecar.admin.relocate({});
  source.app.abort();
  expect(await rig.driver.wait(running)).toMatchObject(notReady);
});

test("Relocate is Blocked as ShutdownRequested by a Shutdown, and after one", async () => {
  await using rig = new Rig();
  const { admin } = (await startWithCounters(rig, 2)).sidecar;
  const running = admin.relocate({});
  expect(await rig.driver.wait(admin.shutdown())).toMatchObject({ forced: false, parked: 2 });
  expect([await running, await admin.relocate({})]).toMatchObject([
    { reason: "ShutdownRequested" },
    { reason: "ShutdownRequested" },
  ]);
});

test("a repeat joins the running Relocate", async () => {
  await using rig = new Rig();
  const source = await startWithCounters(rig, 5);
  const first = source.sidecar.admin.relocate({});
  await rig.driver.advance(1_000);
  const waitingFor = new Set();
  const repeat = source.sidecar.admin.relocate({}, ({ reason }) => waitingFor.add(reason));
  await rig.driver.advance(1_000);
  await rig.start({ actors: [counter] });
  expect(await rig.driver.wait(repeat)).toMatchObject({ outcome: Outcome.RELOCATED, moved: 5 });
  expect(await repeat).toBe(await first);
  expect(waitingFor).toContain("TargetUnavailable");
});

test("a silent target does not hold up a drain to a good one for most of the time", async () => {
  await using rig = new Rig();
  const source = await startWithCounters(rig, 2_000);
  const silent = await rig.start({ actors: [counter] });
  const good = await rig.start({ actors: [counter] });
  silent.sidecar.serving.parts.arrivals.onOffer = () => {};
  rig.latencyMs = 40;
  const { elapsedMs } = await rig.driver.wait(source.sidecar.admin.relocate({ timeoutMs: 60_000 }));
  expect(good.count()).toBe(2_000);
  expect(elapsedMs).toBeLessThan(3 * defaultTimings.moveTimeoutMs);
});

describe("Resume", () => {
  test("cancels a drain, and what had not moved stays", async () => {
    await using rig = new Rig();
    const { slow, release } = defineSlow();
    const source = await startWithCounters(rig, 3, [counter, slow]);
    await source.host.actor(slow, "s").send("hold");
    await rig.start({ actors: [counter, slow] });
    const running = source.sidecar.admin.relocate({});
    await rig.driver.advance(500);
    expect(source.host.state).toBe("Relocating");
    await source.host.resume();
    expect(await running).toMatchObject({ reason: "Cancelled", moved: 3, remaining: 1 });
    release();
    await rig.driver.advance(1_000);
    expect([source.host.state, source.count()]).toEqual(["Serving", 1]);
  });

  test("lets an emptied host take work again", async () => {
    await using rig = new Rig();
    const first = await startWithCounters(rig, 3);
    const second = await rig.start({ actors: [counter] });
    await first.host.relocate();
    expect(await second.host.relocate({ timeoutMs: 500 })).toMatchObject({ reason: "TargetUnavailable" });
    await first.host.resume();
    expect(await second.host.relocate()).toMatchObject({ outcome: "Relocated", moved: 3 });
    expect(await addToEach(first, counter, 3)).toEqual([2, 2, 2]);
  });

  test("does not stop a termination", async () => {
    await using rig = new Rig();
    const source = await rig.start({ actors: [pinned] });
    await addToEach(source, pinned, 1);
    const running = source.sidecar.admin.relocate({ mode: Mode.TERMINATION });
    await source.host.resume();
    expect(await rig.driver.wait(running)).toMatchObject({ outcome: Outcome.RELOCATED, parked: 1 });
  });
});

describe("targets with a capacity", () => {
  test("are filled to the last place, although no one of them has room for a whole wave", async () => {
    await using rig = new Rig();
    const source = await startWithCounters(rig, 60);
    for (let count = 0; count < 12; count++) await rig.start({ actors: [counter], actorCapacity: 5 });
    expect(await source.host.relocate({ timeoutMs: 5_000 })).toMatchObject({ outcome: "Relocated", moved: 60 });
  });

  test("take one type while they are full of another", async () => {
    await using rig = new Rig();
    const scarce = defineCounter({ type: "scarce" });
    const source = await rig.start({ actors: [counter, scarce] });
    for (const id of ids(200))
      for (const type of [scarce, counter]) await source.host.actor(type, id).request("add", 1);
    await rig.start({ actors: [counter, defineCounter({ type: "scarce", capacity: 3 })] });
    expect(await source.host.relocate({ timeoutMs: 2_000 })).toMatchObject({
      reason: "TargetUnavailable",
      detail: expect.stringContaining("scarce"),
      moved: 203,
    });
  });
});

describe("termination", () => {
  const awaitsReplacement = { wantedVersion: "2", replacementComing: true, wantedHosts: 1 };

  test("prefers a host of the wanted version", async () => {
    await using rig = new Rig();
    const source = await startWithCounters(rig, 10);
    const wanted = await rig.start({ actors: [counter] }, "2");
    await rig.start({ actors: [counter] }, "3");
    await source.sidecar.admin.advise({ wantedVersion: "2" });
    await terminate(rig, source, 30_000);
    expect(wanted.count()).toBe(10);
  });

  test("serves while it waits for a replacement that is on its way", async () => {
    await using rig = new Rig();
    const source = await startWithCounters(rig, 10);
    const old = await rig.start({ actors: [counter] });
    await source.sidecar.admin.advise(awaitsReplacement);
    const running = source.sidecar.admin.relocate({ mode: Mode.TERMINATION });
    void source.sidecar.admin.relocate({ mode: Mode.TERMINATION, timeoutMs: 30_000 });
    await rig.driver.advance(8_000);
    expect(await addToEach(old, counter, 10)).toEqual(Array(10).fill(2));
    expect(source.count()).toBe(10);
    const replacement = await rig.start({ actors: [counter] }, "2");
    await rig.driver.wait(running);
    expect(replacement.count()).toBe(10);
  });

  test.each([false, true])(
    "starts objects while it waits as the last host (after a drain: %s)",
    async (wasDraining) => {
      await using rig = new Rig();
      const { slow } = defineSlow();
      const source = await rig.start({ actors: [counter, slow] });
      void source.host.actor(slow, "s").send("hold");
      await rig.driver.advance(100);
      const other = await rig.start({ actors: [slow] });
      if (wasDraining) void source.sidecar.admin.relocate({ timeoutMs: 60_000 });
      await rig.driver.advance(100);
      void source.sidecar.admin.relocate({ mode: Mode.TERMINATION, timeoutMs: 120_000 });
      expect(await other.host.actor(counter, "new").request("add", 1, { timeoutMs: 2_000 })).toBe(1);
    },
  );

  /** The last host, with rooms whose rounds end 2 s and 7 s from now and then every 10 s. */
  async function startWithRounds(rig) {
    const closed = [];
    const room = defineSpot({
      type: "room",
      selfTimed: true,
      state: () => ({ pings: 0 }),
      onStart: (self) => self.timers.set("round", { afterMs: self.id === "a" ? 2_000 : 7_000, everyMs: 10_000 }),
      timers: { round: (self) => self.relocationReady().defer() },
      handlers: { ping: (self) => ++self.state.pings, ask: (self, id) => self.spot("room", id).request("ping") },
      onClose: (self) => void closed.push(self.id),
    });
    const source = await rig.start({ spots: [room] });
    const caller = await rig.start();
    const rooms = await Promise.all(["a", "b"].map((id) => caller.host.spot(room, id).create()));
    await source.sidecar.admin.advise({ departing: true });
    const ended = source.sidecar.admin.relocate({ mode: Mode.TERMINATION, timeoutMs: 120_000 });
    await rig.driver.advance(3_000);
    return { room, rooms, closed, ended };
  }

  test("leaves a room that it parked at its safe point for the next host", async () => {
    await using rig = new Rig();
    const { room, rooms, closed, ended } = await startWithRounds(rig);
    const reply = rooms[0].request("ping", undefined, { timeoutMs: 60_000 });
    expect((await rig.driver.wait(ended)).elapsedMs).toBeLessThan(8_000);
    expect(closed).toEqual(["a", "b"]);
    await rig.start({ spots: [room] });
    expect(await reply).toBe(1);
  });

  test("starts a parked room again for a turn here that waits for it", async () => {
    await using rig = new Rig();
    const { rooms } = await startWithRounds(rig);
    expect(await rooms[1].request("ask", "a", { timeoutMs: 1_000 })).toBe(1);
  });

  test("takes any host that can read the state when the replacement does not come", async () => {
    await using rig = new Rig();
    const source = await startWithCounters(rig, 10);
    const old = await rig.start({ actors: [counter] });
    await source.sidecar.admin.advise(awaitsReplacement);
    expect((await terminate(rig, source, 30_000)).elapsedMs).toBeGreaterThan(10_000);
    expect(old.count()).toBe(10);
  });

  test("waits for advice that the preStop hook has outrun", async () => {
    await using rig = new Rig();
    const source = await startWithCounters(rig, 10);
    const old = await rig.start({ actors: [counter] });
    source.sidecar.settings.hasOperator = true;
    void source.sidecar.admin.relocate({ mode: Mode.TERMINATION });
    await rig.driver.advance(1_000);
    await source.sidecar.admin.advise(awaitsReplacement);
    const running = source.sidecar.admin.relocate({ mode: Mode.TERMINATION, timeoutMs: 30_000 });
    const replacement = await rig.start({ actors: [counter] }, "2");
    await rig.driver.wait(running);
    expect([old.count(), replacement.count()]).toEqual([0, 10]);
  });

  test("is done within a grace period of 10 s when no operator names the deadline", async () => {
    await using rig = new Rig();
    const source = await startWithCounters(rig, 10);
    const old = await rig.start({ actors: [counter] });
    await source.sidecar.admin.advise(awaitsReplacement);
    expect((await terminate(rig, source, 0)).elapsedMs).toBeLessThan(6_000);
    expect(old.count()).toBe(10);
  });

  test("parks what no host can read, and keeps it for one that can", async () => {
    await using rig = new Rig();
    const source = await startWithCounters(rig, 2);
    const other = await rig.start({ actors: [defineCounter({ stateVersion: 2 })] }, "2");
    expect(await terminate(rig, source, 30_000)).toMatchObject({ outcome: Outcome.RELOCATED, moved: 0, parked: 2 });
    await expect(addToEach(other, counter, 1)).rejects.toMatchObject({ code: "StateIncompatible" });
    await rig.start({ actors: [counter] });
    expect(await addToEach(other, counter, 2)).toEqual([2, 2]);
  });

  test.each([30_000, 1_000, 200])("parks pinned and self-timed units within a grace of %i ms", async (graceMs) => {
    await using rig = new Rig();
    const match = defineSpot({ type: "match", selfTimed: true, state: () => ({}), handlers: {} });
    const served = { actors: [counter, pinned], spots: [match] };
    const source = await rig.start(served);
    await Promise.all([addToEach(source, counter, 3), addToEach(source, pinned, 1), source.host.create(match)]);
    const next = await rig.start(served);
    const result = await terminate(rig, source, graceMs);
    expect(result).toMatchObject({ outcome: Outcome.RELOCATED, moved: 3, parked: 2 });
    expect(result.elapsedMs).toBeGreaterThan(graceMs * 0.4);
    expect(result.elapsedMs).toBeLessThan(graceMs);
    expect(await addToEach(next, pinned, 1)).toEqual([2]);
  });

  test.each([30_000, 2_000, 500])("parks everything within %i ms when its one target has stalled", async (graceMs) => {
    await using rig = new Rig();
    const source = await startWithCounters(rig, 20);
    const target = await rig.start({ actors: [counter] });
    const { arrivals } = target.sidecar.serving.parts;
    const unheard = vi.spyOn(arrivals, "onCutover").mockImplementation(() => {});
    expect(await terminate(rig, source, graceMs)).toMatchObject({ outcome: Outcome.RELOCATED, parked: 20 });
    const cutovers = [...unheard.mock.calls];
    unheard.mockRestore();
    for (const cutover of cutovers) arrivals.onCutover(...cutover);
    expect(await addToEach(target, counter, 20)).toEqual(Array(20).fill(2));
  });

  test.each([false, true])("parks a unit whose send a silent host never answers (awaited: %s)", async (awaits) => {
    await using rig = new Rig();
    const { source, teller, served } = await startTeller(rig, awaits);
    expect(await terminate(rig, source, 4_000)).toMatchObject({ outcome: Outcome.RELOCATED, parked: 1 });
    const { host } = await rig.start(served);
    expect(await host.actor(teller, "t").request("told")).toBe(1);
  });

  test("says which unit it could not capture, and parks the others", async () => {
    await using rig = new Rig();
    const capture = ({ total, kept }) => (kept === undefined ? `${total}` : JSON.parse("{"));
    const policy = preserveStateWith({ capture, restore: (text) => ({ total: Number(text) }) });
    const source = await startWithCounters(rig, 3, [defineCounter({ durability: "periodic", policy })]);
    await source.host.actor("counter", "c1").request("keepFunction");
    expect(await terminate(rig, source, 30_000)).toMatchObject({
      reason: "RelocationFailed",
      detail: expect.stringContaining("counter/c1"),
      parked: 2,
      remaining: 1,
    });
    expect(await source.host.shutdown()).toMatchObject({ outcome: "ForceStopped", abandoned: 1 });
  });
});

describe("Shutdown", () => {
  test("cuts a turn that never ends short of its deadline, and loses nothing that was accepted behind it", async () => {
    await using rig = new Rig();
    const { slow } = defineSlow();
    const source = await startWithCounters(rig, 3, [counter, slow]);
    const caller = await rig.start();
    await caller.host.actor(slow, "s").request("add", 7);
    await rig.driver.advance(5_000);
    const held = expect(caller.host.actor(slow, "s").request("hold")).rejects.toThrow(/the turn hold .* had not ended/);
    await caller.host.actor(slow, "s").send("add", 1);
    await rig.driver.idle();
    const before = rig.now();
    expect(await source.host.shutdown({ timeoutMs: 2_000 })).toEqual({ outcome: "Stopped", parked: 4, abandoned: 0 });
    expect(rig.now() - before).toBeLessThan(2_100);
    await held;
    await rig.start({ actors: [counter, slow] });
    expect(await addToEach(caller, counter, 3)).toEqual([2, 2, 2]);
    expect(await caller.host.actor(slow, "s").request("add", 0)).toBe(8);
  });

  test("a request that was parked fails at once when the host that took it up crashes", async () => {
    await using rig = new Rig();
    const [first, second] = [defineSlow(), defineSlow()];
    const source = await rig.start({ actors: [first.slow] });
    const caller = await rig.start();
    await caller.host.actor("slow", "s").send("hold");
    const parked = caller.host.actor("slow", "s").request("hold");
    const failedAt = parked.catch(({ code }) => ({ code, atMs: rig.now() }));
    await rig.driver.idle();
    const stopped = source.host.shutdown({ timeoutMs: 2_000 });
    await rig.driver.advance(1_000);
    first.release();
    expect(await stopped).toMatchObject({ outcome: "Stopped", parked: 1 });
    const next = await rig.start({ actors: [second.slow] });
    await rig.driver.advance(500);
    expect(next.count()).toBe(1);
    const crashedAt = rig.now();
    next.app.abort();
    const { code, atMs } = await failedAt;
    expect(code).toBe("OutcomeUnknown");
    expect(atMs - crashedAt).toBeLessThan(1_000);
  });
});

test("a source does not stop until its target has heard that it won the swap", async () => {
  await using rig = new Rig();
  const counter = defineCounter();
  const source = await rig.start({ actors: [counter] });
  await source.host.actor(counter, "c").request("add", 1);
  await rig.start({ actors: [counter] });
  const { store } = rig.network;
  const { opened, open } = gate();
  const swap = store.swap.bind(store);
  vi.spyOn(store, "swap").mockImplementationOnce((...args) => swap(...args).finally(() => opened));
  let hasStopped = false;
  const stopped = source.sidecar.terminate().then(() => (hasStopped = true));
  await rig.driver.advance(8_000);
  expect([source.count(), hasStopped]).toEqual([0, false]);
  open();
  await rig.driver.advance(100);
  expect(hasStopped).toBe(true);
  await stopped;
});
