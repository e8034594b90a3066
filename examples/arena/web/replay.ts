import type { Frame, Ship } from "../game.ts";
import { tickMs } from "../rules.ts";

/** How far behind the newest frame the picture runs, so that there is a next frame to move towards. */
const delayTicks = 2;
const framesKept = 48;

/** The latest frames, and a clock that runs through them evenly however they arrive. */
export class Replay {
  #frames: Frame[] = [];
  #tick = 0;
  #advancedAtMs = 0;

  add(frame: Frame): void {
    this.#frames = [...this.#frames.filter(({ tick }) => tick < frame.tick), frame].slice(-framesKept);
  }

  /** Moves the clock on, and returns the tick to draw. Undefined before the first frame. */
  advance(nowMs: number): number | undefined {
    const newest = this.#frames.at(-1)?.tick;
    if (newest === undefined) return undefined;
    const elapsedTicks = (nowMs - this.#advancedAtMs) / tickMs;
    this.#advancedAtMs = nowMs;
    const error = newest - delayTicks - (this.#tick + elapsedTicks);
    this.#tick = Math.min(newest, this.#tick + elapsedTicks + (Math.abs(error) > 8 ? error : error * 0.05));
    return this.#tick;
  }

  /** The last frame up to `tick`, with its ships on their way to the next. */
  at(tick: number): Frame {
    const index = Math.max(
      0,
      this.#frames.findLastIndex((frame) => frame.tick <= tick),
    );
    const [before, after] = [this.#frames[index]!, this.#frames[index + 1]];
    if (after === undefined || tick < before.tick) return before;
    const share = (tick - before.tick) / (after.tick - before.tick);
    const ships = before.ships.map((ship): Ship => {
      const next = after.ships.find(({ id }) => id === ship.id) ?? ship;
      return { ...ship, x: ship.x + (next.x - ship.x) * share, y: ship.y + (next.y - ship.y) * share };
    });
    return { ...before, ships };
  }
}
