import { HandoverError } from "../../common/error.ts";
import type { Lease } from "../../proto/gen/handover/app/v1/app_pb.ts";
import type { CloseReason } from "../api/self.ts";
import { hasCode } from "../link/calls.ts";
import type { Uplink } from "../link/uplink.ts";
import { Refusal } from "../refuse.ts";
import { detachStates } from "./changes.ts";
import { markChanged } from "./checkpoints.ts";
import { durabilityOf } from "./durability.ts";
import { features } from "./feature.ts";
import { hurryTurn, mayStop, restsAtSafePoint, stopIfClear } from "./freeze.ts";
import type { Gate } from "./gate.ts";
import { logThrown } from "./hooks.ts";
import { tellArrival } from "./lifecycle.ts";
import { LiveObject, type ObjectQueue, type ObjectTurn, type ObjectWork, type Services, TurnSelf } from "./object.ts";
import type { QueueDriver } from "./queue.ts";
import { safePointOutcome } from "./safe-points.ts";
import { StateWatch } from "./state-watch.ts";
import { inContextOf } from "./turn-context.ts";
import { Turn, type Supervisor } from "./turn.ts";
import { beginInTrace } from "./turn-spans.ts";
import { type WatchCallbacks, Witness } from "./witness.ts";

/**
 * Called with the key of a unit's root whenever it could move: after each message and tick, or at a safe point. The
 * unit takes no further one until the promise settles, but it can be frozen. The test kit moves it meanwhile.
 */
export type BetweenTurns = (key: string) => Promise<void> | undefined;

export interface Oversight {
  readonly longTurnMs: number;
  readonly betweenTurns?: BetweenTurns;
  readonly watchCallbacks?: WatchCallbacks;
}

/** Decides what each queue does next, and runs its turns while the host's lease holds. */
export class TurnScheduler implements QueueDriver<TurnSelf>, Supervisor<TurnSelf> {
  readonly uplink: Uplink;
  readonly longTurnMs: number;
  readonly witness: Witness;
  readonly stateWatch: StateWatch | undefined;
  /** The close hooks that are under way. */
  readonly closing: Set<Promise<void>> = new Set();
  readonly #services: Services;
  readonly #gate: Gate;
  readonly #betweenTurns: BetweenTurns | undefined;
  #leasedUntil = -Infinity;
  #playsUntil = -Infinity;
  #awaitingLease = new Set<ObjectQueue>();

  constructor(services: Services, gate: Gate, { longTurnMs, betweenTurns, watchCallbacks }: Oversight) {
    this.uplink = services.uplink;
    this.longTurnMs = longTurnMs;
    this.witness = new Witness(services.uplink, watchCallbacks);
    this.stateWatch = services.catalogue.isStrict ? new StateWatch(services) : undefined;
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
      if (queue.freeze !== undefined && mayStop(queue, queue.freeze)) {
        for (const feature of features) feature.stopping?.(root);
        this.stateWatch?.check(queue);
        return stopIfClear(queue, queue.freeze, this.#gate);
      }
      if (queue.isHeld || (!queue.hasTicksOrMessages && root.safePoint === undefined)) return false;
    }
    if (restsAtSafePoint(queue)) return false;
    const now = this.uplink.clock.now();
    if (now > this.#leasedUntil && (now > this.#playsUntil || durabilityOf(queue) !== "real-time")) {
      this.#awaitingLease.add(queue);
      return false;
    }
    if (!this.#gate.admitsTurn(queue, now) || !this.witness.admitsTurn(queue, now)) return false;
    const work = queue.takeChore() ?? safePointOutcome(root) ?? queue.takeTickOrMessage();
    if (work === undefined) return true;
    this.stateWatch?.check(queue);
    if (!this.#gate.beforeTurn(queue, work)) return false;
    const turn = (queue.turn = this.#newTurn(work, now));
    queue.lastWorkName = work.name;
    this.#begin(turn);
    this.#services.vitals.countEffort(queue, turn, (turn.ended ? turn.endedAt : this.uplink.clock.now()) - now);
    hurryTurn(queue);
    return true;
  }

  timeoutMsOf({ work }: ObjectTurn): number {
    return work.object.blueprint.turnTimeoutMs;
  }

  /** A lease lapses while the store is away, and then a turn may be waiting for it through another unit. */
  waitsForStore(queue: ObjectQueue, now: number): boolean {
    return now > this.#leasedUntil || this.#gate.isStalled(queue);
  }

  onOverdue(turn: ObjectTurn): Error | undefined {
    const { work, startedAt } = turn;
    const { object, name } = work;
    // A turn that waits for a store that is away has done nothing wrong.
    if (this.#gate.isStalled(object.queue)) return undefined;
    const elapsedMs = Math.round(this.uplink.clock.now() - startedAt);
    const error = new HandoverError(
      "DeadlineExceeded",
      `the turn ${name} of ${JSON.stringify(object.key)} had not ended after ${elapsedMs} ms`,
    );
    this.#services.vitals.timedOutTurns++;
    // A host that is stopping cuts turns short that have done nothing wrong.
    if (elapsedMs >= this.timeoutMsOf(turn)) this.#services.vitals.countSlow(object.queue, turn, elapsedMs);
    this.uplink.log.error({ key: object.key, handler: name, err: error }, "a turn has timed out");
    if (!object.gone) detachStates(object);
    return error;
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
    }
    if (work.finish !== undefined) work.finish(turn);
    else if (turn.failed && !(turn.error instanceof Refusal)) logThrown(work.object, work.name, turn.error);
    if (turn.startsMore && queue.turn === undefined) {
      this.#gate.check(queue);
      markChanged(work.object);
    }
    turn.runAfterwards();
    if (queue.turn === undefined) this.#gate.afterTurn(queue);
    if (queue.turn === undefined) this.stateWatch?.note(queue);
    if (queue.turn === undefined) for (const feature of features) feature.turnEnded?.(turn);
    if (this.#betweenTurns !== undefined && !work.object.gone) this.#hold(queue, work, this.#betweenTurns);
    queue.pump();
  }

  /** Runs the close hook of a copy that this host has given up, after any turn that its queue is still in. */
  closeCopy(object: LiveObject, reason: CloseReason): void {
    const { onClose } = object.blueprint.hooks;
    if (object.blank || object.arrival !== undefined) return;
    if (onClose === undefined) return this.stateWatch?.keepCopy(object);
    const { clock, log } = this.uplink;
    const finish = ({ failed, error }: ObjectTurn): void => {
      this.stateWatch?.keepCopy(object);
      // A hook that serves every reason may try a call, which this copy is right to refuse.
      if (failed && !hasCode(error, "Closed"))
        log.error({ key: object.key, handler: "onClose", err: error }, "a handler threw");
    };
    const close = (): void => {
      const work = { object, name: "onClose", perform: (self: TurnSelf) => onClose(self, reason), finish };
      const turn = this.#newTurn(work, clock.now());
      this.#begin(turn);
      if (turn.ended) return;
      const ended = new Promise<void>((resolve) => turn.afterwards(resolve));
      this.closing.add(ended);
      void ended.then(() => this.closing.delete(ended));
    };
    if (object.queue.turn === undefined) close();
    else object.queue.turn.afterwards(close);
  }

  /** `local` was built on the state that the object gives up, so the app's hooks renew it as they do in a move. */
  renewLocal(object: LiveObject, state: unknown): void {
    const { blueprint, local, epoch, queue } = object;
    if (local === undefined) return;
    object.local = undefined;
    // The `onClose` of an object that is being destroyed has had its turn.
    if (queue.turn?.retires === true && queue.turn.work.object === object) return;
    const oldCopy = new LiveObject(this.#services, blueprint, object, this);
    this.closeCopy(Object.assign(oldCopy, { state, local, epoch, blank: false, gone: true }), "moved");
    // An `onArrive` that is itself the reason would be the reason again, without end.
    const isOwnFault = queue.lastWorkName === "onArrive" && queue.phase === "running";
    if (!isOwnFault && !object.blank && !object.isStarting) tellArrival(object, "moved");
  }

  runAs(work: ObjectWork, action: () => void): void {
    // Entering a context counts as a callback of nobody's, so the witness has to come after it.
    inContextOf(work, () => {
      this.witness.enter(work);
      action();
      this.witness.leave();
    });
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

  #begin(turn: ObjectTurn): void {
    this.runAs(turn.work, () => beginInTrace(new TurnSelf(turn, turn.work.object)));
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
