import { expect, test } from "vitest";
import { Pacer } from "./pacer.ts";

/** Each round gives every socket a frame. Time passes only between rounds and in writes, of which each takes `writeMs`. */
function play({ sockets: count, writeMs, everyMs }) {
  let now = 0;
  let timers = [];
  const clock = {
    now: () => now,
    after: (delayMs, action) => timers.push({ at: now + delayMs, action }),
    defer: (action) => timers.push({ at: now, action }),
  };
  const runUntil = (end) => {
    while ((timers = timers.toSorted((a, b) => a.at - b.at))[0]?.at <= Math.max(now, end)) {
      const { at, action } = timers.shift();
      now = Math.max(now, at);
      action();
      if (now > end) break;
    }
    now = Math.max(now, end);
  };
  const pacer = new Pacer(clock);
  const seen = { writes: 0, frames: 0, longestWaitMs: 0 };
  const sockets = Array.from({ length: count }, () => ({
    flushedAt: -Infinity,
    waitingSince: Infinity,
    frames: [],
    flush() {
      seen.writes++;
      seen.frames += this.frames.length;
      seen.longestWaitMs = Math.max(seen.longestWaitMs, now - this.frames.splice(0)[0]);
      now += writeMs;
    },
  }));
  for (let round = 1; round <= 100; round++) {
    for (const socket of sockets) {
      socket.frames.push(now);
      pacer.flushSoon(socket);
    }
    runUntil(round * everyMs);
  }
  runUntil(now + 100);
  expect(seen.frames).toBe(100 * count);
  return seen;
}

test("a gateway with time to spare writes at once, however often", () => {
  const { writes, longestWaitMs } = play({ sockets: 10, writeMs: 0.01, everyMs: 1 });
  expect(writes).toBe(1_000);
  expect(longestWaitMs).toBeLessThan(0.1);
});

test("sockets that get a frame a tick are never held, however busy the gateway", () => {
  const { writes, longestWaitMs } = play({ sockets: 1_000, writeMs: 0.005, everyMs: 1_000 / 60 });
  expect(writes).toBe(100_000);
  expect(longestWaitMs).toBeLessThan(5);
});

test.each([200, 600])("%i sockets that would take all its time gather frames, for at most 10 ms", (sockets) => {
  const { writes, longestWaitMs } = play({ sockets, writeMs: 0.01, everyMs: 2 });
  expect(writes).toBeLessThan(45 * sockets);
  expect(longestWaitMs).toBeLessThan(10 + 0.01 * sockets);
});
