/** How a wave went. Its size is its bytes, plus `objectBytes` for each object. */
export interface WaveReport {
  readonly size: number;
  readonly pauseMs: number;
  /** One of its units has timers, so a player may be watching it tick. */
  readonly ticks: boolean;
}

/** Moving an object costs about as much as moving this many more bytes. */
export const objectBytes = 512;

const smallestWindow = 32 * 2 ** 10;
const largestWindow = 4 * 2 ** 20;
/** Half a tick at 30 Hz, and for the rest less than a slow call. */
const tickingPauseMs = 14;
const quietPauseMs = 120;
const fastestGrowth = 6;

/**
 * How much a drain has frozen at once. More makes the drain shorter and each pause longer, so the window grows while
 * pauses are short and shrinks when they are not. It starts small, because a new host's code is not yet compiled.
 */
export class Pace {
  window = smallestWindow;
  private shortestPauseMs = Infinity;

  /** `size` is what is still to move, and `allowedMs` the time in which it should. That outranks the pause. */
  learn(wave: WaveReport, remaining: { readonly size: number; readonly allowedMs: number }): void {
    this.shortestPauseMs = Math.min(this.shortestPauseMs, wave.pauseMs);
    // On a slow network no wave is quick, however small.
    const goalMs = Math.max(wave.ticks ? tickingPauseMs : quietPauseMs, 1.5 * this.shortestPauseMs);
    const wanted = this.window + wave.size * Math.min(goalMs / wave.pauseMs - 1, fastestGrowth);
    const needed = (remaining.size * wave.pauseMs) / Math.max(remaining.allowedMs, 1);
    this.window = Math.min(largestWindow, Math.max(smallestWindow, wanted, needed));
  }
}
