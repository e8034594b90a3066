import type { Log } from "../common/log.ts";
import type { Scheduler } from "./scheduler.ts";

/** The watch counts its own steps and not the time, so a sidecar that was stalled itself does not blame its app. */
const stepsToHang = 6;
/** Encoding a state blocks the app for up to about this long for each MiB. */
const encodingMsPerMiB = 100;

interface AppWatchNeeds {
  readonly scheduler: Scheduler;
  readonly log: Log;
  /** After this much silence the app counts as hung, and after `limitMs` it is given up. */
  readonly hungMs: number;
  readonly limitMs: number;
  isTerminating(): boolean;
  largestImageBytes(): number;
  /** Sends a frame that the app answers at once. */
  ask(): void;
  onHung(isHung: boolean): void;
  onGivenUp(reason: string): void;
}

/** Notices an app whose event loop is blocked. */
export class AppWatch {
  silentMs = 0;
  private isHung = false;
  private readonly needs: AppWatchNeeds;

  constructor(needs: AppWatchNeeds) {
    this.needs = needs;
  }

  start(): void {
    const stepMs = this.needs.hungMs / stepsToHang;
    if (this.needs.limitMs < Infinity) this.needs.scheduler.every(stepMs, () => this.step(stepMs));
  }

  onHeard(): void {
    if (this.isHung) {
      this.isHung = false;
      this.needs.log.info({ silentMs: this.silentMs }, "the app answers again");
      this.needs.onHung(false);
    }
    this.silentMs = 0;
  }

  private step(stepMs: number): void {
    const { needs } = this;
    const silentMs = (this.silentMs += stepMs);
    // The app answers each renewal of the lease, so this is needed only while those are few.
    if (silentMs === 2 * stepMs) needs.ask();
    if (silentMs < needs.hungMs) return;
    if (!this.isHung) {
      this.isHung = true;
      needs.log.error(
        { silentMs },
        "the app does not answer, so this host takes nothing new: its event loop is blocked",
      );
      needs.onHung(true);
    }
    // A terminating app will be killed before long, and may only be busy with handing over.
    const terminatingMs = 1.5 * needs.hungMs + (encodingMsPerMiB * needs.largestImageBytes()) / 2 ** 20;
    if (silentMs >= needs.limitMs || (silentMs >= terminatingMs && needs.isTerminating()))
      needs.onGivenUp(`the app has not answered for ${Math.round(silentMs / 1_000)} s`);
  }
}
