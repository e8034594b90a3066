import { describe, expect, test, vi } from "vitest";
import { limits } from "../../../common/limits.ts";
import { stall } from "../../fixtures/stall.ts";
import { logIn, rooms, startChat, upTo } from "./fixtures/chat.ts";

describe.each(["SpotWide", "PerActor"])("a %s room", (type) => {
  async function fill(fleet, ...ids) {
    const room = await fleet.spot(rooms[type], "r").create();
    const players = [];
    for (const id of ids) {
      const each = await logIn(fleet, id);
      each.me.send("enter", { type, id: "r" });
      await fleet.until(() => each.heard.said.includes(`${id} joined`));
      players.push(each);
    }
    return { room, players };
  }

  test("reaches all members, all but one, or one, from the moment that each joins until it leaves", async () => {
    await using fleet = await startChat({ latencyMs: 3, hosts: 3 });
    const { room, players } = await fill(fleet, "ann", "bob");
    const [ann, bob] = players;
    await room.request("gossip", "bob");
    await room.request("whisper", "bob");
    await room.request("say", "all");
    ann.me.send("leave");
    await fleet.advance(500);
    await room.request("say", "later");
    await fleet.advance(60_000);
    expect(ann.heard).toMatchObject({ said: ["ann joined", "bob joined", "about bob", "all"], ending: undefined });
    expect(bob.heard.said).toEqual(["bob joined", "psst", "all", "later"]);
  });

  test("sends a broadcast once to each gateway, wherever its members are", async () => {
    await using fleet = await startChat({ hosts: 3 });
    const gateways = [await fleet.gateways.add(), await fleet.gateways.add()];
    const { room, players } = await fill(fleet, ...upTo(8).map(String));
    if (type === "PerActor") for (const { actor } of players) await fleet.move(actor);
    const spies = gateways.map(({ streams }) => vi.spyOn(streams, "receive"));
    await room.request("say", "once");
    await fleet.settle();
    expect(players.map(({ heard }) => heard.said.at(-1))).toEqual(Array(8).fill("once"));
    expect(spies.map(({ mock }) => mock.calls.length)).toEqual([1, 1]);
  });

  test.each([1, 2, 3])("keeps its broadcasts in order through moves and resumes (seed %i)", async (seed) => {
    await using fleet = await startChat({ hosts: 3, latencyMs: 5, moveAfterEveryTurn: true, seed });
    await Promise.all([fleet.gateways.add(), fleet.gateways.add()]);
    const { room, players } = await fill(fleet, "ann", "bob", "cy");
    for (const number of upTo(30)) {
      await room.request("say", `${number}`);
      if (number % 4 === 0) fleet.gateways.disconnect(players[number % 3].session, 100);
    }
    await fleet.until(() => players.every(({ heard }) => heard.said.at(-1) === "30"));
    for (const { heard } of players) expect(heard.said.filter(Number)).toEqual(upTo(30).map(String));
  });

  test("reaches the client of a second login, and no longer the first", async () => {
    await using fleet = await startChat({ latencyMs: 3 });
    const { room, players } = await fill(fleet, "ann");
    const again = await logIn(fleet, "ann");
    await fleet.advance(100);
    await room.request("say", "hello again");
    await fleet.advance(60_000);
    expect(again.heard).toMatchObject({ said: ["hello again"], ending: undefined });
    expect(players[0].heard).toMatchObject({ said: ["ann joined"], ending: { code: "Replaced" } });
  });

  test("reaches a member that logs in after it has broadcast to nobody", async () => {
    await using fleet = await startChat();
    const { room, players } = await fill(fleet, "ann");
    players[0].session.close();
    await fleet.settle();
    await room.request("say", "to nobody");
    const { heard } = await logIn(fleet, "ann");
    await fleet.settle();
    await room.request("say", "to ann");
    await fleet.settle();
    expect(heard.said).toEqual(["to ann"]);
  });

  test("that is destroyed still gets its last words to a client that is away", async () => {
    await using fleet = await startChat({ latencyMs: 3 });
    const { room, players } = await fill(fleet, "ann", "bob");
    await fleet.advance(100);
    fleet.gateways.disconnect(players[1].session, 5_000);
    await room.request("finish");
    await fleet.advance(10_000);
    for (const { heard } of players) expect([heard.said.at(-1), heard.ending]).toEqual(["game over", undefined]);
    expect(await room.find()).toBeUndefined();
  });

  test("gets its last words to a client that is kicked while it is away", async () => {
    await using fleet = await startChat({ latencyMs: 3 });
    const { room, players } = await fill(fleet, "ann");
    const [{ session, actor, heard }] = players;
    fleet.gateways.disconnect(session, 1_000);
    await room.request("finish");
    await fleet.advance(200);
    await actor.request("kick", "the match is over");
    await fleet.until(() => heard.ending !== undefined);
    expect([heard.said.at(-1), heard.ending.code]).toEqual(["game over", "Kicked"]);
  });

  test("that crashes goes on reaching its members, with no gap and no repeat", async () => {
    await using fleet = await startChat();
    const { room, players } = await fill(fleet, "ann");
    if (type === "PerActor") await fleet.move(players[0].actor);
    await room.request("say", "before");
    await fleet.crash(room);
    await room.request("say", "after");
    await fleet.advance(60_000);
    expect(players[0].heard).toMatchObject({ said: ["ann joined", "before", "after"], ending: undefined });
  });
});

test.each([
  ["enter", { said: ["ann joined"], ending: undefined }],
  ["leave", { said: ["ann joined"], ending: undefined }],
  ["finish", { said: ["ann joined", "game over"], ending: undefined }],
  ["kick", { notes: ["goodbye"], ending: { code: "Kicked" } }],
])("a client whose network is silent during %s in a PerActor room has its whole grace period", async (step, told) => {
  await using fleet = await startChat();
  const room = await fleet.spot(rooms.PerActor, "r").create();
  const { session, actor, heard } = await logIn(fleet, "ann");
  const where = { type: "PerActor", id: "r" };
  if (step !== "enter") await actor.request("enter", where);
  await fleet.advance(1_000);
  // Neither end is told, so the grace period of 20 s begins 15 to 20 s from now.
  const socket = fleet.gateways.socketOf(session);
  vi.spyOn(socket, "reset").mockImplementation(() => socket.sever());
  fleet.gateways.disconnect(session, 31_000);
  await (step === "finish" ? room : actor).request(step, step === "enter" ? where : undefined);
  await fleet.advance(60_000);
  expect(heard).toMatchObject(told);
});

test.each([
  ["runs", 0],
  ["is stuck", 3_000],
])("a kicked client whose PerActor room %s ends after %i ms", async (_, waitMs) => {
  await using fleet = await startChat({ hosts: 1 });
  await fleet.spot(rooms.PerActor, "r").create();
  const { me, actor, heard } = await logIn(fleet, "ann");
  await me.request("enter", { type: "PerActor", id: "r" });
  await fleet.settle();
  stall((key) => waitMs === 0 || key !== "PerActor/r");
  await actor.request("kick", "bye");
  await fleet.advance(waitMs + 10);
  expect(heard.ending).toEqual({ code: "Kicked", message: "bye" });
});

test("a PerActor room keeps its pushes for a member that has left before the room heard of its session", async () => {
  await using fleet = await startChat({ hosts: 1 });
  await fleet.spot(rooms.PerActor, "r").create();
  const { me, heard } = await logIn(fleet, "ann");
  // The room approves the join, and then takes no turn until the member has come and gone.
  let turns = 1;
  const stalled = stall((key) => key !== "PerActor/r" || turns-- > 0);
  me.send("enter", { type: "PerActor", id: "r" });
  await fleet.settle();
  me.send("leave");
  await fleet.settle();
  expect(heard.said).toEqual([]);
  stalled.end();
  await fleet.settle();
  expect(heard).toMatchObject({ said: ["ann joined"], ending: undefined });
});

test.each([
  ["$listen", "crashes"],
  ["$follow", "crashes"],
  ["$follow", "runs on"],
])("a client is not left deaf if the message %s is lost and its PerActor room %s", async (lost, fate) => {
  await using fleet = await startChat();
  const room = await fleet.spot(rooms.PerActor, "r").create();
  const first = await logIn(fleet, "ann");
  await first.me.request("enter", { type: "PerActor", id: "r" });
  await fleet.move(first.actor);
  await fleet.advance(6_000);
  const { calls } = fleet.hostOf(lost === "$listen" ? first.actor : room).uplink;
  const start = calls.start.bind(calls);
  const losing = vi.spyOn(calls, "start");
  losing.mockImplementation((call, ...rest) => (call.handler === lost ? Promise.resolve() : start(call, ...rest)));
  const { heard } = await logIn(fleet, "ann");
  await fleet.settle();
  losing.mockRestore();
  if (fate === "crashes") await fleet.crash(room);
  await room.request("say", "anyone?");
  await fleet.advance(5_100);
  // If the room never heard of this client, the client has missed a broadcast and has to be told.
  expect(heard).toMatchObject(
    lost === "$listen" ? { ending: { code: "SessionLost" } } : { said: ["anyone?"], ending: undefined },
  );
});

test.each([1, 2, 3])(
  "calls that meet a SpotWide room's pause for a leave run right after it (seed %i)",
  async (seed) => {
    await using fleet = await startChat({ hosts: 1, latencyMs: 3, seed });
    await fleet.spot(rooms.SpotWide, "r").create();
    const [ann, bob] = [await logIn(fleet, "ann"), await logIn(fleet, "bob")];
    for (const { me } of [ann, bob]) await me.request("enter", { type: "SpotWide", id: "r" });
    await fleet.advance(200);
    bob.me.send("leave");
    for (const number of upTo(50)) {
      for (const { me } of [ann, bob]) me.send("add", number);
      await fleet.advance(1);
    }
    await fleet.advance(100);
    expect(await ann.actor.request("read")).toMatchObject({ added: upTo(50), spot: "r" });
    expect(await bob.actor.request("read")).toMatchObject({ added: upTo(50), spot: undefined });
  },
);

test("a client that keeps a slow SpotWide room busy holds up only its own calls", async () => {
  await using fleet = await startChat();
  await fleet.spot(rooms.SpotWide, "r").create();
  const [eve, ann] = [await logIn(fleet, "eve"), await logIn(fleet, "ann")];
  for (const { me } of [eve, ann]) await me.request("enter", { type: "SpotWide", id: "r" });
  await fleet.settle();
  // From here on the room takes one turn each time that it is let.
  let turns = 0;
  const stalled = stall(() => turns-- > 0);
  const sent = limits.mailboxMessages + 500;
  for (const number of upTo(sent)) eve.me.send("add", number);
  await fleet.advance(25_000);

  const answers = [];
  void ann.me.request("echo", "a player").then((text) => answers.push(text));
  void ann.actor.request("echo", "the server").then((text) => answers.push(text));
  await fleet.advance(10);
  turns = 3;
  stalled.askAgain();
  await fleet.advance(10);
  expect(new Set(answers)).toEqual(new Set(["a player", "the server"]));

  stalled.end();
  await eve.me.request("echo", "");
  expect([(await eve.actor.request("read")).added, eve.session.connections]).toEqual([upTo(sent), 1]);
});

test("a client that logs in while its PerActor room takes no message for a minute hears that room afterwards", async () => {
  await using fleet = await startChat({ hosts: 1 });
  const room = await fleet.spot(rooms.PerActor, "r").create();
  const first = await logIn(fleet, "ann");
  await first.me.request("enter", { type: "PerActor", id: "r" });
  await fleet.settle();
  // Its sidecar goes on accepting until the mailbox is full, and the room runs none of it.
  const stalled = stall((key) => key !== "PerActor/r");
  await Promise.all(upTo(limits.mailboxMessages).map(() => room.send("whisper", "nobody")));
  const { heard } = await logIn(fleet, "ann");
  const mayClose = vi.fn();
  void fleet.hosts[0].uplink.calls.settled().then(mayClose);
  await fleet.advance(60_000);
  expect(mayClose).toHaveBeenCalled();
  stalled.end();
  await fleet.advance(1_000);
  await room.request("say", "back");
  await fleet.advance(1_000);
  expect(heard).toMatchObject({ said: ["back"], ending: undefined });
});
