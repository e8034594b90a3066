import { describe, expect, test, vi } from "vitest";
import { sleep } from "../../common/clock.ts";
import { limits } from "../../common/limits.ts";
import { MembershipFormat } from "../../proto/gen/handover/app/v1/app_format.ts";
import { defineRooms } from "../../sdk/fixtures/rooms.ts";
import { defineActor, defineSpot } from "../../sdk/index.ts";
import { ids } from "../fixtures/counter.ts";
import { Rig } from "../fixtures/rig.ts";

/** A SpotWide room on the first host, with `size` members, and two more rooms: "near" beside it and "far" elsewhere. */
async function fullRoom(rig, size, onLeave?) {
  const events = [];
  const player = defineActor({
    type: "player",
    state: () => ({}),
    handlers: {
      join: (self, { id, timeoutMs }) => self.join(self.spot("room", id), undefined, { timeoutMs }),
      leave: (self) => self.leave(),
      rest() {},
    },
    onJoined: (_, { spot }) => void events.push(`joined ${spot.id}`),
    onLeft: () => void events.push("left"),
    onJoinFailed: () => void events.push("failed"),
  });
  const room = defineSpot({
    type: "room",
    members: [player],
    state: () => ({}),
    handlers: { size: (self) => self.members.size },
    onLeave,
  });
  const served = { actors: [player], spots: [room] };
  const { host, sidecar } = await rig.start(served);
  const [full] = await Promise.all(["full", "near"].map((id) => host.spot(room, id).create()));
  const count = (event) => events.filter((each) => each === event).length;
  const until = async (holds) => {
    for (const endMs = rig.now() + 600_000; !holds(); await rig.driver.advance(50))
      expect(rig.now()).toBeLessThan(endMs);
  };
  const tellAll = (handler, payload) =>
    Promise.all(ids(size).map((id) => host.actor(player, id).send(handler, payload)));
  await tellAll("join", { id: "full" });
  await until(() => count("joined full") === size);
  await rig.start(served);
  await host.spot(room, "far").create();
  expect(sidecar.serving.parts.residents.withKey("room/far")).toBeUndefined();
  rig.latencyMs = 1;
  const { store } = rig.network;
  const swap = store.swap.bind(store);
  store.swap = (...args) => sleep(rig.driver.clock, 5).then(() => swap(...args));
  return { full, sidecar, count, until, tellAll };
}

test.each(["leave", "destroy", "near", "far"])(
  "emptying a room by %s takes as much work for each of 400 as of 100",
  async (how) => {
    const workEach = async (size) => {
      await using rig = new Rig();
      const { full, sidecar, count, until, tellAll } = await fullRoom(rig, size);
      const told = vi.spyOn(sidecar.serving.parts.app, "send");
      if (how === "destroy") await full.destroy();
      else await (how === "leave" ? tellAll("leave") : tellAll("join", { id: how, timeoutMs: 600_000 }));
      await until(() => count("left") === size);
      const frames = told.mock.calls
        .map(([frame]) => frame)
        .filter((frame) => frame.case === "open" || frame.case === "joinFailed" || frame.value.handler === "$kick");
      return frames.reduce((sum, { value }) => sum + (value.objects?.length ?? 1), 0) / size;
    };
    expect(await workEach(400)).toBeLessThan(1.25 * (await workEach(100)));
  },
);

test("a room that pauses for one member's leave takes the messages of the others", async () => {
  await using rig = new Rig();
  const { sidecar, count, until, tellAll } = await fullRoom(rig, 100);
  const sent = vi.spyOn(sidecar.serving.parts.links.toSelf, "send");
  await tellAll("leave");
  for (let round = 0; round < 10; round++) await tellAll("rest");
  await until(() => count("left") === 100);
  expect(sent.mock.calls.filter(([frame]) => frame.case === "refused").length).toBeLessThanOrEqual(10);
});

test("a room goes on answering while it empties, although its leave hook waits", async () => {
  await using rig = new Rig();
  const { full, count, until, tellAll } = await fullRoom(rig, 100, () => sleep(rig.driver.clock, 5));
  await tellAll("leave");
  await until(() => count("left") > 10);
  expect(await full.request("size")).toBeGreaterThan(50);
});

test("a join that waits behind others ends at its deadline, and the Actor stays", async () => {
  await using rig = new Rig();
  const { full, count, until, tellAll } = await fullRoom(rig, 100);
  await tellAll("join", { id: "near", timeoutMs: 100 });
  await until(() => count("joined near") + count("failed") === 100);
  await rig.driver.advance(10_000);
  expect(count("joined near")).toSatisfy((joined) => joined > 0 && joined < 50);
  expect(await full.request("size")).toBe(100 - count("joined near"));
});

test("a member whose own claim is still on its way leaves only after it, and keeps its record", async () => {
  await using rig = new Rig();
  const handlers = { join: (self) => self.join(self.spot("room", "r")), leave: (self) => self.leave(), rest() {} };
  const player = defineActor({ type: "player", state: () => ({}), handlers });
  const dismiss = (self) => self.members.get("p").call("leave");
  const room = defineSpot({ type: "room", members: [player], state: () => ({}), handlers: { dismiss } });
  const served = { actors: [player], spots: [room] };
  const first = await rig.start(served);
  await first.host.spot("room", "r").create();
  await first.host.actor("player", "p").request("join");
  await rig.driver.advance(100);
  await rig.driver.wait(first.host.shutdown());
  const { host, sidecar } = await rig.start(served);
  const { store } = rig.network;
  const claim = store.claim.bind(store);
  store.claim = async (caller, operation, claims) => {
    if (claims[0].key === "player/p") await sleep(rig.driver.clock, 200);
    return claim(caller, operation, claims);
  };

  const sent = host.actor("player", "p").send("rest");
  await rig.driver.advance(10);
  // This starts the room, and the member with it.
  await host.spot("room", "r").request("dismiss");
  await sent;
  await rig.driver.advance(2_000);
  const { id, parts } = sidecar.serving;
  expect(store.locate("player/p")).toMatchObject({
    spot: "",
    owner: id,
    epoch: parts.residents.withKey("player/p").epoch,
  });
});

test("a PerActor room takes no list of members from a store that its hosts have yet to fill again", async () => {
  await using rig = new Rig();
  const { served } = defineRooms({ mode: "PerActor" });
  const { host, sidecar } = await rig.start(served);
  const room = await host.spot("room", "r").create();
  await host.actor("player", "p").request("join", { id: "r" });
  await rig.driver.advance(100);
  const other = await rig.start(served);
  await rig.driver.wait(sidecar.admin.move({ keys: ["player/p"] }));
  const { store } = rig.network;
  const assert = store.assert.bind(store);
  store.assert = async (caller, units, last) => {
    if (caller.incarnation === other.sidecar.serving.id) await sleep(rig.driver.clock, 200);
    return assert(caller, units, last);
  };
  // The recount is answered before the host has read that the era is unsettled.
  const hosts = store.hosts.bind(store);
  store.hosts = (...args) => sleep(rig.driver.clock, 50).then(() => hosts(...args));

  store.restart();
  sidecar.serving.parts.memberships.onHostEnded();
  await rig.driver.advance(3_000);
  expect(await room.request("members")).toEqual(["p"]);
});

describe.each([0, 3])("while a drain waits for a self-timed room, with %i ms a hop", (latencyMs) => {
  /** The room has a safe point only once it is empty. */
  async function waitingRoom(rig, options = {}) {
    const heard = [];
    const player = defineActor({
      type: "player",
      state: () => ({}),
      handlers: { join: (self, spot) => self.join(self.spot(spot, "r")), leave: (self) => self.leave() },
    });
    const match = defineSpot({
      type: "match",
      members: [player],
      selfTimed: true,
      state: () => ({}),
      handlers: {
        size: (self) => self.members.size,
        kick: (self, id) => self.members.get(id).kick(),
        isAwaited: (self) => self.relocation !== undefined,
      },
      onLeave(self) {
        if (self.members.size === 0) self.relocationReady().defer();
      },
      onRelocationWaiting: () => void heard.push("waiting"),
      onRelocationReady: (_, outcome) => void heard.push(outcome),
      ...options,
    });
    const lobby = defineSpot({ type: "lobby", members: [player], state: () => ({}), handlers: {} });
    const source = await rig.start({ actors: [player], spots: [match] });
    const room = await source.host.spot(match, "r").create();
    const players = ids(3).map((id) => source.host.actor(player, id));
    for (const each of players) await each.request("join", "match");
    await rig.driver.advance(500);
    const target = await rig.start({ actors: [player], spots: [match, lobby] });
    await target.host.spot(lobby, "r").create();
    const drained = source.sidecar.admin.relocate({ timeoutMs: 100_000 });
    await rig.driver.advance(500);
    rig.latencyMs = latencyMs;
    return { source, room, players, drained, heard };
  }

  test.each(["leave", "kick", "join"])("its members can go by %s, and it moves at its safe point", async (how) => {
    await using rig = new Rig();
    const { room, players, drained, heard } = await waitingRoom(rig);
    const sendAway = (each) => (how === "kick" ? room.request("kick", each.id) : each.request(how, "lobby"));
    await sendAway(players[0]);
    await rig.driver.advance(500);
    expect([await room.request("size"), await room.request("isAwaited")]).toEqual([2, true]);
    await Promise.all(players.slice(1).map(sendAway));
    const { reason, elapsedMs } = await rig.driver.wait(drained);
    expect([reason, await room.request("size")]).toEqual(["", 0]);
    expect(elapsedMs).toBeLessThan(3_000);
    expect(heard).toEqual(["waiting", "relocated"]);
  });

  /** Its round ends `afterMs` after a member sets out, so that some delay meets each step of the leave. */
  async function leaveAsRoundEnds(rig, how, afterMs) {
    const waiting = await waitingRoom(rig, {
      handlers: { endRound: (self) => self.timers.set("end", { afterMs }), ping() {} },
      timers: { end: (self) => self.relocationReady().defer() },
    });
    void waiting.room.send("endRound");
    void waiting.players[0].send(how, "lobby");
    return waiting;
  }

  test.each(["leave", "join"])("a safe point in a tick during a %s is not missed", async (how) => {
    for (let afterMs = 1; afterMs < 20 * latencyMs + 3; afterMs += 2) {
      await using rig = new Rig();
      const { drained, heard } = await leaveAsRoundEnds(rig, how, afterMs);
      await rig.driver.advance(1_000);
      expect(heard, `after ${afterMs} ms`).toEqual(["waiting", "relocated"]);
      expect(await rig.driver.wait(drained)).toMatchObject({ reason: "" });
    }
  });

  test("a room that reached its safe point during a leave plays on after a Resume", async () => {
    for (let delayMs = 0; delayMs < 10 * latencyMs + 1; delayMs += 2) {
      await using rig = new Rig();
      const { source, room, heard } = await leaveAsRoundEnds(rig, "leave", 4 * latencyMs + 1);
      await rig.driver.advance(delayMs);
      await rig.driver.wait(source.sidecar.admin.resume());
      await rig.driver.advance(500);
      expect(heard, `after ${delayMs} ms`).toEqual(["waiting", expect.stringMatching(/continued|relocated/)]);
      await room.request("ping");
    }
  });

  test("it can be destroyed", async () => {
    await using rig = new Rig();
    const { room, drained } = await waitingRoom(rig);
    await room.destroy({ timeoutMs: 2_000 });
    expect(await rig.driver.wait(drained)).toMatchObject({ reason: "", remaining: 0 });
  });

  test.each([0, 4, 7, 10, 13, 16, 19, 22])("a Resume %i ms after a leave ends the wait", async (delayMs) => {
    await using rig = new Rig();
    const { source, room, players } = await waitingRoom(rig);
    void players[0].send("leave");
    await rig.driver.advance(delayMs);
    await rig.driver.wait(source.sidecar.admin.resume());
    await rig.driver.advance(500);
    expect([await room.request("size"), await room.request("isAwaited")]).toEqual([2, false]);
  });
});

describe("a PerActor room", () => {
  /** The room is alone on its host. Its member is on another, which serves no rooms, beside a Spot of another type. */
  async function distantRoom(rig) {
    const heard = [];
    const player = defineActor({
      type: "player",
      state: () => ({}),
      handlers: {
        join: (self, type) => self.join(self.spot(type, "r")),
        leave: (self) => self.leave(),
        tell: (self, word) => void self.spot("room", "r").send("note", word, { timeoutMs: 100_000 }),
      },
    });
    const room = defineSpot({
      type: "room",
      mode: "PerActor",
      state: () => ({}),
      handlers: {
        stall: () => sleep(rig.driver.clock, 35_000),
        rest() {},
        note: (_, word) => void heard.push(word),
        size: (self) => self.members.size,
      },
      onLeave: (_, { id }) => void heard.push(`${id} left`),
    });
    const lobby = defineSpot({ type: "lobby", state: () => ({}), handlers: {} });
    const first = await rig.start({ actors: [player], spots: [room] });
    const spot = await first.host.spot(room, "r").create();
    await first.host.actor(player, "p").request("join", "room");
    await rig.driver.advance(100);
    const second = await rig.start({ actors: [player] });
    await rig.driver.wait(first.sidecar.admin.move({ keys: ["player/p"] }));
    const third = await rig.start({ actors: [player], spots: [lobby] });
    await third.host.spot(lobby, "r").create();
    /** The member's host uses up its share of the mailbox, which then stays full for 35 s. */
    const jam = async () => {
      for (const { host } of [second, third]) await host.spot(room, "r").request("rest");
      await spot.send("stall");
      for (const [{ host }, count] of [
        [second, 100],
        [third, 100],
        [first, limits.mailboxMessages - 201],
      ])
        await Promise.all(Array.from({ length: count }, () => host.spot(room, "r").send("rest")));
    };
    return { heard, spot, member: third.host.actor(player, "p"), second, third, jam };
  }

  test.each([
    ["leaves", ({ member }) => member.request("leave")],
    ["joins a Spot on another host", ({ member }) => member.request("join", "lobby")],
    ["is destroyed", ({ member }) => member.destroy()],
    [
      "leaves and then is parked",
      async ({ member, second }, rig) => {
        await member.request("leave");
        await rig.driver.advance(100);
        // Parked as idle, since the end of its host would have the room ask the store instead.
        const { appInbox, residents } = second.sidecar.serving.parts;
        const { slot } = residents.withKey("player/p");
        appInbox.receive({ frames: [{ body: { case: "idle", value: { unit: slot } } }] });
        await rig.driver.advance(100);
        expect(residents.inSlot(slot)).toBeUndefined();
      },
    ],
    [
      "is destroyed on a host that then shuts down",
      async ({ member, second }, rig) => {
        await member.destroy();
        await rig.driver.wait(second.sidecar.admin.shutdown({ timeoutMs: 60_000 }));
      },
    ],
    [
      "leaves and then moves",
      async ({ member, second }, rig) => {
        await member.request("leave");
        await rig.driver.advance(100);
        await rig.driver.wait(second.sidecar.admin.move({ keys: ["player/p"], targetHost: "host-3" }));
      },
    ],
  ])("whose mailbox is full for 35 s hears of a member that %s, after what the member sent", async (_, act) => {
    await using rig = new Rig();
    const scene = await distantRoom(rig);
    await scene.jam();
    await scene.member.request("tell", "goodbye");
    await act(scene, rig);
    await rig.driver.advance(40_000);
    expect([scene.heard, await scene.spot.request("size")]).toEqual([["goodbye", "p left"], 0]);
  });
});

test.each([false, true])(
  "$joined and $entered say whether a $destroy waits in the Spot's mailbox: %s",
  async (closing) => {
    await using rig = new Rig();
    const { served } = defineRooms({ mode: "PerActor" });
    const { host, sidecar } = await rig.start(served);
    const room = await host.spot("room", "r").create();
    const { store } = rig.network;
    const swap = store.swap.bind(store);
    store.swap = (...args) => sleep(rig.driver.clock, 50).then(() => swap(...args));
    const told = vi.spyOn(sidecar.serving.parts.app, "send");
    await host.actor("player", "p").request("join", { id: "r" });
    await rig.driver.advance(20);
    if (closing) await room.destroy();
    await rig.driver.advance(200);
    const first = (handler) => told.mock.calls.find(([{ value }]) => value.handler === handler)[0].value.payload;
    expect(["$joined", "$entered"].map((each) => MembershipFormat.decode(first(each)).closing)).toEqual([
      closing,
      closing,
    ]);
  },
);
