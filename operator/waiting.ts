import { setTimeout } from "node:timers/promises";
import { messageOf } from "../common/error.ts";
import type { Log } from "../common/log.ts";

/** Waits, but no longer than until `signal`. */
export async function pause(delayMs: number, signal: AbortSignal): Promise<void> {
  await setTimeout(delayMs, undefined, { signal }).catch(() => {});
}

/** Doubles from 100 ms to 10 s. */
export function backoffMs(failures: number): number {
  return Math.min(100 * 2 ** failures, 10_000);
}

export interface Chore {
  readonly name: string;
  readonly everyMs: number;
  readonly log: Log;
  readonly signal: AbortSignal;
}

/** Does `work` now and on every interval, and sooner after a failure. Resolves after its first success. */
export function keepDoing({ name, everyMs, log, signal }: Chore, work: () => Promise<void>): Promise<void> {
  const run = async (onSuccess: () => void): Promise<void> => {
    let failures = 0;
    while (!signal.aborted) {
      try {
        await work();
        onSuccess();
        failures = 0;
        await pause(everyMs, signal);
      } catch (error) {
        log.warn({ chore: name, error: messageOf(error) }, "a recurring task failed and will be repeated");
        await pause(Math.min(everyMs, backoffMs(failures++)), signal);
      }
    }
  };
  return new Promise((resolve) => void run(resolve));
}
