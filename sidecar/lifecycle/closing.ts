import { typeOfKey } from "../../common/key.ts";
import type { Log } from "../../common/log.ts";
import { Capture } from "../../proto/gen/handover/app/v1/app_pb.ts";
import type { Lane, PendingCall } from "../routing/lane.ts";
import { releaseStuckCalls } from "../routing/outbox.ts";
import type { Router } from "../routing/router.ts";
import type { Scheduler } from "../scheduler.ts";
import { isRequest } from "../units/admission.ts";
import { isFree } from "../units/life.ts";
import type { Lives } from "../units/lives.ts";
import type { Mailroom } from "../units/mailroom.ts";
import type { Parker } from "../units/parking.ts";
import type { Residents } from "../units/residents.ts";
import type { Token, TokenListener, Unit } from "../units/unit.ts";

const pollMs = 5;
/** The longest that units go on working through their mailboxes. What is left by then is parked with them. */
const longestWorkMs = 5_000;
const captureAttempts = 3;

interface ClosingNeeds {
  readonly scheduler: Scheduler;
  readonly log: Log;
  readonly residents: Residents;
  readonly mailroom: Mailroom;
  readonly router: Router;
  readonly lives: Lives;
  readonly parker: Parker;
}

/**
 * Parks everything on a host. A turn may be waiting for a unit that has already stopped, so stopped units rest, still
 * accepting, and run again when they hold such a request. They are parked together once all is still.
 */
export class Closing {
  parked = 0;
  isRunning = true;
  private keepsTogether = true;
  /** A turn that is still running then is timed out, so that its unit can be parked with its messages. */
  private turnsEndAtMs = Infinity;
  private readonly resting = new Map<Unit, Token>();
  private readonly failures = new Map<Unit, number>();
  private readonly needs: ClosingNeeds;

  constructor(needs: ClosingNeeds) {
    this.needs = needs;
  }

  /** Whether the lane holds a request that a turn waits for, or a send of a destroyed object, which has no outbox. */
  dependsOn({ key, held, search }: Lane): boolean {
    const { residents } = this.needs;
    const isNeeded = ({ call, isSettled }: PendingCall): boolean =>
      call.origin !== 0 &&
      !isSettled &&
      (isRequest(call) ? this.keepsTogether : residents.inSlot(call.origin) === undefined);
    return (
      this.isRunning &&
      residents.types.has(typeOfKey(key)) &&
      (held.some(isNeeded) || (this.keepsTogether && search?.wakes === true))
    );
  }

  /** Resolves when the host is empty, when what is left cannot be captured, or at the deadline. */
  async run(deadlineMs: () => number): Promise<void> {
    const { scheduler, residents, router } = this.needs;
    const startedAtMs = scheduler.now();
    for (let nowMs = startedAtMs; nowMs < deadlineMs(); nowMs = scheduler.now()) {
      const hopeless = [...this.failures].filter(([unit, count]) => count >= captureAttempts && !unit.isGone);
      router.locator.resumeStranded((lane) => this.dependsOn(lane));
      const isEmpty = residents.units.size === hopeless.length && residents.unsettledKeys.size === 0;
      if (isEmpty && !router.awaitsLiveHosts(true)) break;
      const allowedMs = deadlineMs() - startedAtMs;
      const elapsedMs = nowMs - startedAtMs;
      const workMs = Math.min(longestWorkMs, allowedMs / 4);
      this.keepsTogether = elapsedMs < Math.min(2 * workMs, allowedMs / 2);
      this.turnsEndAtMs = startedAtMs + allowedMs * 0.8;
      this.advance(elapsedMs < workMs, elapsedMs < allowedMs * 0.75);
      await scheduler.sleep(pollMs);
    }
    this.isRunning = false;
  }

  /**
   * As time runs out, units first stop working through their mailboxes, then stop waiting for each other, and last stop
   * waiting for other hosts.
   */
  private advance(works: boolean, awaitsPeers: boolean): void {
    const { residents, lives, parker } = this.needs;
    const { keepsTogether } = this;
    let isStill = true;
    for (const unit of residents.units) {
      if (unit.life.phase === "committing" || (this.failures.get(unit) ?? 0) >= captureAttempts) continue;
      if (!awaitsPeers) this.hurry(unit);
      const isNeeded = keepsTogether && unit.mailbox.some(({ call }) => isRequest(call) && call.origin !== 0);
      const token = this.resting.get(unit);
      if (token !== undefined) {
        if (!isNeeded && unit.isQuiet) continue;
        if (isNeeded) {
          this.resting.delete(unit);
          lives.release(token);
        }
      } else if (isFree(unit.life) && !isNeeded && !(works && unit.mailbox.length > 0)) this.stop(unit);
      else for (const object of unit.objects()) releaseStuckCalls(this.needs.router, object, false);
      isStill = false;
    }
    if (keepsTogether && !isStill) return;
    for (const [unit, token] of this.resting) {
      if (!unit.isGone && !unit.isQuiet) continue;
      this.resting.delete(unit);
      parker.park(token, () => this.parked++);
    }
  }

  /** A host that does not answer may cost the calls that were sent to it, but not the state of their sender. */
  private hurry(unit: Unit): void {
    for (const object of unit.objects()) releaseStuckCalls(this.needs.router, object, true);
    this.needs.lives.hurry(unit);
  }

  private stop(unit: Unit): void {
    const token = this.needs.lives.take(unit, "closing", this.onStopped);
    const remainingMs = (): number => Math.max(1, this.turnsEndAtMs - this.needs.scheduler.now());
    if (token !== undefined) this.needs.lives.stop(token, { capture: Capture.NOW, remainingMs });
  }

  private readonly onStopped: TokenListener = (failed, token) => {
    const { lives, mailroom, log } = this.needs;
    const { unit } = token;
    if (failed === undefined) {
      this.resting.set(unit, token);
      return mailroom.answerWaitersOf(unit);
    }
    lives.release(token);
    if (failed.code === "Busy" || unit.isGone) return;
    this.failures.set(unit, (this.failures.get(unit) ?? 0) + 1);
    log.error({ key: unit.root.key, code: failed.code, cause: failed.message }, "a unit cannot be parked");
  };
}
