import { describe, expect, test } from "vitest";
import { limits } from "../../../common/limits.ts";
import { gate, recordingLog } from "../../fixtures/probes.ts";
import { defineActor, defineSpot } from "../../index.ts";
import { ignore } from "../../link/calls.ts";
import { startTestFleet } from "../../testing/index.ts";

/** Players and rooms that note their hooks. A room's `hold` keeps its turn open until `release`. */
async function setUp(mode, { closesWhenEmpty = false, ...options } = {}) {
  const heard: string[] = [];
  let held = gate();
  const nap = gate();
  const player = defineActor({
    type: "player",
    turnTimeoutMs: Infinity,
    state: () => ({}),
    handlers: {
      enter: (self, id) => self.join(self.spot("room", id), undefined, { orCreate: true }),
      knock: (self, id) => self.join(self.spot("room", id)),
      leave: (self) => self.leave(),
      nap: () => nap.opened,
      quit(self) {
        self.leave();
        return self.currentSpot?.id;
      },
      seatOnce: (self, id) =>
        !!self.memberOf("room") || self.join(self.spot("room", id), undefined, { orCreate: true }),
      where: (self) => self.currentSpot?.id,
    },
    onJoined: (self) => heard.push(`${self.id} joined ${self.currentSpot.id}`),
    onLeft: (self, { spot, reason }) => heard.push(`${self.id} left ${spot.id}: ${reason}`),
    onJoinFailed: (self, { spot, error }) => heard.push(`${self.id} failed ${spot.id}: ${error.code}`),
    onRecover() {},
  });
  const room = defineSpot({
    type: "room",
    mode,
    state: () => ({}),
    handlers: {
      hold: () => held.opened,
      async closeLater(self) {
        await held.opened;
        self.destroy();
      },
      async closeAndHang(self) {
        await held.opened;
        self.destroy();
        await held.opened;
      },
      nothing() {},
      kick: (self, id) => self.members.get(id).kick(),
      members: (self) => [...self.members].map(({ id }) => id),
    },
    onJoined: (self, { id }) => heard.push(`${self.id} gained ${id}`),
    onLeave(self, { id }, reason) {
      heard.push(`${self.id} lost ${id}: ${reason}`);
      if (closesWhenEmpty && self.members.size === 0) self.destroy();
    },
    onRecover() {},
  });
  const fleet = await startTestFleet({ actors: [player], spots: [room], ...options });
  const the = {
    fleet,
    heard,
    nap,
    player: (id) => fleet.actor(player, id),
    room: (id) => fleet.spot(room, id),
    async seat(id, spot) {
      await the.player(id).request("enter", spot);
      await fleet.until(() => heard.includes(`${id} joined ${spot}`) && heard.includes(`${spot} gained ${id}`));
      heard.length = 0;
    },
    async fill(spot, handler = "hold") {
      await the.room(spot).send(handler);
      await Promise.all(Array.from({ length: limits.mailboxMessages - 1 }, () => the.room(spot).send("nothing")));
    },
    release() {
      held.open();
      held = gate();
    },
    [Symbol.asyncDispose]: () => fleet.close(),
  };
  return the;
}

describe("no message of handover's own expires", () => {
  test.each([
    ["leave", (ann) => ann.request("leave"), "left"],
    ["destruction", (ann) => ann.destroy(), "destroyed"],
  ])("a PerActor room whose mailbox is full for 35 s hears of a %s", async (_, go, reason) => {
    await using the = await setUp("PerActor", { hosts: 1 });
    await the.seat("ann", "r");
    await the.fill("r");
    void the.room("r").send("nothing", undefined, { timeoutMs: 60_000 });
    // A second sender is let in past the limit, up to its share.
    await Promise.all(Array.from({ length: 64 }, () => the.fleet.hosts[0].spot("room", "r").send("nothing")));
    await go(the.player("ann"));
    await the.fleet.advance(35_000);
    the.release();
    await the.fleet.advance(1_000);
    expect(await the.room("r").request("members")).toEqual([]);
    expect(the.heard).toContain(`r lost ann: ${reason}`);
  });

  test("a member whose mailbox is full for 35 s gets its kick, and an object its own destroy", async () => {
    const held = gate();
    const player = defineActor({
      type: "player",
      state: () => ({}),
      handlers: {
        enter: (self) => self.join(self.spot("room", "r"), undefined, { orCreate: true }),
        hold(self, destroys) {
          if (destroys) void filled.opened.then(() => self.destroy());
          return held.opened;
        },
        nothing() {},
      },
    });
    const filled = gate();
    const handlers = { kick: (self) => self.members.get("ann").kick(), size: (self) => self.members.size };
    const room = defineSpot({ type: "room", mode: "PerActor", state: () => ({}), handlers });
    await using fleet = await startTestFleet({ actors: [player], spots: [room], hosts: 1 });
    await fleet.actor(player, "ann").request("enter");
    await fleet.advance(100);
    for (const id of ["ann", "bob"]) {
      const ref = fleet.hosts[0].actor(player, id);
      await ref.send("hold", id === "bob");
      await Promise.all(Array.from({ length: limits.mailboxMessages - 1 }, () => ref.send("nothing")));
    }
    filled.open();
    await fleet.spot(room, "r").request("kick");
    await fleet.advance(35_000);
    held.open();
    await fleet.advance(1_000);
    expect([await fleet.spot(room, "r").request("size"), await fleet.actor(player, "bob").find()]).toEqual([
      0,
      undefined,
    ]);
  });
});

describe.each(["SpotWide", "PerActor"])("in a %s room", (mode) => {
  test.each([
    ["kick", (the) => the.room("r").request("kick", "ann"), ["ann left r: kicked", "ann joined busy"], "busy"],
    [
      "leave",
      (the) => the.player("ann").request("leave"),
      ["ann left r: left", "ann joined busy", "ann left busy: left"],
    ],
  ])("a %s does not wait for a join that waits for approval", async (_, go, story, end?: string) => {
    await using the = await setUp(mode);
    await the.seat("ann", "r");
    await (await the.room("busy").create()).send("hold");
    await the.player("ann").request("enter", "busy");
    await the.fleet.advance(100);
    await go(the);
    await the.fleet.advance(100);
    expect(await the.room("r").request("members")).toEqual([]);
    await the.fleet.move(the.player("ann"));
    the.release();
    await the.fleet.advance(1_000);
    expect(the.heard.filter((line) => line.startsWith("ann"))).toEqual(story);
    expect(await the.player("ann").request("where")).toBe(end);
  });

  test("two closing rooms whose members ask for each other both close at once", async () => {
    await using the = await setUp(mode, { latencyMs: 1 });
    await the.seat("ann", "A");
    await the.seat("bob", "B");
    for (const id of ["A", "B"]) await the.room(id).send("hold");
    const startedAt = the.fleet.now();
    const asked = [the.player("ann").send("enter", "B"), the.player("bob").send("enter", "A")];
    await Promise.all(asked);
    const closed = Promise.all([the.room("A").destroy(), the.room("B").destroy()]);
    await the.fleet.advance(20);
    the.release();
    await closed;
    expect(the.fleet.now() - startedAt).toBeLessThan(1_000);
    await the.fleet.advance(2_000);
    expect([await the.player("ann").request("where"), await the.player("bob").request("where")]).toEqual(["B", "A"]);
  });

  test("an Actor that has asked to leave is in no Spot from its next turn on, and so joins again", async () => {
    await using the = await setUp(mode, { latencyMs: 2 });
    await the.seat("ann", "r");
    const ann = the.player("ann");
    const answers = [
      ann.request("quit"),
      ann.request("where"),
      ann.request("seatOnce", "r"),
      ann.request("seatOnce", "r"),
    ];
    expect((await Promise.all(answers)).slice(0, 2)).toEqual(["r", undefined]);
    await the.fleet.advance(1_000);
    expect(the.heard.filter((line) => line.startsWith("ann"))).toEqual(["ann left r: left", "ann joined r"]);
    expect(await the.room("r").request("members")).toEqual(["ann"]);
  });

  test("a second join for where the first is heading merges with it", async () => {
    await using the = await setUp(mode);
    await Promise.all([the.player("ann").request("seatOnce", "r"), the.player("ann").request("seatOnce", "r")]);
    await the.fleet.advance(1_000);
    expect(the.heard.toSorted()).toEqual(["ann joined r", "r gained ann"]);
  });

  test.each(["enter", "knock"])(
    "a join by %s that meets a room closing when empty needs no workaround",
    async (how) => {
      const endings = new Set();
      for (let seed = 1; seed <= 40; seed++) {
        await using the = await setUp(mode, { closesWhenEmpty: true, latencyMs: 2, seed });
        await the.seat("ann", "r");
        await the.player("bob").request("where");
        void the.player("bob").send(how, "r");
        await the.fleet.advance(seed / 4);
        void the.player("ann").send("leave");
        await the.fleet.advance(3_000);
        const story = the.heard.filter((line) => line.includes("bob")).toSorted();
        const isSeated = (await the.player("bob").request("where")) === "r";
        expect(story, `seed ${seed}`).toEqual(
          isSeated || how === "enter"
            ? ["bob joined r", "r gained bob"]
            : [expect.stringMatching(/failed r: (SpotClosing|NotFound)/)],
        );
        endings.add(the.heard.indexOf("r gained bob") > the.heard.indexOf("r lost ann: left") || !isSeated);
      }
      expect(endings.has(true)).toBe(true);
    },
  );

  test("a join with `orCreate` does not fail at a closing room because another wish waits behind it", async () => {
    for (let seed = 1; seed <= 20; seed++) {
      await using the = await setUp(mode, { hosts: 1, latencyMs: 1, seed });
      await Promise.all([the.room("r").create(), the.player("ann").request("where")]);
      void the.player("ann").send("enter", "r");
      void the.player("ann").send("enter", "s");
      await the.fleet.advance(seed / 5);
      await the.room("r").destroy();
      await the.fleet.advance(2_000);
      expect(the.heard.join(), `seed ${seed}`).not.toContain("failed");
      expect(await the.player("ann").request("where")).toBe("s");
    }
  });

  test("an Actor that lands in a room whose running turn then destroys it ends up in a new room", async () => {
    await using the = await setUp(mode, { hosts: 1, latencyMs: 1 });
    const first = await the.room("r").create();
    await the.room("r").send("hold");
    await the.player("ann").request("enter", "r");
    await the.fleet.advance(50);
    await the.room("r").send("closeLater");
    the.release();
    await the.fleet.advance(50);
    the.release();
    await the.fleet.advance(2_000);
    expect(await the.room("r").request("members")).toEqual(["ann"]);
    expect((await the.room("r").find()).generation).not.toBe(first.generation);
    expect(the.heard.filter((line) => line.startsWith("r "))).toEqual(["r gained ann"]);
  });
});

test("an Actor that lands in a closing room does not wait for ever when a crash takes that room's kick", async () => {
  // The room has to begin closing after the sidecar has taken up the join, and before the Actor hears of it.
  for (let delayMs = 0; delayMs <= 6; delayMs += 0.5) {
    await using the = await setUp("PerActor", { hosts: 1, latencyMs: 1 });
    await the.room("r").create();
    await the.room("r").send("hold");
    await the.player("ann").request("enter", "r");
    await the.fleet.advance(50);
    // A send would run again after the crash.
    the.room("r").request("closeAndHang").catch(ignore);
    await the.fleet.advance(10);
    the.release();
    await the.fleet.advance(delayMs + 0.01);
    the.release();
    await the.fleet.advance(50);
    await the.fleet.move(the.player("ann"), await the.fleet.addHost());
    await the.fleet.crash(the.room("r"));
    await the.fleet.advance(5_000);
    expect(await the.player("ann").request("where"), `after ${delayMs} ms`).toBe("r");
    expect(await the.room("r").request("members")).toEqual(["ann"]);
  }
});

test("a room that moves while it asks after a member, whose leave a crash hid, still loses that member", async () => {
  await using the = await setUp("PerActor", { hosts: 1 });
  await the.seat("ann", "r");
  const [far, target] = [await the.fleet.addHost(), await the.fleet.addHost()];
  await the.fleet.move(the.player("ann"), far);
  await the.room("r").send("hold");
  for (let count = 0; count < limits.mailboxMessages + 64; count++) far.spot("room", "r").send("nothing").catch(ignore);
  await the.fleet.advance(100);
  await the.player("ann").request("leave");
  await the.fleet.advance(100);
  await the.fleet.crash(far);
  // The room's question waits behind the member's destruction, and so goes along in the room's outbox.
  await the.player("ann").send("nap");
  const destroyed = the.player("ann").destroy({ timeoutMs: 600_000 });
  await the.fleet.advance(100);
  the.release();
  // For some time after a host has ended, every room that arrives asks the store anew.
  await the.fleet.advance(120_000);
  await the.fleet.move(the.room("r"), target);
  the.nap.open();
  await destroyed;
  await the.fleet.advance(1_000);
  expect(await the.room("r").request("members")).toEqual([]);
});

test("the late notice of a destroyed member does not remove its successor", async () => {
  await using the = await setUp("PerActor", { hosts: 2 });
  await the.seat("ann", "r");
  const far = the.fleet.hosts.find((host) => host !== the.fleet.hostOf(the.room("r")));
  await the.fleet.move(the.player("ann"), far);
  // The far host's calls to the room wait behind a full mailbox, and the room's own host still has its share of it.
  await the.room("r").send("hold");
  const flood = Array.from({ length: 3 * limits.mailboxMessages }, () => far.spot("room", "r").send("nothing"));
  await the.fleet.advance(100);
  await the.player("ann").destroy();
  await the.player("ann").request("where");
  if (the.fleet.hostOf(the.player("ann")) === far) await the.fleet.move(the.player("ann"));
  await the.player("ann").request("enter", "r");
  await the.fleet.advance(100);
  await the.room("r").send("hold");
  the.release();
  await the.fleet.advance(100);
  the.release();
  await Promise.all(flood);
  await the.fleet.advance(1_000);
  expect(await the.room("r").request("members")).toEqual(["ann"]);
  expect(the.heard.filter((line) => line.startsWith("r "))).toEqual(["r lost ann: destroyed", "r gained ann"]);
});

describe("the reason of a leave", () => {
  test.each([
    ["stops", (fleet, host) => fleet.terminate(host)],
    ["crashes", (fleet, host) => fleet.crash(host)],
  ])("is not `lost` because another, empty host %s meanwhile", async (_, end) => {
    await using the = await setUp("PerActor", { hosts: 1 });
    await the.seat("ann", "r");
    const other = await the.fleet.addHost();
    await the.fill("r");
    await Promise.all(Array.from({ length: 64 }, () => the.fleet.hosts[0].spot("room", "r").send("nothing")));
    await the.player("ann").request("leave");
    await the.fleet.advance(100);
    await end(the.fleet, other);
    await the.fleet.advance(5_000);
    the.release();
    await the.fleet.advance(1_000);
    expect(the.heard).toEqual(["ann left r: left", "r lost ann: left"]);
  });

  test("is `destroyed` for a member that ended while its PerActor room was parked", async () => {
    const reasons = [];
    const handlers = { enter: (self) => self.join(self.spot("room", "r"), undefined, { orCreate: true }) };
    const player = defineActor({ type: "player", state: () => ({}), handlers });
    const onLeave = (_self, _member, reason) => reasons.push(reason);
    const room = defineSpot({ type: "room", mode: "PerActor", idleMs: 100, state: () => ({}), onLeave });
    await using fleet = await startTestFleet({ actors: [player], spots: [room], latencyMs: 1 });
    await fleet.actor(player, "ann").request("enter");
    await fleet.advance(1_000);
    await fleet.actor(player, "ann").destroy();
    await fleet.advance(1_000);
    expect(reasons).toEqual(["destroyed"]);
  });
});

test("a member that is destroyed as it sets out for another host causes no error in the log", async () => {
  for (let seed = 1; seed <= 30; seed++) {
    const log = recordingLog();
    await using the = await setUp("SpotWide", { log, latencyMs: 1, seed });
    await the.seat("ann", "r");
    const far = await the.room("far").create();
    if (the.fleet.hostOf(far) === the.fleet.hostOf(the.room("r"))) await the.fleet.move(far);
    await the.player("ann").request("enter", "far");
    await the.fleet.advance(seed / 5);
    await the.player("ann").destroy();
    await the.fleet.advance(500);
    expect(log.lines.filter(({ level }) => level === "error")).toEqual([]);
  }
});
