import { expect, test, vi } from "vitest";
import { MemoryStore } from "../../../sidecar/store/memory/memory-store.ts";
import { gate, recordingLog } from "../../fixtures/probes.ts";
import { defineActor, defineEvents, latest, payload } from "../../index.ts";
import { startTestFleet } from "../../testing/index.ts";
import { logIn, startChat, upTo } from "./fixtures/chat.ts";

test("a confirmed Actor's client sees no gap and no repeat, whenever its host crashes", async () => {
  for (let afterMs = 0; afterMs <= 16; afterMs += 2) {
    await using fleet = await startChat({ latencyMs: 1 });
    const { me, heard, actor, hooks } = await logIn(fleet, "ann");
    const replies = upTo(3).map((number) => (me.send("notes", { count: 2 }), me.request("add", number)));
    await fleet.advance(afterMs);
    await fleet.crash(actor);
    expect(await Promise.all(replies), `crash after ${afterMs} ms`).toEqual([1, 2, 3]);
    await fleet.advance(60_000);
    expect(heard).toMatchObject({ notes: upTo(6).map(String), ending: undefined });
    expect(await hooks()).not.toContain("end lost");
  }
});

test.each([
  ["ordinary", "listens", { rewinds: 1, ending: undefined }],
  ["latest", "listens", { rewinds: 1, ending: undefined }],
  ["latest", "does not listen", { rewinds: 0, ending: undefined }],
  ["ordinary", "does not listen", { rewinds: 0, ending: "SessionLost" }],
])("a crash undoes %s pushes of a real-time object, whose client %s for that", async (kind, listens, expected) => {
  const events = defineEvents({ tick: kind === "latest" ? latest<number>() : payload<number>() });
  const pilot = defineActor({
    type: "pilot",
    state: () => ({ ticks: 0 }),
    client: { calls: {} },
    onConnect: (self) => self.timers.set("tick", { everyMs: 1_000 / 30 }),
    timers: { tick: (self) => self.push(events.tick, ++self.state.ticks) },
    onRecover() {},
  });
  const authenticate = () => ({ actors: [{ type: "pilot", id: "ann" }] });
  await using fleet = await startTestFleet({ actors: [pilot], events, authenticate, latencyMs: 1 });
  const session = await fleet.connect();
  const heard = { rewinds: 0, ending: undefined };
  const ticks = [];
  session.on("tick", (tick) => ticks.push(tick));
  if (listens === "listens") session.onRewind(() => heard.rewinds++);
  void session.closed.then(({ code }) => (heard.ending = code));
  await fleet.advance(3_000);
  await fleet.crash(fleet.actor(pilot, "ann"));
  const before = ticks.splice(0).at(-1);
  await fleet.advance(3_000);
  expect(heard).toEqual(expected);
  if (expected.ending === undefined) expect(before - ticks[0]).toBeLessThan(30);
});

test.each(["send", "sendLatest"])(
  "an answer that waits for the store does not stop a real-time client's %s",
  async (how) => {
    let steered = 0;
    const pilot = defineActor({
      type: "pilot",
      durability: "real-time",
      state: () => ({ gold: 0 }),
      handlers: { buy: (self) => --self.state.gold, steer: () => ++steered },
      client: { calls: { buy: true, steer: true } },
    });
    const authenticate = () => ({ actors: [{ type: "pilot", id: "ann" }] });
    await using fleet = await startTestFleet({ actors: [pilot], authenticate, log: recordingLog() });
    const me = (await fleet.connect()).actor("pilot");
    await me.request("buy");
    const away = gate();
    const save = Reflect.get(MemoryStore.prototype, "save");
    vi.spyOn(MemoryStore.prototype, "save").mockImplementation(function (...args) {
      return away.opened.then(() => save.apply(this, args));
    });
    let outcome;
    me.request("buy").catch(({ code }) => (outcome = code));
    for (let count = 0; count < 400; count++) {
      me[how]("steer");
      await fleet.advance(10);
    }
    expect([steered, outcome]).toEqual([400, "OutcomeUnknown"]);
    away.open();
  },
);
