import { url as inspectorUrl } from "node:inspector";
import type { Clock } from "../../common/clock.ts";

const beatMs = 100;
/** A process that has not looked at the clock for this long, although a timer keeps doing so, was stopped. */
const stoppedMs = 1_000;

/**
 * A clock that stands still at a breakpoint, so that no turn times out, no session expires and no timer falls behind.
 * The process cannot tell a breakpoint from busy code, so this holds only while its inspector is open.
 */
export function debuggedClock(clock: Clock): Clock {
  let lastMs = clock.now();
  let skippedMs = 0;
  const now = (): number => {
    const realMs = clock.now();
    if (realMs - lastMs > stoppedMs && inspectorUrl() !== undefined) skippedMs += realMs - lastMs - beatMs;
    lastMs = realMs;
    return realMs - skippedMs;
  };
  setInterval(now, beatMs).unref();
  return { ...clock, now };
}
