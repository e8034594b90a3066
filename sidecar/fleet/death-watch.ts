import { paceOf, type Timings } from "../settings.ts";

interface Watched {
  readonly beat: number;
  readonly sinceMs: number;
  /** Since then, the beat has stood still and this host's own renewals have all been on time. */
  steadySinceMs: number;
  /** This host has seen the beat change. */
  readonly moved: boolean;
}

/** What the mesh and the host table say about the watched hosts. */
export interface Hearing {
  /** How long the host may be silent, or 0 if it gets the whole lease. */
  allowedSilenceOf(incarnation: string): number;
  ask(incarnation: string): void;
  /** How long the host has left a question unanswered. */
  silenceOf(incarnation: string): number;
}

const liveSuccessors = 3;
const mostWatched = 256;

/**
 * Decides whose lease has stood still for too long: a whole period, or a few seconds if it is silent on the mesh too.
 * Each host watches the next few live hosts in the order of
 * registration and the peers that it cannot reach, so the store's work grows with the fleet and not with its square.
 */
export class DeathWatch {
  private watched = new Map<string, Watched>();
  private era = "";
  private observedAtMs = -Infinity;
  private readonly self: string;
  private readonly timings: Timings;
  private readonly hearing: Hearing;

  constructor(self: string, timings: Timings, hearing: Hearing) {
    this.hearing = hearing;
    this.self = self;
    this.timings = timings;
  }

  choose(registered: readonly string[], unreachable: readonly string[]): string[] {
    const chosen = new Set(unreachable.slice(0, mostWatched));
    let live = 0;
    for (const incarnation of successorsOf(this.self, registered)) {
      if (live === liveSuccessors || chosen.size >= mostWatched) break;
      chosen.add(incarnation);
      const seen = this.watched.get(incarnation);
      if (seen?.moved === true && this.observedAtMs - seen.sinceMs < 2 * paceOf(this.timings)) live++;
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
    // A store that is slow for this host may be as slow for its peers.
    const isLate = nowMs - this.observedAtMs > 2 * paceOf(this.timings);
    this.era = era;
    this.observedAtMs = nowMs;
    const before = this.watched;
    this.watched = new Map();
    return incarnations.flatMap((incarnation, index) => {
      const beat = beats[index];
      if (beat === undefined) return [];
      const earlier = before.get(incarnation);
      const isStill = earlier?.beat === beat;
      const seen = isStill ? earlier : { beat, sinceMs: nowMs, steadySinceMs: nowMs, moved: earlier !== undefined };
      if (isLate) seen.steadySinceMs = nowMs;
      this.watched.set(incarnation, seen);
      const isDead =
        nowMs - seen.sinceMs >= this.timings.leaseMs || this.isSilent(incarnation, nowMs - seen.steadySinceMs);
      return isDead ? [{ incarnation, beat }] : [];
    });
  }

  private isSilent(incarnation: string, stillMs: number): boolean {
    const { hearing } = this;
    const allowedMs = hearing.allowedSilenceOf(incarnation);
    if (allowedMs === 0 || stillMs < allowedMs / 3) return false;
    hearing.ask(incarnation);
    return stillMs >= allowedMs && hearing.silenceOf(incarnation) >= allowedMs / 2;
  }
}

/** The other hosts in the order of registration, from the one after `self` on. */
export function successorsOf(self: string, registered: readonly string[]): string[] {
  const own = registered.indexOf(self);
  return [...registered.slice(own + 1), ...registered.slice(0, Math.max(own, 0))];
}
