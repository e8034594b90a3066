import type { Lease } from "../../proto/gen/handover/app/v1/app_pb.ts";
import type { CloseReason } from "../api/self.ts";
import { hasCode } from "../link/calls.ts";
import type { Uplink } from "../link/uplink.ts";
import { Refusal } from "../refuse.ts";
import { markChanged } from "./checkpoints.ts";
import { durabilityOf } from "./durability.ts";
import { mayStop, restsAtSafePoint, stopIfClear } from "./freeze.ts";
import type { Gate } from "./gate.ts";
import { logThrown } from "./hooks.ts";
import {
  type LiveObject,
  type ObjectQueue,
  type ObjectTurn,
  type ObjectWork,
  type Services,
  TurnSelf,
} from "./object.ts";
import type { QueueDriver } from "./queue.ts";
import { safePointOutcome } from "./safe-points.ts";
import { Turn, type Supervisor } from "./turn.ts";
import { beginInTrace } from "./turn-spans.ts";

/**
 * Called with the key of a unit's root whenever it could move: after each message and tick, or at a safe point. The
 * unit takes no further one until the promise settles, but it can be frozen. The test kit moves it meanwhile.
 */
export type BetweenTurns = (key: string) => Promise<void> | undefined;

/** Decides what each queue does next, and runs its turns while the host's lease holds. */
export class TurnScheduler implements QueueDriver<TurnSelf>, Supervisor<TurnSelf> {
  readonly uplink: Uplink;
  readonly longTurnMs: number;
  /** The close hooks that are under way. */
  readonly closing: Set<Promise<void>> = new Set();
  readonly #services: Services;
  readonly #gate: Gate;
  readonly #betweenTurns: BetweenTurns | undefined;
  #leasedUntil = -Infinity;
  #playsUntil = -Infinity;
  #awaitingLease = new Set<ObjectQueue>();

  constructor(services: Services, gate: Gate, longTurnMs: number, betweenTurns: BetweenTurns | undefined) {
    this.uplink = services.uplink;
    this.longTurnMs = longTurnMs;
    this.#services = services;
    this.#gate = gate;
    this.#betweenTurns = betweenTurns;
  }

  setLease({ untilMs, playsUntilMs }: Pick<Lease, "untilMs" | "playsUntilMs">): void {
    this.#leasedUntil = untilMs;
    this.#playsUntil = playsUntilMs || -Infinity;
    const waiting = this.#awaitingLease;
    this.#awaitingLease = new Set();
    for (const queue of waiting) queue.pump();
  }

  step(queue: ObjectQueue): boolean {
    const { root } = queue;
    if (!queue.hasChores) {
      if (queue.freeze !== undefined && mayStop(queue, queue.freeze))
        return stopIfClear(queue, queue.freeze, this.#gate);
      if (queue.isHeld || (!queue.hasTicksOrMessages && root.safePoint === undefined)) return false;
    }
    if (restsAtSafePoint(queue)) return false;
    const now = this.uplink.clock.now();
    if (now > this.#leasedUntil && (now > this.#playsUntil || durabilityOf(queue) !== "real-time")) {
      this.#awaitingLease.add(queue);
      return false;
    }
    if (!this.#gate.admitsTurn(queue, now)) return false;
    const work = queue.takeChore() ?? safePointOutcome(root) ?? queue.takeTickOrMessage();
    if (work === undefined) return true;
    if (!this.#gate.beforeTurn(queue, work)) return false;
    const turn = (queue.turn = this.#newTurn(work, now));
    this.#trace(turn, true);
    beginInTrace(new TurnSelf(turn, work.object));
    return true;
  }

  onEnded(turn: ObjectTurn): void {
    const { work } = turn;
    const { queue } = work.object;
    this.#services.vitals.working--;
    markChanged(work.object);
    if (queue.turn === turn) {
      queue.turn = undefined;
      queue.lastTurnAt = turn.endedAt;
      queue.uncapturedTurns++;
      this.#trace(turn, false);
    }
    if (work.finish !== undefined) work.finish(turn);
    else if (turn.failed && !(turn.error instanceof Refusal)) logThrown(work.object, work.name, turn.error);
    if (turn.startsMore && queue.turn === undefined) {
      this.#gate.check(queue);
      markChanged(work.object);
    }
    turn.runAfterwards();
    if (queue.turn === undefined) this.#gate.afterTurn(queue);
    if (this.#betweenTurns !== undefined && !work.object.gone) this.#hold(queue, work, this.#betweenTurns);
    queue.pump();
  }

  /** Runs the close hook of a copy that this host has given up, after any turn that its queue is still in. */
  closeCopy(object: LiveObject, reason: CloseReason): void {
    const { onClose } = object.blueprint.hooks;
    if (onClose === undefined || object.blank || object.arrival !== undefined) return;
    const { clock, log } = this.uplink;
    const finish = ({ failed, error }: ObjectTurn): void => {
      // A hook that serves every reason may try a call, which this copy is right to refuse.
      if (failed && !hasCode(error, "Closed"))
        log.error({ key: object.key, handler: "onClose", err: error }, "a handler threw");
    };
    const close = (): void => {
      const work = { object, name: "onClose", perform: (self: TurnSelf) => onClose(self, reason), finish };
      const turn = this.#newTurn(work, clock.now());
      turn.begin(new TurnSelf(turn, object));
      if (turn.ended) return;
      const ended = new Promise<void>((resolve) => turn.afterwards(resolve));
      this.closing.add(ended);
      void ended.then(() => this.closing.delete(ended));
    };
    if (object.queue.turn === undefined) close();
    else object.queue.turn.afterwards(close);
  }

  /** Ends a queue whose root has gone. */
  endQueue(queue: ObjectQueue): void {
    this.#awaitingLease.delete(queue);
    queue.stop("gone");
    this.uplink.agenda.clear(queue.idleAlarm);
    this.uplink.agenda.clear(queue.checkpointAlarm);
  }

  #newTurn(work: ObjectWork, now: number): ObjectTurn {
    const { vitals } = this.#services;
    vitals.working++;
    vitals.turns++;
    return new Turn(this, work, now);
  }

  /** Flushed at once, since the point is to be heard before the process dies. */
  #trace({ startedAt, work: { object } }: ObjectTurn, running: boolean): void {
    if (startedAt >= object.queue.tracedUntil || object.queue.phase === "gone") return;
    this.uplink.link.send({ case: "trace", value: { slot: object.slot, running } });
    this.uplink.link.flush();
  }

  /** Lets the test kit come between two turns. */
  #hold(queue: ObjectQueue, after: ObjectWork, betweenTurns: BetweenTurns): void {
    const { root, objects } = queue;
    if (queue.isHeld || queue.phase !== "running" || objects.some((each) => each.blueprint.policy === "pinned")) return;
    if (root.blueprint.selfTimed ? root.safePoint !== "continued" : after.repeatsAfterMove) return;
    const pause = betweenTurns(root.key);
    queue.isHeld = pause !== undefined;
    void pause?.then(() => {
      queue.isHeld = false;
      queue.pump();
    });
  }
}
