import type { Timings } from "../settings.ts";

interface Watched {
  readonly beat: number;
  readonly sinceMs: number;
  /** This host has seen the beat change. */
  readonly moved: boolean;
}

const liveSuccessors = 3;
const mostWatched = 256;

/**
 * Decides whose lease has stood still for a whole period. Each host watches the next few live hosts in the order of
 * registration and the peers that it cannot reach, so the store's work grows with the fleet and not with its square.
 */
export class DeathWatch {
  private watched = new Map<string, Watched>();
  private era = "";
  private observedAtMs = -Infinity;
  private readonly self: string;
  private readonly timings: Timings;

  constructor(self: string, timings: Timings) {
    this.self = self;
    this.timings = timings;
  }

  choose(registered: readonly string[], unreachable: readonly string[]): string[] {
    const chosen = new Set(unreachable.slice(0, mostWatched));
    const own = registered.indexOf(this.self);
    let live = 0;
    for (const incarnation of [...registered.slice(own + 1), ...registered.slice(0, Math.max(own, 0))]) {
      if (live === liveSuccessors || chosen.size >= mostWatched) break;
      chosen.add(incarnation);
      const seen = this.watched.get(incarnation);
      if (seen?.moved === true && this.observedAtMs - seen.sinceMs < 2 * this.timings.renewMs) live++;
    }
    return [...chosen];
  }

  /** Time in which the store was out of reach says nothing about a peer. */
  forget(): void {
    this.watched.clear();
  }

  /** Takes in one renewal's beats, and returns the hosts to mark dead. */
  observe(
    era: string,
    incarnations: readonly string[],
    beats: readonly (number | undefined)[],
    nowMs: number,
  ): { incarnation: string; beat: number }[] {
    if (era !== this.era || nowMs - this.observedAtMs > 2 * this.timings.renewMs) this.forget();
    this.era = era;
    this.observedAtMs = nowMs;
    const before = this.watched;
    this.watched = new Map();
    return incarnations.flatMap((incarnation, index) => {
      const beat = beats[index];
      if (beat === undefined) return [];
      const earlier = before.get(incarnation);
      const seen = earlier?.beat === beat ? earlier : { beat, sinceMs: nowMs, moved: earlier !== undefined };
      this.watched.set(incarnation, seen);
      return nowMs - seen.sinceMs >= this.timings.leaseMs ? [{ incarnation, beat }] : [];
    });
  }
}
