import { describe, expect, test, vi } from "vitest";
import { z } from "zod";
import { MemoryStore } from "../../sidecar/store/memory/memory-store.ts";
import { player, rooms, startChat, watch } from "../features/sessions/fixtures/chat.ts";
import { defineActor } from "../index.ts";
import { startTestFleet } from "../testing/index.ts";
import { TestTab } from "../testing/tab.ts";

const asAnn = { credentials: "ann", resumeAfterReload: true };
const hooksOf = async (fleet) => (await fleet.actor(player, "ann").request("read")).hooks;

async function open(fleet, tab = new TestTab(), options = {}) {
  const session = await fleet.gateways.connect({ ...asAnn, ...options }, tab);
  const heard = watch(session);
  const me = session.actor("player");
  expect(await me.request("echo", "alive")).toBe("alive");
  return { session, tab, heard, me };
}

describe("a reload", () => {
  test.each(["SpotWide", "PerActor"])("goes on in a %s room, and hears each push once", async (mode) => {
    await using fleet = await startChat({ latencyMs: 3 });
    const room = fleet.spot(rooms[mode], "r");
    await room.create();
    const first = await open(fleet);
    await first.me.request("enter", { type: mode, id: "r" });
    await fleet.advance(200);
    first.tab.leave();
    await room.request("say", "meanwhile");
    await fleet.actor(player, "ann").request("note", "for you");
    const second = await open(fleet, first.tab);
    await room.request("say", "afterwards");
    await fleet.advance(200);
    expect([first.session.resumed, second.session.resumed]).toEqual([false, true]);
    expect(first.heard.said).toEqual(["ann joined"]);
    expect(second.heard).toMatchObject({ said: ["meanwhile", "afterwards"], notes: ["for you"], ending: undefined });
    expect(await hooksOf(fleet)).toEqual(["connect plain", "disconnect", "reconnect"]);
  });

  test.each([0, 1, 3, 6, 9, 12, 20])(
    "%i ms after some calls, mixes none of them up with the new page's",
    async (ms) => {
      await using fleet = await startChat({ latencyMs: 3 });
      let { session } = await open(fleet);
      const errors = [];
      for (let page = 0; page < 3; page++) {
        const me = session.actor("player");
        me.send("add", 10 * page + 1);
        void me.request("slowly", "an old reply");
        me.send("no");
        me.send("add", 10 * page + 2);
        session.onError(() => {});
        await fleet.advance(ms);
        session = await fleet.gateways.reload(session);
        const stop = session.onError((error) => errors.push(error));
        session.actor("player").send("add", 10 * page + 3);
        expect([session.resumed, await session.actor("player").request("echo", "new")]).toEqual([true, "new"]);
        stop();
      }
      const { added } = await fleet.actor(player, "ann").request("read");
      expect(added).toEqual([...new Set(added)].toSorted((a, b) => a - b));
      expect([added.filter((number) => number % 10 === 3), errors]).toEqual([[3, 13, 23], []]);
    },
  );

  test("does not reuse the number of a call that has run and whose answer is still owed", async () => {
    const racer = defineActor({
      type: "racer",
      durability: "real-time",
      state: () => ({ said: [] }),
      handlers: { say: (self, text) => self.state.said.push(text) && [...self.state.said] },
      client: { calls: { say: z.string() } },
    });
    const authenticate = () => ({ actors: [{ type: "racer", id: "ann" }] });
    await using fleet = await startTestFleet({ actors: [racer], authenticate });
    const first = await fleet.connect(asAnn);
    await first.actor("racer").request("say", "a");
    const save = Reflect.get(MemoryStore.prototype, "save");
    const { promise: released, resolve: release } = Promise.withResolvers();
    using _slow = vi.spyOn(MemoryStore.prototype, "save").mockImplementation(function (...args) {
      return released.then(() => save.apply(this, args));
    });
    void first.actor("racer").request("say", "b");
    await fleet.advance(50);
    const second = await fleet.gateways.reload(first);
    const reply = second.actor("racer").request("say", "c");
    await fleet.advance(50);
    release();
    expect([second.resumed, await reply]).toEqual([true, ["a", "b", "c"]]);
  });

  const spoil = (change) => (_fleet, tab) => tab.items.forEach((text, key) => tab.items.set(key, change(text)));
  test.each([
    ["has expired", (fleet) => fleet.advance(25_000)],
    ["was replaced meanwhile", (fleet) => open(fleet)],
    ["was kicked meanwhile", (fleet) => fleet.actor(player, "ann").request("kick", "out")],
    ["has lost its Actor", (fleet) => fleet.actor(player, "ann").request("quit")],
    ["was taken by a copy of the tab", (fleet, tab) => open(fleet, new TestTab(tab.items))],
    ["is cut short", spoil((text) => text.slice(0, -3))],
    ["has a wrong digit", spoil((text) => text.replace(/\d]]]$/, "7]]]"))],
    ["is something else", spoil(() => "null")],
  ])("logs in afresh if the stored session %s", async (_what, happen) => {
    await using fleet = await startChat({ latencyMs: 3 });
    const { tab } = await open(fleet);
    tab.leave();
    await happen(fleet, tab);
    const { session, heard } = await open(fleet, tab);
    expect([session.resumed, session.status, heard.notes]).toEqual([false, "connected", []]);
    expect((await hooksOf(fleet)).at(-1)).toBe("connect plain");
  });

  test("gives the session to no other credentials, and does not store them", async () => {
    const authenticate = (password) => ({ actors: [{ type: "player", id: password === "hunter2" ? "ann" : "bob" }] });
    await using fleet = await startChat({ authenticate });
    const { tab } = await open(fleet, new TestTab(), { credentials: "hunter2" });
    tab.leave();
    expect([...tab.items].join()).not.toContain("hunter2");
    const { session } = await open(fleet, tab, { credentials: "bob" });
    expect([session.resumed, session.actors]).toEqual([false, [{ type: "player", id: "bob" }]]);
  });

  test("finds nothing in a duplicated tab, after a page that died, or after a logout", async () => {
    await using fleet = await startChat();
    const first = await open(fleet);
    first.tab.leave();
    const second = await open(fleet, first.tab);
    const duplicate = await open(fleet, new TestTab(first.tab.items));
    expect([duplicate.session.resumed, (await second.session.closed).code]).toEqual([false, "Replaced"]);
    duplicate.tab.leave();
    duplicate.session.close();
    expect(duplicate.tab.items.size).toBe(0);
  });

  test.each(["storage", "getItem", "setItem", "removeItem"])("logs in afresh if %s throws", async (name) => {
    await using fleet = await startChat();
    const tab = new TestTab();
    const working = tab.storage();
    const fail = () => {
      throw new Error("denied");
    };
    tab.storage = name === "storage" ? fail : () => ({ ...working, [name]: fail });
    const { session } = await open(fleet, tab);
    expect((await fleet.gateways.reload(session)).resumed).toBe(false);
  });

  test("keeps the session for the next connect if this one is cancelled", async () => {
    await using fleet = await startChat({ latencyMs: 3 });
    const { tab } = await open(fleet);
    tab.leave();
    const abort = new AbortController();
    const cancelled = fleet.gateways.connect({ ...asAnn, signal: abort.signal }, tab).catch(({ code }) => code);
    await fleet.advance(4);
    abort.abort();
    expect([await cancelled, (await open(fleet, tab)).session.resumed]).toEqual(["Closed", true]);
  });
});

describe("a page that the Back button brings back", () => {
  test("goes on, with the calls that it had made", async () => {
    await using fleet = await startChat({ latencyMs: 3 });
    const { tab, me, session } = await open(fleet);
    const comeBack = tab.leave();
    const reply = me.request("add", 1);
    await fleet.advance(5_000);
    comeBack();
    expect([await reply, session.status, tab.items.size]).toEqual([1, "connected", 0]);
  });

  test("ends as Replaced if a later page has had its session", async () => {
    await using fleet = await startChat();
    const first = await open(fleet);
    const comeBack = first.tab.leave();
    await open(fleet, first.tab);
    first.tab.leave();
    comeBack();
    expect(first.session.status).toBe("closed");
    expect((await first.session.closed).code).toBe("Replaced");
  });
});
