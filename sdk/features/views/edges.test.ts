import { describe, expect, test, vi } from "vitest";
import { silentLog } from "../../../common/log.ts";
import { ByteWriter } from "../../codec/writer.ts";
import { defineActor, refuse } from "../../index.ts";
import { startTestFleet } from "../../testing/index.ts";
import { cards, defineTable, player, startCards } from "./fixtures/cards.ts";

async function sit(fleet, id, type) {
  const session = await fleet.connect({ credentials: id });
  session.onError(() => {});
  session.actor("player").send("enter", type);
  await fleet.advance(200);
  return { session, room: await session.room(type) };
}

function outcomeOf(promise) {
  const outcome = { is: "pending" };
  promise.then(
    (value) => (outcome.is = value),
    ({ code }) => (outcome.is = code),
  );
  return outcome;
}

test("a client hears that it has left for a room on a host whose types have no view", async () => {
  const [wide, dark] = [cards.spots[0], cards.spots.at(-1)];
  await using fleet = await startCards({ hosts: 1, spots: [wide] });
  const { session, room } = await sit(fleet, "ann", "wide");
  await fleet.addHost({ spots: [dark] });
  const left = outcomeOf(room.left.then(({ code }) => code));
  session.actor("player").send("enter", "dark");
  await fleet.advance(3_000);
  expect(left.is).toBe("Left");
});

test("a shared view that is too large is written once in a pass, however many members there are", async () => {
  const text = "x".repeat(3 * 2 ** 20);
  const view = ({ spoilt }) => ({ spoilt, text: spoilt && text });
  await using fleet = await startCards({ log: silentLog, spots: [defineTable("wide", "SpotWide", 0, { view })] });
  const rooms = [];
  for (const id of "abcdef") rooms.push((await sit(fleet, id, "wide")).room);
  await fleet.spot("wide", "r").request("spoil", "once");
  await fleet.advance(50);
  using raw = vi.spyOn(ByteWriter.prototype, "raw");
  await fleet.spot("wide", "r").request("spoil", "twice");
  await fleet.advance(50);
  expect(raw.mock.calls.filter(([{ length }]) => length === text.length).length).toBe(1);
  await fleet.spot("wide", "r").request("spoil", "");
  rooms[0].send("walk", 1);
  await fleet.advance(50);
  expect(rooms[0].input).toBeGreaterThan(0);
});

describe.each([
  ["SpotWide", 0],
  ["SpotWide", 33],
  ["PerActor", 0],
  ["PerActor", 33],
])("a %s room that ticks each %d ms", (mode, tickMs) => {
  const client = { join: true };

  test("fails a wait for a view that cannot be made, also one that begins after the failure", async () => {
    const spots = [defineTable("wide", mode, tickMs, { client })];
    await using fleet = await startCards({ log: silentLog, spots });
    await (await fleet.spot("wide", "r").create()).request("spoil", "ann");
    const session = await fleet.connect({ credentials: "ann" });
    session.onError(() => {});
    const joined = outcomeOf(session.join("wide", "r"));
    await fleet.advance(5_000);
    const asked = outcomeOf(session.room("wide"));
    await fleet.advance(5_000);
    expect([joined.is, asked.is]).toEqual(["HandlerFailed", "HandlerFailed"]);
    await fleet.spot("wide", "r").request("spoil", "");
    await fleet.advance(100);
    expect((await session.room("wide")).view.hand).toEqual([]);
  });

  test("gives each of a session's Actors its own room from a join", async () => {
    const pet = defineActor({ type: "pet", state: () => ({}), client: {} });
    const spots = [
      defineTable("wide", mode, tickMs, { client, members: [player, pet], memberView: (_, { type }) => ({ type }) }),
    ];
    const authenticate = () => ({
      actors: [
        { type: "player", id: "ann" },
        { type: "pet", id: "rex" },
      ],
    });
    await using fleet = await startTestFleet({ actors: [player, pet], spots, authenticate });
    await fleet.spot("wide", "r").create();
    const session = await fleet.connect({});
    const first = outcomeOf(session.join("wide", "r"));
    await fleet.advance(200);
    const second = outcomeOf(session.join("wide", "r", { actor: "pet" }));
    await fleet.advance(200);
    const again = outcomeOf(session.join("wide", "r"));
    await fleet.advance(200);
    expect([first.is.view.type, second.is.view.type, again.is.view?.type]).toEqual(["player", "pet", "player"]);
  });

  test("makes a member's view only while it is seated, and none for a login that is refused", async () => {
    const bad = [];
    const guarded = defineActor({
      type: "player",
      state: () => ({}),
      client: {},
      async onConnect(self, data) {
        if (data === "no") {
          await self.actor("bystander", "b").request("wait");
          refuse("no");
        }
      },
    });
    const spots = [
      defineTable("wide", mode, tickMs, {
        client: { ...client, keepsSeats: true },
        members: [guarded],
        memberView: ({ seats }, { id }) => (seats.has(id) || bad.push(id), {}),
      }),
    ];
    await using fleet = await startCards({
      latencyMs: 3,
      hosts: 3,
      actors: [guarded, cards.actors[1]],
      spots,
      authenticate: (c) => ({ actors: [{ type: "player", id: "ann" }], data: c }),
    });
    await fleet.spot("wide", "r").create();
    const session = await fleet.connect({ credentials: "yes" });
    for (let i = 0; i < 5; i++) {
      void session.join("wide", "r");
      await fleet.advance(207);
      void session.leave();
      await fleet.advance(207);
    }
    void session.join("wide", "r");
    await fleet.advance(207);
    const refused = await fleet.connect({ credentials: "no" });
    const seen = outcomeOf(refused.room("wide"));
    await fleet.advance(5000);
    expect([bad, seen.is]).toEqual([[], "LoginRefused"]);
  });
});
