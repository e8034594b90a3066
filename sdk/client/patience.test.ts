import { describe, expect, test } from "vitest";
import { player, startChat } from "../features/sessions/fixtures/chat.ts";
import { FakeClock } from "../testing/fake-clock.ts";
import { openSession } from "./session.ts";

describe("a signal", () => {
  test.each([0, 2, 5, 9, 14, 40])("that aborts a login after %i ms leaves the next one alone", async (ms) => {
    await using fleet = await startChat({ latencyMs: 2 });
    await fleet.connect({ credentials: "bob" });
    const abort = new AbortController();
    const first = fleet.connect({ credentials: "ann", signal: abort.signal });
    const ending = first.then(({ closed }) => closed).catch((error) => error);
    await fleet.advance(ms);
    abort.abort();
    const second = await fleet.connect({ credentials: "ann" });
    await fleet.advance(1_000);
    expect([(await ending).code, await second.actor("player").request("echo", "hi")]).toEqual(["Closed", "hi"]);
  });

  test("that is aborted already logs nobody in", async () => {
    await using fleet = await startChat();
    const connecting = fleet.connect({ credentials: "ann", signal: AbortSignal.abort() });
    await expect(connecting).rejects.toMatchObject({ name: "SessionError", code: "Closed" });
    await fleet.advance(1_000);
    expect((await fleet.actor(player, "ann").request("read")).hooks).toEqual([]);
  });
});

test("connectMs is kept when a login hangs", async () => {
  await using fleet = await startChat({ authenticate: () => new Promise(() => {}) });
  await fleet.gateways.add();
  let failure;
  fleet.connect({ connectMs: 2_500 }).catch((error) => (failure = error));
  await fleet.advance(2_499);
  expect(failure).toBeUndefined();
  await fleet.advance(2);
  expect(failure).toMatchObject({ code: "Unreachable", message: /login was not answered/ });
});

test("time asleep does not count against resumeMs, and time awake does", async () => {
  const timers = new FakeClock(() => {});
  let sleptMs = 0;
  let gateway;
  const pass = (ms) => {
    for (const end = timers.now() + ms; timers.now() < end; timers.skip(10)) while (timers.runDue());
  };
  const dial = (incoming) => {
    if (gateway) timers.after(10, () => incoming.close("offline"));
    gateway ??= incoming;
    return { send() {}, close() {} };
  };
  const clock = { now: () => timers.now() + sleptMs, after: (ms, action) => timers.after(ms, action) };
  const opening = openSession({ resumeMs: 20_000 }, { dial, clock, random: () => 0.5 });
  gateway.send('[[0,0,"welcome",[{"type":"player","id":"ann","token":"t"}]],[1,0,"attached",0]]');
  const session = await opening;
  gateway.close("offline");
  pass(1_000);
  sleptMs = 3_600_000;
  pass(18_000);
  expect(session.status).toBe("resuming");
  pass(2_000);
  expect(await session.closed).toMatchObject({ code: "Unreachable", message: /offline/ });
});
