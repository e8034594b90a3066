import fc from "fast-check";
import { describe, expect, test, vi } from "vitest";
import { limits } from "../common/limits.ts";
import { defineActor, defineEvents, payload } from "../sdk/index.ts";
import { logIn, startChat, upTo } from "../sdk/features/sessions/fixtures/chat.ts";
import { startTestFleet } from "../sdk/testing/index.ts";
import { cleanOrigin, isAllowed } from "./origins.ts";

/** A client that sends whatever it is given. */
function rawClient(fleet) {
  const frames = [];
  const socket = fleet.gateways.dial({ send: (message) => frames.push(...JSON.parse(message)), close() {} });
  const client = {
    frames,
    last: (kind) => frames.findLast((frame) => frame[2] === kind)?.slice(3),
    async send(...messages) {
      for (const message of messages) socket.send(typeof message === "string" ? message : JSON.stringify(message));
      await fleet.settle();
    },
    /** Resolves with the token of stream 1. */
    async logIn(id) {
      await client.send([0, 0, "login", id]);
      const [[{ token }]] = client.last("welcome");
      await client.send([1, 0, "attach", token, 1]);
      return token;
    },
  };
  return client;
}

/** Runs `mischief` beside an honest player, who must notice nothing. */
async function besideAPlayer(mischief) {
  await using fleet = await startChat();
  const ann = await logIn(fleet, "ann");
  await mischief(fleet, ann);
  expect(await ann.me.request("add", 1)).toBe(1);
  expect([ann.session.connections, await ann.hooks()]).toEqual([1, ["connect plain"]]);
}

describe("bad input", () => {
  test("a malformed frame closes its connection with the reason", () =>
    besideAPlayer(async (fleet) => {
      const cases = [
        ["{", /must be JSON/],
        ["null", /a frame is/],
        [[1.5, 0, "ack"], /a frame is/],
        [[1, -1, "ack"], /a frame is/],
        [[0, 0, "send", "add", 1], /only login and pong/],
        [[1, 0, "<script>"], /^a stream takes only/],
        [[1, 1, "send", 7], /name of a handler/],
        [[1, 2, "send", "add", 1], /next call on stream 1 is 1/],
        [[2, 1, "send", "add", 1], /stream 2 is not attached/],
        [[1, 9, "ack"], /frame 9 has not been sent/],
        [[1, 0, "attach", "again", 1], /attached already/],
        [[2, 0, "attach", "token", 0], /attempt/],
        [[0, 0, "login", "eve"], /first frame/],
      ];
      for (const [frame, reason] of cases) {
        const eve = rawClient(fleet);
        await eve.logIn("eve");
        await eve.send(frame);
        expect(eve.last("close")).toEqual(["Malformed", expect.stringMatching(reason)]);
      }
    }));

  test("a forged, borrowed or spent token reaches no Actor, and tells nothing of which exist", () =>
    besideAPlayer(async (fleet) => {
      const eve = rawClient(fleet);
      const token = await eve.logIn("eve");
      const [, secret] = token.split(".");
      await eve.send([1, 0, "leave"]);
      const answers = new Set();
      const keys = ["player/ann", "player/nobody", "nothing/ann", "SpotWide/r"];
      for (const forged of [token, `s.${secret}.player/ann`, ...keys.map((key) => `a.${secret}.${key}`)]) {
        const client = rawClient(fleet);
        await client.send([1, 0, "attach", forged, 9]);
        await fleet.until(() => client.last("close") !== undefined, 1_000);
        answers.add(client.last("close").join());
      }
      expect([...answers]).toEqual(["SessionLost,the session has ended, or the token is not valid"]);
      expect((await fleet.list("player")).objects.map(({ id }) => id)).toEqual(["ann", "eve"]);

      const hasty = rawClient(fleet);
      await hasty.send([1, 0, "attach", `a.${secret}.player/ann`, 9], [1, 1, "send", "add", 666]);
      expect(hasty.last("close")[0]).toBe("Malformed");
      const garbled = rawClient(fleet);
      await garbled.send([1, 0, "attach", "a.short.player/ann", 1]);
      expect(garbled.last("close")[0]).toBe("SessionLost");
    }));

  test("a forged token is refused also when its stream has been left meanwhile", () =>
    besideAPlayer(async (fleet) => {
      const eve = rawClient(fleet);
      const [, secret] = (await eve.logIn("eve")).split(".");
      await eve.send([2, 0, "attach", `a.${secret}.player/ann`, 1], [2, 0, "leave"]);
      expect(eve.last("close")?.[0]).toBe("SessionLost");
    }));

  test("a token cannot be attached twice on one connection, which would multiply its replay", () =>
    besideAPlayer(async (fleet) => {
      const eve = rawClient(fleet);
      await eve.send([2, 0, "attach", await eve.logIn("eve"), 2]);
      expect(eve.last("close")).toEqual(["Malformed", "that token is attached already, as stream 1"]);
    }));

  test("a login that is not taken up within a minute has expired, and has replaced nobody", () =>
    besideAPlayer(async (fleet) => {
      const idle = rawClient(fleet);
      await idle.send([0, 0, "login", "ann"]);
      await fleet.advance(61_000);
      const late = rawClient(fleet);
      await late.send([1, 0, "attach", idle.last("welcome")[0][0].token, 2]);
      expect([idle.last("close")[0], late.last("close")[0]]).toEqual(["Silent", "SessionLost"]);
    }));

  test("too many frames, or too many calls at once, are refused", () =>
    besideAPlayer(async (fleet) => {
      const [pongs, calls] = [rawClient(fleet), rawClient(fleet)];
      await pongs.send(...Array(1_000).fill([0, 0, "pong"]));
      expect(pongs.last("close")).toEqual(["TooFrequent", "the limit is 200 calls a second"]);
      await calls.logIn("eve");
      await calls.send(...upTo(257).map((number) => [1, number, "send", "add", number]));
      expect(calls.last("close")).toEqual(["TooFrequent", "too many calls are waiting to be accepted"]);
    }));

  test("a connection that answers pings and never logs in is closed", () =>
    besideAPlayer(async (fleet) => {
      const lurker = rawClient(fleet);
      for (const _ of upTo(21)) await lurker.send([0, 0, "pong"]).then(() => fleet.advance(1_000));
      expect(lurker.last("close")).toEqual(["Silent", "no session began in time"]);
    }));

  test("a notice that cannot be read is dropped, by a host and by a gateway", () =>
    besideAPlayer(async (fleet, ann) => {
      const uplinks = [fleet.hostOf(ann.actor).uplink, (await fleet.gateways.add()).uplink];
      for (const { link } of uplinks) {
        const value = { incarnation: link.welcome.incarnation, payload: Uint8Array.of(10, 200) };
        uplinks[1].link.send({ case: "notice", value });
      }
      const warn = vi.spyOn(uplinks[0].log, "warn");
      await fleet.settle();
      expect(warn.mock.calls.map(([, message]) => message)).toEqual(Array(2).fill("a notice could not be read"));
    }));

  test("arbitrary frames harm nobody", () =>
    besideAPlayer(async (fleet) => {
      const kind = fc.constantFrom("send", "request", "attach", "ack", "leave", "login", "pong");
      const handler = fc.oneof(fc.constantFrom("add", "echo", "slowly", "$detach", "toString"), fc.jsonValue());
      const frame = fc.tuple(fc.constantFrom(1, 1, 1, 0, 2), fc.nat(2), kind, handler, fc.jsonValue());
      const deep = `[1,1,"request","echo",${"[".repeat(30_000)}${"]".repeat(30_000)}]`;
      for (const frames of [[deep], ...fc.sample(fc.array(frame, { maxLength: 4 }), { seed: 1, numRuns: 150 })]) {
        const eve = rawClient(fleet);
        await eve.logIn("eve");
        await eve.send(...frames);
        expect(JSON.stringify(eve.frames)).not.toMatch(/\.ts:|HandlerFailed/);
      }
    }));
});

test("a client that was cut off before it took up its login cannot displace a later one", async () => {
  await using fleet = await startChat();
  await fleet.gateways.add();
  const [cutOff, resumed] = [rawClient(fleet), rawClient(fleet)];
  await cutOff.send([0, 0, "login", "ann"]);
  const later = await logIn(fleet, "ann");
  await fleet.move(later.actor);
  await resumed.send([1, 0, "attach", cutOff.last("welcome")[0][0].token, 2]);
  expect(resumed.last("end")?.[0]).toBe("Replaced");
  await resumed.send([1, 1, "send", "add", 666], [1, 0, "leave"]);
  expect([await later.me.request("add", 1), await later.hooks()]).toEqual([1, ["connect plain"]]);
});

test("only a later connection can take a stream, and the earlier one is told", async () => {
  await using fleet = await startChat();
  await fleet.gateways.add();
  const [first, stale, later] = upTo(3).map(() => rawClient(fleet));
  const token = await first.logIn("ann");
  await first.send([1, 1, "request", "add", 7]);
  await stale.send([1, 0, "attach", token, 1]);
  expect(stale.last("close")[0]).toBe("Superseded");
  await later.send([1, 0, "attach", token, 2]);
  expect(later.frames.slice(1)).toEqual([
    [1, 0, "attached", 1],
    [1, 1, "reply", 1, 1],
  ]);
  await fleet.advance(5_100);
  expect([first.last("close")?.[0], later.last("close")]).toEqual(["Superseded", undefined]);
});

test("calls that an earlier gateway delivers late run once and in order", async () => {
  await using fleet = await startChat();
  const { link } = (await fleet.gateways.add()).uplink;
  const { session, me, actor } = await logIn(fleet, "ann");
  const holding = vi.spyOn(link, "send").mockImplementation(() => {});
  for (const number of upTo(3)) me.send("add", number);
  await fleet.settle();
  const held = [...holding.mock.calls];
  holding.mockRestore();
  expect((await actor.request("read")).added).toEqual([]);

  fleet.gateways.disconnect(session);
  expect(await me.request("add", 4)).toBe(4);
  for (const frame of held) link.send(...frame);
  await fleet.settle();
  expect((await actor.request("read")).added).toEqual(upTo(4));
});

test.each([
  [1, 10],
  [3, 5_100],
])("a call whose notice is lost (%i of 3) runs in its place within %i ms", async (lost, withinMs) => {
  await using fleet = await startChat();
  const { link } = (await fleet.gateways.add()).uplink;
  const { me, actor } = await logIn(fleet, "ann");
  for (const number of upTo(3)) {
    if (number === lost) vi.spyOn(link, "send").mockImplementationOnce(() => {});
    me.send("add", number);
    await fleet.settle();
    if (number === lost) expect((await actor.request("read")).added).not.toContain(lost);
  }
  await fleet.advance(withinMs);
  expect((await actor.request("read")).added).toEqual(upTo(3));
});

test("a gateway forgets the calls that have run, and takes no more than its limit of those that have not", async () => {
  await using fleet = await startChat();
  const { streams, closings } = await fleet.gateways.add();
  const { session, me } = await logIn(fleet, "ann");
  await me.request("add", 1);
  await fleet.advance(5_100);
  expect(streams.callBytes).toBe(0);
  streams.callBytes = limits.pendingBytes;
  await fleet.gateways.add();
  expect([await me.request("add", 2), closings.get("Unavailable"), session.connections]).toEqual([2, 1, 2]);
});

test.each([1, 3])("a lost notice is made good, also if it was the last (%i of 3)", async (lost) => {
  await using fleet = await startChat();
  const gateway = await fleet.gateways.add();
  const { actor, heard, session } = await logIn(fleet, "ann");
  for (const number of upTo(3)) {
    if (number === lost) vi.spyOn(gateway.streams, "receive").mockImplementationOnce(() => {});
    await actor.request("note", number);
    await fleet.settle();
  }
  expect(heard.notes).not.toContain(lost);
  await fleet.advance(5_100);
  expect([heard.notes, session.connections]).toEqual([[1, 2, 3], 1]);
});

test("a backlog that is too large for one notice reaches the client that resumes", async () => {
  const events = defineEvents({ page: payload<string>() });
  const reader = defineActor({
    type: "reader",
    state: () => ({}),
    handlers: { send: (self, number: number) => self.push(events.page, `${number}`.padEnd(10 ** 6, "한")) },
    client: { backlogBytes: 8 * 2 ** 20 },
  });
  const authenticate = () => ({ actors: [{ type: "reader", id: "ann" }] });
  await using fleet = await startTestFleet({ actors: [reader], events, authenticate });
  const session = await fleet.connect();
  const pages = [];
  session.on("page", (page) => pages.push(parseInt(page)));
  await fleet.settle();
  fleet.gateways.socketOf(session).sever();
  for (const number of upTo(7)) await fleet.actor(reader, "ann").request("send", number);
  fleet.gateways.disconnect(session);
  await fleet.advance(300);
  expect(pages).toEqual(upTo(7));
});

test("a terminating gateway serves on, and then sends its clients to another", async () => {
  await using fleet = await startChat();
  const first = await fleet.gateways.add();
  const players = await Promise.all(upTo(5).map((number) => logIn(fleet, `p${number}`)));
  const second = await fleet.gateways.add();
  const stopped = first.terminate();
  await fleet.advance(4_900);
  expect([first.isReady, first.connectionCount]).toEqual([false, 5]);
  await fleet.advance(3_000);
  await stopped;
  expect(await Promise.all(players.map(({ me }) => me.request("add", 1)))).toEqual([1, 1, 1, 1, 1]);
  expect([second.connectionCount, first.closings.get("Elsewhere")]).toEqual([5, 5]);
});

test("a full gateway sends a client on to the next", async () => {
  await using fleet = await startChat();
  const gateways = [await fleet.gateways.add({ maxConnections: 1 }), await fleet.gateways.add()];
  for (const number of upTo(4)) await logIn(fleet, `p${number}`);
  expect(gateways.map(({ connectionCount }) => connectionCount)).toEqual([1, 3]);
});

test("a packaged app's origin can be listed, and lets in no other", () => {
  const origins = ["tauri://localhost", "app://.", "app://Game", "file://", "null"];
  for (const listed of origins) {
    expect(origins.filter((origin) => isAllowed([cleanOrigin(listed)], origin, "play.test"))).toEqual([listed]);
  }
});

test("origins are compared as a browser writes them", () => {
  const allowed = [" HTTPS://Example.com:443/play/ ", "capacitor://localhost"].map(cleanOrigin);
  const origins = ["https://example.com", "capacitor://localhost", "https://play.test", undefined];
  for (const origin of origins) expect(isAllowed(allowed, origin, "Play.test")).toBe(true);
  for (const origin of ["http://example.com", "https://example.com.evil.test", "https://play.test:8", "null", ""]) {
    expect(isAllowed(allowed, origin, "play.test")).toBe(false);
  }
  for (const text of ["example.com", "localhost:5173", "https://*.example.com"]) {
    expect(() => cleanOrigin(text)).toThrow("is not an origin");
  }
});
