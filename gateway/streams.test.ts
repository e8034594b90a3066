import { expect, test } from "vitest";
import { Agenda } from "../sdk/link/agenda.ts";
import { FakeClock } from "../sdk/testing/fake-clock.ts";
import { Streams } from "./streams.ts";

/** The clients take turns to make 1,000 calls, at this rate. */
function play({ clients, perSecond }) {
  const clock = new FakeClock();
  const seen = { notices: 0, longestWaitMs: 0 };
  let waiting = [];
  const send = () => {
    seen.notices++;
    seen.longestWaitMs = Math.max(seen.longestWaitMs, clock.now() - waiting[0]);
    waiting = [];
  };
  const streams = new Streams({ clock, agenda: new Agenda(clock), link: { send, flush() {} } });
  for (let call = 0; call < 1_000; call++) {
    clock.after((1_000 * call) / perSecond, () => {
      waiting.push(clock.now());
      streams.callSoon({ owner: "host", route: call % clients }, call, "[]");
    });
  }
  for (; clock.nextAt < Infinity; clock.skip()) while (clock.runDue());
  while (clock.runDue());
  expect(waiting).toEqual([]);
  return seen;
}

test("a crowd's calls gather into few notices, for at most 5 ms", () => {
  const { notices, longestWaitMs } = play({ clients: 96, perSecond: 2_880 });
  expect(notices).toBeLessThan(150);
  expect(longestWaitMs).toBeLessThan(5.001);
});

test.each([
  { clients: 48, perSecond: 1_440 },
  { clients: 1, perSecond: 10_000 },
])("$clients clients that make $perSecond calls a second never wait", (load) => {
  expect(play(load)).toEqual({ notices: 1_000, longestWaitMs: 0 });
});
