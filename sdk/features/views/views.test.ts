import { describe, expect, test, vi } from "vitest";
import { silentLog } from "../../../common/log.ts";
import { Connection } from "../../../gateway/connection.ts";
import { MemoryStore } from "../../../sidecar/store/memory/memory-store.ts";
import { defineSpot } from "../../index.ts";
import { Update } from "../../sync/format.ts";
import { cards, defineTable, startCards, tables } from "./fixtures/cards.ts";

async function sit(fleet, id, type, options = {}) {
  const session = await fleet.connect({ credentials: id, ...options });
  const errors = [];
  session.onError(({ code }) => errors.push(code));
  let room;
  session.onRoom(type, (entered) => (room = entered));
  session.actor("player").send("enter", type);
  await fleet.until(() => room !== undefined);
  const events = [];
  const note = (what) => (_, key) => events.push(`${what} ${key}`);
  room.watch(({ seats }) => seats, { added: note("added"), changed: note("changed"), removed: note("removed") });
  return { session, room, events, errors };
}

/** The bodies of the view frames that reach clients from now on. */
function tap() {
  const { mock } = vi.spyOn(Connection.prototype, "writeView");
  mock.calls.length = 0;
  const bodies = () => mock.calls.map(([, body]) => Buffer.from(body));
  return { bodies, snapshots: () => bodies().filter(([kind]) => kind === Update.snapshot).length };
}

function errorLog() {
  const errors = [];
  return { errors, log: { ...silentLog, error: ({ err }) => err && errors.push(err.message) } };
}

describe.each(tables.map(({ type }) => type))("a room of the type %s", (type) => {
  const ref = (fleet) => fleet.spot(type, "r");

  test.each([false, true])("shows each member its own view (moving: %s)", async (moveAfterEveryTurn) => {
    await using fleet = await startCards({ moveAfterEveryTurn });
    const wire = tap();
    const [ann, bob] = [await sit(fleet, "ann", type), await sit(fleet, "bob", type)];
    expect(await ann.room.request("draw", "ace of spades")).toBe(1);
    const input = ann.room.send("walk", 1.2345);
    await fleet.advance(100);
    const seats = new Map([
      ["ann", { x: 1.23, cards: 1 }],
      ["bob", { x: 0, cards: 0 }],
    ]);
    expect(ann.room.view).toMatchObject({ seats, hand: ["ace of spades"] });
    expect(bob.room.view).toMatchObject({ seats, hand: [] });
    expect([ann.room.input, ann.room.tick]).toEqual([input, ann.room.view.ticks]);
    expect(wire.bodies().filter((body) => body.includes("ace of spades"))).toHaveLength(1);

    ann.session.actor("player").send("quit");
    await fleet.advance(200);
    expect((await ann.room.left).code).toBe("Left");
    expect([...new Set(bob.events)]).toEqual(["added ann", "added bob", "changed ann", "removed ann"]);
    expect(ann.events.slice(-2)).toEqual(["removed ann", "removed bob"]);
    await expect(ann.room.request("draw", "king")).rejects.toMatchObject({ code: "Left" });
  });

  test("sends no snapshot and fires no callback in a move", async () => {
    await using fleet = await startCards();
    const [ann, bob] = [await sit(fleet, "ann", type), await sit(fleet, "bob", type)];
    await fleet.advance(50);
    const [wire, seat] = [tap(), bob.room.view.seats.get("ann")];
    ann.events.length = 0;
    await fleet.move(ref(fleet));
    await fleet.advance(100);
    expect(ann.events).toEqual([]);
    for (let count = 0; count < 3; count++) {
      // A change that no tick has shown yet.
      ann.room.send("walk", 1);
      await fleet.settle();
      await fleet.move(ref(fleet));
    }
    await fleet.advance(6_000);
    expect(seat.x).toBe(3);
    expect(wire.snapshots()).toBe(0);
  });

  test("catches a client up in one step after it was away, slow or reloaded", async () => {
    await using fleet = await startCards();
    const [ann, bob] = [await sit(fleet, "ann", type), await sit(fleet, "bob", type, { resumeAfterReload: true })];
    const walk = async (steps) => {
      for (let step = 0; step < steps; step++) {
        ann.room.send("walk", 1);
        await fleet.advance(34);
      }
    };
    bob.events.length = 0;
    fleet.gateways.disconnect(bob.session, 3_000);
    await walk(50);
    await fleet.until(() => bob.room.view.seats.get("ann").x === 50);
    expect(bob.events).toEqual(["changed ann"]);

    const readOn = fleet.gateways.socketOf(bob.session).stopReading();
    await walk(300);
    readOn();
    await fleet.advance(200);
    expect(bob.room.view.seats.get("ann").x).toBe(350);
    expect(bob.events.length).toBeLessThan(70);

    const reloaded = await fleet.gateways.reload(bob.session);
    await fleet.advance(100);
    const room = await reloaded.room(type);
    expect(room.view.seats.get("ann").x).toBe(350);
  });

  test("is the same room with the same objects after a crash", async () => {
    await using fleet = await startCards();
    const ann = await sit(fleet, "ann", type);
    await ann.room.request("draw", "ace");
    await fleet.advance(50);
    const { hand } = ann.room.view;
    await fleet.crash(ref(fleet));
    await ann.room.request("draw", "king");
    await fleet.advance(100);
    expect(ann.room.view.hand).toBe(hand);
    expect(hand).toEqual(["ace", "king"]);
    expect(ann.events.filter((event) => !event.startsWith("changed"))).toEqual(["added ann"]);
  });

  test("shows its last state as it closes, and never half of a turn", async () => {
    await using fleet = await startCards({ latencyMs: 3 });
    const ann = await sit(fleet, "ann", type);
    const seen = [];
    ann.room.onUpdate(({ ticks }) => seen.push(ticks));
    ann.room.send("walk", 1);
    await ann.room.request("slowly");
    ann.room.send("finish");
    await fleet.advance(500);
    expect(seen).not.toContain(-1);
    expect(seen.at(-1)).toBeGreaterThanOrEqual(1e6);
    expect((await ann.room.left).code).toBe("Left");
  });

  test("tells the members whose view fails, logs the cause once, and goes on", async () => {
    const { errors, log } = errorLog();
    await using fleet = await startCards({ log });
    const [ann, bob] = [await sit(fleet, "ann", type), await sit(fleet, "bob", type)];
    await ref(fleet).request("spoil", "ann");
    bob.room.send("walk", 2);
    await fleet.advance(500);
    expect([ann.errors, bob.errors, bob.room.view.seats.get("bob").x]).toEqual([["HandlerFailed"], [], 2]);
    expect(errors).toEqual([expect.stringContaining("view.hand is an instance of Date")]);
    const cy = await fleet.connect({ credentials: "cy" });
    cy.onError(() => {});
    await ref(fleet).request("spoil", "all");
    cy.actor("player").send("enter", type);
    await fleet.advance(200);
    await expect(cy.room(type)).rejects.toMatchObject({ code: "HandlerFailed" });
    await fleet.advance(100);
    expect(bob.errors).toEqual(["HandlerFailed"]);
    await ref(fleet).request("spoil", "");
    await fleet.advance(100);
    expect(ann.room.view.seats.get("bob").x).toBe(2);
  });

  test("opens only the handlers that it names, to checked input from its members", async () => {
    await using fleet = await startCards();
    const { room } = await sit(fleet, "ann", type);
    await expect(room.request("closed")).rejects.toMatchObject({ code: "UnknownHandler" });
    await expect(room.request("walk", "far")).rejects.toMatchObject({ code: "InvalidArgument" });
    await expect(room.request("draw", "")).rejects.toMatchObject({ code: "Refused" });
    const stranger = (await fleet.connect({ credentials: "eve" })).actor("player");
    await expect(stranger.request(`${type}/r/draw`, "ace")).rejects.toMatchObject({ code: "Left" });
    await expect(ref(fleet).request("walk", 1)).rejects.toThrow("`self.caller` is only for");
  });

  test("gives a JSON client the whole view", async () => {
    await using fleet = await startCards();
    const wire = tap();
    const session = await fleet.connect({ credentials: "ann", subprotocol: "handover.v1" });
    session.actor("player").send("enter", type);
    await fleet.advance(200);
    const view = { seats: { ann: { x: 0, cards: 0 } }, hand: [] };
    expect(JSON.parse(wire.bodies().at(-1))).toMatchObject({ type, id: "r", time: expect.any(Number), view });
  });
});

test("a confirmed room's view is there when the reply is, and never shows a turn that is undone", async () => {
  await using fleet = await startCards({ log: silentLog });
  const { room } = await sit(fleet, "ann", "wide");
  const seen = [];
  room.onUpdate(({ ticks }) => seen.push(ticks));
  // The second time, the room is so large that it is captured after its view has been made.
  for (const card of ["ace", "x".repeat(60_000)]) {
    for (let count = 1; count <= 3; count++) await room.request("draw", card);
    expect(room.view.hand.at(-1)).toBe(card);
    await expect(room.request("botch")).rejects.toMatchObject({ code: "HandlerFailed" });
    await fleet.advance(100);
  }
  await room.request("walk", 1);
  expect(room.view.seats.get("ann").x).toBe(1);
  expect(seen).not.toContain(-1);
});

test("a client follows its Actor from room to room, and sees nothing of one without a view", async () => {
  await using fleet = await startCards({ hosts: 3 });
  const { session, room } = await sit(fleet, "ann", "wide");
  let last = room;
  for (const type of ["wide-ticking", "apart", "dark", "wide"]) {
    const wire = tap();
    session.actor("player").send("enter", type);
    await fleet.advance(300);
    expect((await last.left).code).toBe("Left");
    if (type === "dark") expect(wire.snapshots()).toBe(0);
    else last = await session.room(type);
  }
  expect(last.view.seats.size).toBe(1);
  session.close();
  expect((await last.left).code).toBe("Closed");
  await expect(session.room("wide")).rejects.toMatchObject({ code: "Closed" });
});

test("a release with another view puts the copy right", async () => {
  await using fleet = await startCards({ hosts: 1 });
  const ann = await sit(fleet, "ann", "wide");
  const view = ({ seats }) => ({
    seats: new Map(Array.from(seats, ([id, { x }]) => [id, { x, cards: 0 }])),
    motd: "hi",
  });
  const spots = [defineTable("wide", "SpotWide", 0, { view }), ...cards.spots.slice(1)];
  await fleet.move(fleet.spot("wide", "r"), await fleet.addHost({ spots }));
  await fleet.advance(100);
  expect(Object.keys(ann.room.view)).toEqual(["seats", "motd", "hand"]);
  expect(ann.events).toEqual(["added ann"]);
});

test.each([0, 20])("`updateMs` spaces the updates of a room that ticks each %d ms", async (tickMs) => {
  await using fleet = await startCards({ spots: [defineTable("wide", "SpotWide", tickMs, { updateMs: 100 })] });
  const { room } = await sit(fleet, "ann", "wide");
  let updates = 0;
  room.onUpdate(() => updates++);
  for (let step = 0; step < 100; step++) {
    room.send("walk", 1);
    await fleet.advance(10);
  }
  await fleet.advance(10);
  expect([updates, room.view.seats.get("ann").x]).toEqual([10, 100]);
});

test.each([
  [{ view: async () => ({}) }, "`view` must be a function of the state, and not async"],
  [{ precision: { x: -1 } }, "`precision.x` must be a step"],
  [{ precision: "0.1" }, "`precision` must be a step"],
  [{ mode: "Instance", view: () => ({}) }, "`view` is not an option"],
  [{ client: { calls: { none: true } } }, "`client.calls.none` is not one of its handlers"],
])("a definition is refused for %o", (options, message) => {
  expect(() => defineSpot({ type: "room", state: () => ({}), ...options })).toThrow(message);
});

test("a send's failure is reported once, although a room that goes back says it again", async () => {
  await using fleet = await startCards();
  const { room, errors } = await sit(fleet, "ann", "wide-ticking");
  room.send("draw", "");
  await fleet.until(() => errors.length > 0);
  await fleet.crash(fleet.spot("wide-ticking", "r"));
  await room.request("draw", "ace");
  expect(errors).toEqual(["Refused"]);
});

test.each([
  ["wide", 0],
  ["wide-ticking", 1],
])("while the store has not saved a step, the view of %s shows %d", async (type, x) => {
  await using fleet = await startCards();
  const { room } = await sit(fleet, "ann", type);
  const { promise: mayWrite, resolve: letWrite } = Promise.withResolvers();
  const save = Reflect.get(MemoryStore.prototype, "save");
  vi.spyOn(MemoryStore.prototype, "save").mockImplementation(function (...rest) {
    return mayWrite.then(() => save.apply(this, rest));
  });
  room.send("walk", 1);
  await fleet.advance(200);
  expect(room.view.seats.get("ann").x).toBe(x);
  letWrite();
  await fleet.advance(50);
  expect(room.view.seats.get("ann").x).toBe(1);
});
