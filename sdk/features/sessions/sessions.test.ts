import { describe, expect, test, vi } from "vitest";
import { silentLog } from "../../../common/log.ts";
import { MemoryStore } from "../../../sidecar/store/memory/memory-store.ts";
import { defineActor } from "../../index.ts";
import { stall } from "../../fixtures/stall.ts";
import { logIn, periodicPlayer, player, startChat, upTo, watch } from "./fixtures/chat.ts";

describe("a login", () => {
  test("binds several Actors, gives onConnect its data, and loses no early push", async () => {
    await using fleet = await startChat({ latencyMs: 3 });
    const session = await fleet.connect({ credentials: ["player/ann", "wallet/ann"], headers: { cookie: "oat" } });
    const heard = watch(session);
    expect(await session.actor("wallet").request("earn")).toBe(1);
    expect(await session.actor("player", "ann").request("echo", " hi ")).toBe("hi");
    expect(heard.notes).toEqual(["wallet"]);
    expect((await fleet.actor(player, "ann").request("read")).hooks).toEqual(["connect oat"]);
    expect(() => session.actor("player", "bob")).toThrow('no Actor "player/bob"');
  });

  test("that is refused says why, and one that throws says nothing of the server", async () => {
    const error = vi.fn();
    await using fleet = await startChat({ log: { ...silentLog, error } });
    await expect(fleet.connect({ credentials: "mallory" })).rejects.toMatchObject({
      code: "LoginRefused",
      message: "banned",
    });
    expect(error).not.toHaveBeenCalled();
    const failed = { code: "LoginFailed", message: "the server could not complete the login" };
    for (const credentials of ["boom", ["vault/1"], [], ["nobody/1"], "x".repeat(256)]) {
      await expect(fleet.connect({ credentials })).rejects.toMatchObject(failed);
    }
    expect(error.mock.calls.map(([{ err }]) => err.message).join()).toMatch(/hunter2.*no option `client`/);
  });

  test("fails with the cause when no host has an authenticate hook", async () => {
    await using fleet = await startChat({ authenticate: undefined });
    await expect(fleet.connect()).rejects.toMatchObject({ code: "Unreachable", message: /`authenticate`/ });
  });

  test("replaces the earlier one by default", async () => {
    await using fleet = await startChat();
    const first = await logIn(fleet, "ann");
    const second = await logIn(fleet, "ann");
    await second.actor.request("note", 1);
    await fleet.settle();
    expect(first.heard).toMatchObject({ notes: [], ending: { code: "Replaced" } });
    expect(second.heard).toMatchObject({ notes: [1], ending: undefined });
    expect(await second.hooks()).toEqual(["connect plain", "end replaced", "connect plain"]);
  });

  test("under the rule refuse is turned away while the first is connected, and not afterwards", async () => {
    await using fleet = await startChat();
    const credentials = ["player/ann", "wallet/ann"];
    const first = await fleet.connect({ credentials });
    await fleet.settle();
    await expect(fleet.connect({ credentials })).rejects.toMatchObject({ code: "AlreadyConnected" });
    expect(await first.actor("player").request("echo", "still here")).toBe("still here");
    fleet.gateways.disconnect(first, 60_000);
    await fleet.settle();
    expect(await (await fleet.connect({ credentials })).actor("wallet").request("earn")).toBe(1);
  });
});

describe("a client's call", () => {
  test("is refused with a reason, and the session goes on", async () => {
    const error = vi.fn();
    await using fleet = await startChat({ log: { ...silentLog, error } });
    const { session, me, actor } = await logIn(fleet, "ann");
    const failure = (handler, input?) => me.request(handler, input).catch(({ code, message }) => `${code}: ${message}`);
    for (const closed of ["read", "missing", "$destroy", "__proto__", "constructor"]) {
      expect(await failure(closed)).toBe(`UnknownHandler: no handler "${closed}" is open to clients`);
    }
    expect(await failure("enter", { type: "a", id: 7 })).toMatch(/^InvalidArgument: input\.id: .*string/);
    expect(await failure("slowly", "bad")).toBe("InvalidArgument: input: is bad");
    expect(await failure("no")).toBe("Refused: not now");
    expect(error).not.toHaveBeenCalled();
    expect(await failure("crash")).toBe("HandlerFailed: the server could not complete the call");
    expect(await failure("map")).toBe("HandlerFailed: the server could not complete the call");
    expect(error.mock.calls[1][0].err.message).toContain("the reply.scores is a Map");
    expect(await failure("add", NaN)).toMatch(/^NotSerializable: input is NaN/);
    expect(await failure("echo", "é".repeat(40_000))).toMatch(/^TooLarge/);

    const codes = [];
    session.onError(({ code }) => codes.push(code));
    me.send("add", "seven");
    me.send("add", 7);
    expect(await me.request("slowly", "good")).toBe("good");
    expect(codes).toEqual(["InvalidArgument"]);
    expect((await actor.request("read")).added).toEqual([7]);
  });

  test("waits its turn when the client makes more than the gateway allows", async () => {
    await using fleet = await startChat({ latencyMs: 2 });
    const { session, me, actor } = await logIn(fleet, "ann");
    for (const number of upTo(3_000)) me.send("add", number);
    await me.request("echo", "");
    expect((await actor.request("read")).added).toEqual(upTo(3_000));
    expect(session.connections).toBe(1);
  });
});

describe("a move", () => {
  test.each([1, 2, 3])("after every turn keeps the socket, and each call and push once (seed %i)", async (seed) => {
    await using fleet = await startChat({ hosts: 3, moveAfterEveryTurn: true, latencyMs: 4, seed });
    const { session, me, heard, actor, hooks } = await logIn(fleet, "ann");
    const replies = upTo(30).map((number) => {
      me.send("notes", { count: 2 });
      return me.request("add", number);
    });
    expect(await Promise.all(replies)).toEqual(upTo(30));
    expect(heard.notes).toEqual(upTo(60).map(String));
    expect((await actor.request("read")).added).toEqual(upTo(30));
    expect([session.connections, await hooks()]).toEqual([1, ["connect plain"]]);
  });

  test("through the store, with no host for 25 s, keeps the socket too", async () => {
    await using fleet = await startChat({ hosts: 1 });
    const { session, me, hooks } = await logIn(fleet, "ann");
    await fleet.terminate(fleet.hosts[0]);
    me.send("add", 1);
    await fleet.advance(25_000);
    await fleet.addHost();
    expect(await me.request("add", 2)).toBe(2);
    expect([session.connections, await hooks()]).toEqual([1, ["connect plain"]]);
  });
});

describe("a broken connection", () => {
  test.each([1, 2, 3, 4])("is resumed on another gateway with no gap or repeat (seed %i)", async (seed) => {
    await using fleet = await startChat({ latencyMs: 10, seed, moveAfterEveryTurn: seed > 2 });
    await Promise.all([fleet.gateways.add(), fleet.gateways.add()]);
    const { session, me, heard, actor } = await logIn(fleet, "ann");
    const replies = [];
    for (const number of upTo(40)) {
      me.send("notes", { count: 1 });
      void me.request("add", number).then((length) => replies.push(length));
      await fleet.advance(7 * (number % 9));
      if (number % 5 === 0) fleet.gateways.disconnect(session);
    }
    await fleet.until(() => replies.length === 40);
    expect([replies, heard.notes]).toEqual([upTo(40), upTo(40).map(String)]);
    expect((await actor.request("read")).added).toEqual(upTo(40));
    expect(session.connections).toBeGreaterThan(3);
  });

  test("runs the hooks, and keeps pushes and only the newest frame for the client's return", async () => {
    await using fleet = await startChat();
    const { session, heard, actor, hooks } = await logIn(fleet, "ann");
    const statuses = [];
    session.onStatus((status) => statuses.push(status));
    fleet.gateways.disconnect(session, 10_000);
    for (const index of upTo(3)) {
      await actor.request("frame", { index, padding: "" });
      await actor.request("note", index);
    }
    await fleet.move(actor);
    expect((await actor.request("read")).connected).toBe(false);
    await fleet.until(() => session.status === "connected");
    expect(heard).toMatchObject({ notes: [1, 2, 3], frames: [3] });
    await fleet.advance(60_000);
    expect(await hooks()).toEqual(["connect plain", "disconnect", "reconnect"]);
    expect(statuses).toEqual(["resuming", "connected"]);
  });

  test("runs the calls that were still waiting only once the client is back", async () => {
    await using fleet = await startChat();
    const { session, me, actor } = await logIn(fleet, "ann");
    const stalled = stall(() => false);
    for (const number of upTo(3)) me.send("add", number);
    await fleet.settle();
    fleet.gateways.disconnect(session, 5_000);
    await fleet.settle();
    stalled.end();
    expect(await actor.request("read")).toMatchObject({ added: [1], connected: false });
    expect(await me.request("add", 4)).toBe(4);
  });

  test("that outlasts the grace period, which a move does not renew, ends the session", async () => {
    await using fleet = await startChat();
    const { session, me, heard, actor, hooks } = await logIn(fleet, "ann");
    fleet.gateways.disconnect(session, 25_000);
    await fleet.advance(15_000);
    await fleet.move(actor);
    await fleet.advance(4_900);
    expect(await hooks()).toEqual(["connect plain", "disconnect"]);
    await fleet.advance(200);
    expect(await hooks()).toEqual(["connect plain", "disconnect", "end expired"]);
    await expect(me.request("add", 1)).rejects.toMatchObject({ code: "SessionLost" });
    expect(heard.ending).toMatchObject({ code: "SessionLost" });
  });

  test("that neither end is told of is noticed by both within 20 s", async () => {
    await using fleet = await startChat();
    const { session, me } = await logIn(fleet, "ann");
    const gone = await logIn(fleet, "bob");
    const severedAt = fleet.now();
    fleet.gateways.socketOf(session).sever();
    fleet.gateways.socketOf(gone.session).sever();
    gone.session.close();
    expect(await me.request("add", 1)).toBe(1);
    await fleet.until(async () => (await gone.hooks()).includes("disconnect"));
    expect(fleet.now() - severedAt).toBeLessThan(20_100);
  });

  test("is given up after a minute", async () => {
    await using fleet = await startChat();
    const { session, me } = await logIn(fleet, "ann");
    fleet.gateways.disconnect(session, Infinity);
    await expect(me.request("add", 1)).rejects.toMatchObject({ code: "Unreachable" });
  });
});

describe("a session ends", () => {
  test("on close, after the calls before it", async () => {
    await using fleet = await startChat();
    const { session, me, actor } = await logIn(fleet, "ann");
    me.send("add", 1);
    session.close();
    await fleet.settle();
    expect(await actor.request("read")).toMatchObject({ added: [1], hooks: ["connect plain", "end left"] });
  });

  test("on close, after the calls before it, also if they are slow and the Actor keeps moving", async () => {
    await using fleet = await startChat({ moveAfterEveryTurn: true, latencyMs: 3 });
    const { session, me, actor, hooks } = await logIn(fleet, "ann");
    for (const number of upTo(5)) {
      me.send("slowly", "good");
      me.send("add", number);
    }
    session.close();
    await fleet.until(async () => (await hooks()).includes("end left"));
    expect((await actor.request("read")).added).toEqual(upTo(5));
  });

  test.each([0, 5_000])("on a kick, after the pushes before it, for a client that is away %i ms", async (awayMs) => {
    await using fleet = await startChat();
    const { session, heard, actor, hooks } = await logIn(fleet, "ann");
    if (awayMs > 0) fleet.gateways.disconnect(session, awayMs);
    await actor.request("kick", "<b>cheating</b>");
    await fleet.until(() => heard.ending !== undefined);
    expect(heard).toMatchObject({ notes: ["goodbye"], ending: { code: "Kicked", message: "<b>cheating</b>" } });
    expect((await hooks()).filter((hook) => hook.startsWith("end"))).toEqual(["end kicked"]);
  });

  test("when its Actor is destroyed", async () => {
    await using fleet = await startChat();
    const { session, me } = await logIn(fleet, "ann");
    await me.request("quit");
    expect((await session.closed).code).toBe("Destroyed");
  });

  test.each([0, 6_000])(
    "visibly on both sides when its periodic Actor crashes %i ms after the login",
    async (afterMs) => {
      await using fleet = await startChat({ actors: [periodicPlayer], spots: [] });
      const { heard, actor, hooks } = await logIn(fleet, "ann");
      await fleet.advance(afterMs);
      await fleet.crash(actor);
      await fleet.until(() => heard.ending !== undefined, 1_000);
      expect(heard.ending).toMatchObject({ code: "SessionLost" });
      expect(await hooks()).toEqual(["connect plain", "end lost"]);
    },
  );

  test("when its client falls too far behind, but not for state frames", async () => {
    await using fleet = await startChat();
    const { session, heard, actor, hooks } = await logIn(fleet, "ann");
    const readOn = fleet.gateways.socketOf(session).stopReading();
    for (const index of upTo(100)) await actor.request("frame", { index, padding: "x".repeat(50_000) });
    readOn();
    await fleet.until(() => heard.frames.at(-1) === 100);
    expect(heard.frames.length).toBeLessThan(10);

    const readOnAgain = fleet.gateways.socketOf(session).stopReading();
    for (const _ of upTo(30)) await actor.request("notes", { count: 1, bytes: 50_000 });
    expect(await hooks()).toEqual(["connect plain", "end lost"]);
    readOnAgain();
    expect((await session.closed).code).toBe("SessionLost");
  });
});

test.each([1, null, new WeakMap()])("an async onConnect or onReconnect may resolve with %o", async (value) => {
  const hook = vi.fn(async () => value);
  const guest = defineActor({ type: "guest", state: () => 0, client: {}, onConnect: hook, onReconnect: hook });
  await using fleet = await startChat({ actors: [guest], spots: [] });
  const session = await fleet.connect({ credentials: ["guest/ann"] });
  await fleet.advance(1_000);
  expect([session.status, session.connections]).toEqual(["connected", 1]);
  fleet.gateways.disconnect(session);
  await fleet.advance(1_000);
  expect([session.status, session.connections, hook.mock.calls.length]).toEqual(["connected", 2, 2]);
});

test("an Actor with a session is not parked, and acknowledgements and pings never reach the store", async () => {
  await using fleet = await startChat();
  const { actor, heard } = await logIn(fleet, "ann");
  await fleet.advance(6_000);
  const save = vi.spyOn(MemoryStore.prototype, "save");
  await actor.request("notes", { count: 100, bytes: 5_000 });
  await fleet.advance(60_000);
  fleet.hostOf(actor);
  expect(save).toHaveBeenCalledTimes(1);
  save.mockRestore();
  // This would be past the backlog's limit if the first ones had been kept.
  await actor.request("notes", { count: 150, bytes: 5_000 });
  await fleet.settle();
  expect([heard.notes.length, heard.ending]).toEqual([250, undefined]);
});

test("a push that JSON would change is an error that names the path", async () => {
  await using fleet = await startChat();
  const actor = fleet.actor(player, "ann");
  await expect(actor.request("note", { at: [1, new Date()] })).rejects.toThrow("note.at[1] is a Date");
  await expect(actor.request("note", "x".repeat(2 ** 20))).rejects.toThrow("PayloadTooLarge");
});

test.each([
  [{ client: { calls: { missing: true } } }, "`client.calls.missing` is not one of its handlers"],
  [{ client: { calls: { go: () => true } } }, "Standard Schema"],
  [{ client: { grace: 1 } }, "`grace` is not an option of `client`"],
  [{ client: { graceMs: -1 } }, "`client.graceMs`"],
  [{ client: { secondLogin: "allow" } }, "replace or refuse"],
  [{ onConnect() {} }, "`onConnect` needs the option `client`"],
])("the definition %j is refused", (options, message) => {
  expect(() => defineActor({ type: "a", state: () => 0, handlers: { go() {} }, ...options })).toThrow(message);
});
