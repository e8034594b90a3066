export type Cancel = () => void;

/** The only source of time for the SDK and the sidecar, so that a simulation can supply its own. */
export interface Clock {
  /** Monotonic milliseconds from an arbitrary origin. */
  now(): number;
  after(delayMs: number, action: () => void): Cancel;
  /** Runs `action` once the current turn of the event loop has handled its input. */
  defer(action: () => void): void;
}

/** Returns a number in [0, 1). */
export type Random = () => number;

const longestTimeoutMs = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: () => performance.now(),
  after(delayMs: number, action: () => void): Cancel {
    let timeout: NodeJS.Timeout;
    const arm = (leftMs: number): void => {
      // Node fires a timeout at once if it is longer than this.
      timeout =
        leftMs > longestTimeoutMs
          ? setTimeout(arm, longestTimeoutMs, leftMs - longestTimeoutMs)
          : setTimeout(action, Math.max(0, leftMs));
    };
    arm(delayMs);
    return () => clearTimeout(timeout);
  },
  defer(action: () => void): void {
    setImmediate(action);
  },
};

export function sleep(clock: Clock, delayMs: number): Promise<void> {
  return new Promise((resolve) => clock.after(delayMs, resolve));
}
