/** How a wave went. Its size is its bytes, plus `objectBytes` for each object. */
export interface WaveReport {
  readonly size: number;
  readonly pauseMs: number;
}

/** Moving an object costs about as much as moving this many more bytes. */
export const objectBytes = 512;

const largestWindow = 4 * 2 ** 20;
/**
 * The pause to aim for. For units that tick it leaves most of a tick at 30 Hz for a garbage collection to fall into it,
 * and for the others it is less than a slow call.
 */
const kinds = {
  ticking: { pauseMs: 6, smallestWindow: 32 * 2 ** 10, rests: true },
  quiet: { pauseMs: 20, smallestWindow: 192 * 2 ** 10, rests: false },
};
const fastestGrowth = 6;
/** A longer pause was spent waiting, for a turn or for the store, and left no more to catch up on. */
const longestRestMs = 100;

/**
 * How much a drain has frozen at once. More makes the drain shorter and each pause longer, so the window grows while
 * pauses are short and shrinks when they are not. It starts small, because a new host's code is not yet compiled.
 */
export class Pace {
  window: number;
  /** The break after a wave. Compilers and garbage collectors catch up in it, and not while units are frozen. */
  restMs = 0;
  private shortestPauseMs = Infinity;
  private readonly kind: keyof typeof kinds;

  constructor(kind: keyof typeof kinds) {
    this.kind = kind;
    this.window = kinds[kind].smallestWindow;
  }

  /**
   * `size` is what is still to move, and `allowedMs` the time in which it should. Meeting that time matters more than
   * keeping pauses short.
   */
  learn(wave: WaveReport, remaining: { readonly size: number; readonly allowedMs: number }): void {
    const { pauseMs, smallestWindow, rests } = kinds[this.kind];
    this.shortestPauseMs = Math.min(this.shortestPauseMs, wave.pauseMs);
    // On a slow network no wave is quick, however small.
    const goalMs = Math.max(pauseMs, 1.5 * this.shortestPauseMs);
    const wanted = this.window + wave.size * Math.min(goalMs / wave.pauseMs - 1, fastestGrowth);
    const needed = (remaining.size * wave.pauseMs) / Math.max(remaining.allowedMs, 1);
    this.window = Math.min(largestWindow, Math.max(smallestWindow, wanted, needed));
    const spareMs = (remaining.allowedMs * Math.max(this.window, wave.size)) / remaining.size - wave.pauseMs;
    const restMs = Math.min(spareMs, wave.pauseMs, remaining.allowedMs, longestRestMs);
    this.restMs = rests && restMs > 0 ? restMs : 0;
  }
}
