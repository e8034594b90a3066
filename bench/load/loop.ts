import { Stopwatch, type Timing } from "./time.ts";

/** Keeps `inFlight` calls going for so long. Each caller makes its next call when the last has been answered. */
export async function closedLoop(
  inFlight: number,
  durationMs: number,
  call: (number: number) => Promise<unknown>,
): Promise<Timing> {
  const stopwatch = new Stopwatch();
  const endMs = performance.now() + durationMs;
  let made = 0;
  const keepCalling = async (): Promise<void> => {
    for (let startedMs = performance.now(); startedMs < endMs;) {
      await call(made++);
      const endedMs = performance.now();
      stopwatch.record(endedMs - startedMs);
      startedMs = endedMs;
    }
  };
  await Promise.all(Array.from({ length: inFlight }, keepCalling));
  return stopwatch.read();
}

/** Calls `arrive` at a fixed rate, whatever becomes of the calls, and catches up after a delay. Returns the way to stop. */
export function openLoop(perSecond: number, arrive: (number: number) => void): () => void {
  const startedMs = performance.now();
  let made = 0;
  const timer = setInterval(() => {
    for (const due = ((performance.now() - startedMs) * perSecond) / 1000; made < due;) arrive(made++);
  }, 1);
  return () => clearInterval(timer);
}
