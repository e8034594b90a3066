import { EventEmitter } from "node:events";
import { isSigtermHandled, terminatedStatus } from "../../common/first-process.ts";
import { intercept } from "./interception.ts";

/** How long an app whose container is being ended waits for a signal, which a launcher such as `sh` never passes on. */
const signalMs = 1_000;
/** How long such an app then has to end by itself, and so with status 0, if it has no listener. */
const ownEndMs = 200;

// Without a listener the signal would end the process before anything is emitted.
const catchSignal = (): void => {};

/** Between `begin` and `end`, SIGTERM calls `onSignal` and goes no further. Then it takes its normal course. */
export class SigtermHold {
  #isHolding = false;
  #hasCome = false;
  readonly #awaiting = new Set<() => void>();

  constructor(onSignal: () => void) {
    intercept("SIGTERM", (emit, ...rest) => {
      if (!this.#isHolding) return emit(...rest);
      this.#hasCome = true;
      for (const resolve of this.#awaiting) resolve();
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

  /**
   * Resolves when the signal has come or is overdue. containerd can fail to stop a container that exits just as it is
   * being signalled, and the kubelet then keeps the pod for its whole grace period. So the process has to outlast this.
   */
  awaitSignal(): Promise<void> {
    if (this.#hasCome) return Promise.resolve();
    return new Promise((resolve) => {
      const stopWaiting = (): void => {
        clearTimeout(overdue);
        this.#awaiting.delete(stopWaiting);
        resolve();
      };
      const overdue = setTimeout(stopWaiting, signalMs);
      this.#awaiting.add(stopWaiting);
    });
  }

  /** With `isExpected`, the signal takes its course even if it never came. */
  end(isExpected: boolean): void {
    process.off("SIGTERM", catchSignal);
    this.#isHolding = false;
    if (isExpected && !isSigtermHandled()) setTimeout(raise, ownEndMs).unref();
    else if (isExpected || this.#hasCome) raise();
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
