import { describe, expect, test, vi } from "vitest";
import { limits } from "../common/limits.ts";
import { binarySubprotocol, jsonSubprotocol } from "../proto/handover/client/v1/client.ts";
import { frameText } from "../sdk/features/sessions/events.ts";
import { logIn, rooms, startChat, upTo, watch } from "../sdk/features/sessions/fixtures/chat.ts";
import { Connection } from "./connection.ts";
import { writeBinary } from "./fixtures/page-bytes.ts";

const noise = (length, seed = 0) => Uint8Array.from({ length }, (_, index) => (index * 167 + seed) % 256);

async function enter(fleet, id, subprotocol) {
  const session = await fleet.connect({ credentials: id, subprotocol });
  return { session, heard: watch(session), me: session.actor("player"), actor: fleet.actor("player", id) };
}

/** Logs in as stream 1, over the binary subprotocol, and then sends whatever it is given. */
async function rawClient(fleet, id) {
  const messages = [];
  const socket = fleet.gateways.dial({ send: (message) => messages.push(message), close() {} }, {}, binarySubprotocol);
  const frames = () => messages.flatMap((message) => (typeof message === "string" ? JSON.parse(message) : []));
  const last = (kind) =>
    frames()
      .findLast((frame) => frame[2] === kind)
      ?.slice(3);
  const send = (...all) => {
    for (const each of all) socket.send(Array.isArray(each) ? JSON.stringify(each) : each);
    return fleet.settle();
  };
  await send([0, 0, "login", id]);
  await send([1, 0, "attach", last("welcome")[0][0].token, 1]);
  return { messages, last, send };
}

describe.each([binarySubprotocol, jsonSubprotocol])("over %s", (subprotocol) => {
  test("bytes arrive as Uint8Arrays of their own, as they were when the call was made", async () => {
    await using fleet = await startChat();
    const { me, heard } = await enter(fleet, "ann", subprotocol);
    const whole = noise(9);
    const reply = me.request("mirror", { part: whole.subarray(2, 5), list: [Buffer.from("hi"), new Uint8Array()] });
    whole.fill(0);
    const expected = { part: noise(9).slice(2, 5), list: [Uint8Array.of(104, 105), new Uint8Array()] };
    expect([await reply, ...heard.notes]).toStrictEqual([expected, expected]);
    expect((await reply).part.buffer.byteLength).toBe(3);
  });

  test("a player's JSON is never taken for bytes", async () => {
    await using fleet = await startChat();
    const { me } = await enter(fleet, "ann", subprotocol);
    const values = [[null, [[[], "Zm9v"]]], '\t,[[[],"Zm9v"]]\t]', "\0", { type: "Buffer", data: [1] }];
    for (const value of [...values, [...values, noise(3)]])
      expect(await me.request("mirror", value)).toStrictEqual(value);
  });

  test("bytes outlive a resume, a move and a crash, once each and in order", async () => {
    for (let afterMs = 0; afterMs <= 12; afterMs += 3) {
      await using fleet = await startChat({ latencyMs: 1 });
      const { session, me, heard, actor } = await enter(fleet, "ann", subprotocol);
      const sent = upTo(4).map((number) => ({ number, bytes: noise(100 * number, number) }));
      const replies = sent.slice(0, 3).map((value) => me.request("mirror", value));
      await fleet.advance(afterMs);
      fleet.gateways.disconnect(session, 10_000);
      await fleet.move(actor);
      await fleet.crash(actor);
      replies.push(me.request("mirror", sent[3]));
      expect([await Promise.all(replies), heard.notes]).toStrictEqual([sent, sent]);
    }
  });

  test("what is not a Uint8Array, or is too large, is refused, and the session goes on", async () => {
    await using fleet = await startChat();
    const { me } = await enter(fleet, "ann", subprotocol);
    await expect(me.request("mirror", { at: new Float32Array(1) })).rejects.toThrow(
      "input.at is a Float32Array, and a session carries only plain JSON and Uint8Arrays",
    );
    await expect(me.request("mirror", new ArrayBuffer(1))).rejects.toMatchObject({ code: "NotSerializable" });
    const most = subprotocol === binarySubprotocol ? 65_400 : 49_000;
    await expect(me.request("mirror", noise(most + 200))).rejects.toMatchObject({ code: "TooLarge" });
    expect(await me.request("mirror", noise(most))).toHaveLength(most);
    // Several windows' worth reach the handler's schema.
    const codes = await Promise.all(upTo(16).map(() => me.request("add", noise(most)).catch(({ code }) => code)));
    expect(codes).toEqual(Array(16).fill("InvalidArgument"));
  });
});

test.each(Object.keys(rooms))("a %s room's broadcast of bytes reaches clients of both kinds", async (type) => {
  await using fleet = await startChat();
  const room = await fleet.spot(rooms[type], "hall").getOrCreate();
  const players = [await enter(fleet, "ann"), await enter(fleet, "bob", jsonSubprotocol), await enter(fleet, "cy")];
  for (const { me } of players) await me.request("enter", { type, id: "hall" });
  await fleet.advance(1_000);
  await room.request("show", { map: noise(70_000) });
  await fleet.advance(1_000);
  for (const { heard } of players)
    expect(heard.notes.map(({ map }) => Buffer.compare(map, noise(70_000)))).toEqual([0]);
});

test("`authenticate` gets the bytes in credentials", async () => {
  const authenticate = vi.fn(() => ({ actors: [{ type: "player", id: "ann" }] }));
  await using fleet = await startChat({ authenticate });
  await fleet.connect({ credentials: { ticket: noise(5) } });
  expect(authenticate.mock.calls[0][0]).toStrictEqual({ ticket: noise(5) });
});

test("a push past the limit is refused without being written out", () => {
  const push = (value) => () => frameText('"push","map"', value, "map");
  const most = (limits.pushCharacters / 4) * 3;
  expect(push(new Uint8Array(most - 100))).not.toThrow();
  const shared = Array(100_000).fill(new Uint8Array(2 ** 20));
  const underOneKey = { ["k".repeat(2 ** 19)]: Array(100_000).fill(new Uint8Array()) };
  for (const value of [new Uint8Array(most), shared, underOneKey])
    expect(push(value)).toThrow(expect.objectContaining({ code: "PayloadTooLarge" }));
});

test("a malformed binary message closes its own connection, with the cause", async () => {
  await using fleet = await startChat();
  const ann = await logIn(fleet, "ann");
  const eve = await rawClient(fleet, "eve");
  await eve.send(writeBinary([1, 1, "send", "mirror", noise(9)]).slice(0, -1));
  expect(eve.last("close")).toEqual(["Malformed", "the lengths must add up to the bytes that follow"]);
  expect([await ann.me.request("add", 1), ann.session.connections]).toEqual([1, 1]);
});

test("a binary client's window is counted in the bytes that it sends, and is bounded", async () => {
  await using fleet = await startChat();
  await logIn(fleet, "ann");
  const calls = (count) => upTo(count).map((number) => writeBinary([1, number, "send", "add", noise(2 ** 14 - 99)]));
  const [bob, eve] = [await rawClient(fleet, "bob"), await rawClient(fleet, "eve")];
  await Promise.all([bob.send(...calls(17)), eve.send(...calls(20))]);
  expect([bob.last("close"), eve.last("close")?.[0]]).toEqual([undefined, "TooFrequent"]);
});

test("an ack of further views is free, and one of the same or of unsent views is not", async () => {
  await using fleet = await startChat();
  await logIn(fleet, "ann");
  const received = vi.spyOn(Connection.prototype, "receive");
  const afterViews = async (counts) => {
    const eve = await rawClient(fleet, "eve");
    for (const _ of upTo(2_000)) received.mock.contexts.at(-1).writeView(1, Uint8Array.of(7));
    await eve.send(...counts.map((views) => [1, 0, "ack", views]));
    expect(eve.messages).toContainEqual(Uint8Array.of(1, 7));
    return eve.last("close");
  };
  expect(await afterViews(upTo(2_000))).toBeUndefined();
  expect(await afterViews(Array(2_000).fill(1))).toEqual(["TooFrequent", expect.any(String)]);
  expect(await afterViews([2_001])).toEqual(["Malformed", "view 2001 has not been sent"]);
  expect(await afterViews(["1"])).toEqual(["Malformed", expect.stringContaining("count of views")]);
});
