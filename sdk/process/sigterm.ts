import { EventEmitter } from "node:events";
import { terminatedStatus } from "../../common/first-process.ts";
import { intercept } from "./interception.ts";

/** How long an app whose container is being ended waits for a signal, which a launcher such as `sh` never passes on. */
const signalMs = 1_000;

// Without a listener the signal would end the process before anything is emitted.
const catchSignal = (): void => {};

/** Between `begin` and `end`, SIGTERM calls `onSignal` and goes no further. Then it takes its normal course. */
export class SigtermHold {
  #isHolding = false;
  #hasCome = false;
  #overdue: NodeJS.Timeout | undefined;

  constructor(onSignal: () => void) {
    intercept("SIGTERM", (emit, ...rest) => {
      clearTimeout(this.#overdue);
      if (!this.#isHolding) return emit(...rest);
      this.#hasCome = true;
      for (const listener of listenersOfLauncher()) listener("SIGTERM");
      onSignal();
      return true;
    });
    // Node binds `emit` when a signal gets its first listener, so those that are there already have to be added again.
    const listeners = process.rawListeners("SIGTERM") as (() => void)[];
    process.removeAllListeners("SIGTERM");
    for (const listener of listeners) process.on("SIGTERM", listener);
  }

  begin(): void {
    if (!this.#isHolding) process.on("SIGTERM", catchSignal);
    this.#isHolding = true;
  }

  /** With `isExpected`, the process ends soon even if the signal never comes. */
  end(isExpected: boolean): void {
    process.off("SIGTERM", catchSignal);
    this.#isHolding = false;
    if (this.#hasCome) raise();
    else if (isExpected) this.#overdue = setTimeout(raise, signalMs).unref();
    this.#hasCome = false;
  }
}

function raise(): void {
  if (process.emit("SIGTERM", "SIGTERM")) return;
  process.kill(process.pid, "SIGTERM");
  process.exit(terminatedStatus);
}

/** The `tsx` command hides a listener from the app. Unless that hears of a signal at once, `tsx` kills the process. */
function listenersOfLauncher(): ((signal: string) => void)[] {
  const shown: unknown[] = process.listeners("SIGTERM");
  const all = EventEmitter.prototype.listeners.call(process, "SIGTERM") as ((signal: string) => void)[];
  return all.filter((listener) => !shown.includes(listener));
}
