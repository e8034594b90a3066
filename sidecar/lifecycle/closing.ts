import { typeOfKey } from "../../common/key.ts";
import { Capture } from "../../proto/gen/handover/app/v1/app_pb.ts";
import type { Host } from "../host.ts";
import type { Lane, PendingCall } from "../routing/lane.ts";
import { releaseStuckCalls } from "../routing/outbox.ts";
import { isQuiet } from "../units/freezer.ts";
import type { Unit } from "../units/unit.ts";

const pollMs = 5;
/** The longest that units go on working through their mailboxes. What is left by then is parked with them. */
const longestWorkMs = 5_000;
const captureAttempts = 3;

/**
 * Parks everything on a host. A turn may be waiting for a unit that has already stopped, so stopped units rest, still
 * accepting, and run again when they hold such a request. They are parked together once all is still.
 */
export class Closing {
  parked = 0;
  isRunning = true;
  private keepsTogether = true;
  private readonly resting = new Set<Unit>();
  private readonly failures = new Map<Unit, number>();
  private readonly host: Host;

  constructor(host: Host) {
    this.host = host;
  }

  isResting(unit: Unit): boolean {
    return this.resting.has(unit);
  }

  /** Whether the lane holds a request that a turn waits for, or a send of a destroyed object, which has no outbox. */
  needs({ key, held, search }: Lane): boolean {
    const { residents } = this.host;
    const isNeeded = ({ call: { origin, wantsReply }, isSettled }: PendingCall): boolean =>
      origin !== 0 && !isSettled && (wantsReply ? this.keepsTogether : residents.inSlot(origin) === undefined);
    return (
      this.isRunning &&
      residents.types.has(typeOfKey(key)) &&
      (held.some(isNeeded) || (this.keepsTogether && search?.wakes === true))
    );
  }

  /** Resolves when the host is empty, when what is left cannot be captured, or at the deadline. */
  async run(deadlineMs: () => number): Promise<void> {
    const { scheduler, residents, router } = this.host;
    const startedAtMs = scheduler.now();
    for (let nowMs = startedAtMs; nowMs < deadlineMs(); nowMs = scheduler.now()) {
      const hopeless = [...this.failures].filter(([unit, count]) => count >= captureAttempts && unit.phase !== "gone");
      router.locator.resumeStranded((lane) => this.needs(lane));
      const isEmpty = residents.units.size === hopeless.length && residents.unsettledKeys.size === 0;
      if (isEmpty && !router.awaitsLiveHosts(true)) break;
      const allowedMs = deadlineMs() - startedAtMs;
      const elapsedMs = nowMs - startedAtMs;
      const workMs = Math.min(longestWorkMs, allowedMs / 4);
      this.keepsTogether = elapsedMs < Math.min(2 * workMs, allowedMs / 2);
      this.advance(elapsedMs < workMs, elapsedMs < allowedMs * 0.75);
      await scheduler.sleep(pollMs);
    }
    this.isRunning = false;
  }

  /** Time takes away, one after the other: running what is queued, waiting for each other, and waiting for other hosts. */
  private advance(works: boolean, awaitsPeers: boolean): void {
    const { residents, freezer, parker } = this.host;
    const { keepsTogether } = this;
    let isStill = true;
    for (const unit of residents.units) {
      if (unit.committing !== undefined || (this.failures.get(unit) ?? 0) >= captureAttempts) continue;
      if (!awaitsPeers) this.hurry(unit);
      const isNeeded = keepsTogether && unit.mailbox.some(({ call }) => call.wantsReply && call.origin !== 0);
      if (this.resting.has(unit)) {
        if (!isNeeded && isQuiet(unit)) continue;
        if (isNeeded) {
          this.resting.delete(unit);
          unit.isTaken = false;
          freezer.thaw(unit);
        }
      } else if (unit.isFree && !isNeeded && !(works && unit.mailbox.length > 0)) this.stop(unit);
      else for (const object of unit.objects()) releaseStuckCalls(this.host, object, false);
      isStill = false;
    }
    if (keepsTogether && !isStill) return;
    for (const unit of this.resting) {
      if (unit.phase === "frozen" && !isQuiet(unit)) continue;
      this.resting.delete(unit);
      if (unit.phase === "frozen") parker.park(unit, () => this.parked++);
    }
  }

  /** A host that does not answer may cost the calls that were sent to it, but not the state of their sender. */
  private hurry(unit: Unit): void {
    for (const object of unit.objects()) releaseStuckCalls(this.host, object, true);
    unit.awaitsAnswers = false;
    this.host.freezer.reconsider(unit);
  }

  private stop(unit: Unit): void {
    const { freezer, mailroom, log } = this.host;
    unit.isTaken = true;
    freezer.stop(unit, { capture: Capture.NOW }, (failed) => {
      if (failed === undefined) {
        this.resting.add(unit);
        return mailroom.answerWaitersOf(unit);
      }
      unit.isTaken = false;
      if (failed.code === "Busy" || unit.phase === "gone") return;
      this.failures.set(unit, (this.failures.get(unit) ?? 0) + 1);
      log.error({ key: unit.root.key, code: failed.code, cause: failed.message }, "a unit cannot be parked");
    });
  }
}
