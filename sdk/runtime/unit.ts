import type { Run } from "../../proto/gen/handover/app/v1/app_pb.ts";
import { Alarm } from "./agenda.ts";
import type { CheckpointAlarm } from "./checkpoints.ts";
import { answerFreeze, mayStop, type PendingFreeze, restsAtSafePoint, safePointOutcome } from "./freeze.ts";
import type { LiveObject } from "./live-object.ts";
import { Message } from "./message.ts";
import type { Runtime } from "./runtime.ts";
import type { Timer } from "./timers.ts";
import { beginInTrace } from "./tracing.ts";
import { Turn, type Work } from "./turn.ts";

/** How long a blank object waits to be created. */
const blankMs = 10_000;

/** One queue of turns: an object alone, or a SpotWide Spot with its members. */
export class Unit {
  readonly runtime: Runtime;
  readonly root: LiveObject;
  /** The objects besides the root, by key. */
  members: Map<string, LiveObject> | undefined = undefined;
  phase: "loaded" | "running" | "frozen" | "gone" = "loaded";
  turn: Turn | undefined = undefined;
  freeze: PendingFreeze | undefined = undefined;
  answeredAttempt: number = -1;
  /** It has crashed before, so until then its turns are reported. */
  tracedUntil: number = -Infinity;
  /** An Instance Spot's first message has yet to run. */
  awaitsFirst: boolean = false;
  checkpoint: CheckpointAlarm | undefined = undefined;
  /** A checkpoint is to be taken before the next turn. */
  checkpointDue: boolean = false;
  lastTurnAt: number = 0;

  /** Hooks. They come before any message, tick or freeze, and so are never left behind. */
  #chores: Work[] | undefined;
  #ticks: Timer[] | undefined;
  #runs: (Run | Work)[] | undefined;
  #tickedLast = false;
  #pumping = false;
  #held = false;
  #idle: IdleAlarm | undefined;

  constructor(runtime: Runtime, root: LiveObject) {
    this.runtime = runtime;
    this.root = root;
  }

  get objects(): LiveObject[] {
    return this.members === undefined ? [this.root] : [this.root, ...this.members.values()];
  }

  holds(key: string): boolean {
    return this.root.key === key || this.members?.has(key) === true;
  }

  /** Takes a message, or a client's calls. A freeze drops both, and those who keep them hand them over again. */
  accept(run: Run | Work): void {
    if (this.phase !== "running") return drop(run);
    (this.#runs ??= []).push(run);
    this.pump();
  }

  addChore(chore: Work): void {
    (this.#chores ??= []).push(chore);
  }

  addTick(timer: Timer): void {
    (this.#ticks ??= []).push(timer);
  }

  /** Takes an object out, and gives what was waiting for it to its `next` unit. */
  release(object: LiveObject, next?: Unit): void {
    this.members?.delete(object.key);
    for (const chore of this.#chores ?? []) if (chore.object === object) next?.addChore(chore);
    for (const timer of this.#ticks ?? []) if (timer.object === object) next?.addTick(timer);
    this.#chores = this.#chores?.filter((chore) => chore.object !== object);
    this.#ticks = this.#ticks?.filter((timer) => timer.object !== object);
    if (object === this.root) this.stop("gone");
  }

  start(): void {
    this.phase = "running";
    this.answeredAttempt = -1;
    this.lastTurnAt = this.runtime.clock.now();
    this.watchIdleness();
  }

  stop(phase: "frozen" | "gone"): void {
    this.phase = phase;
    this.#runs?.forEach(drop);
    this.#runs = undefined;
    this.runtime.agenda.clear(this.#idle);
    // A frozen unit may run again, and one that is frozen time after time must not keep missing its moment.
    if (phase === "gone") this.runtime.agenda.clear(this.checkpoint);
  }

  /** Takes turns until one is left running or there is nothing to do. */
  pump(): void {
    if (this.#pumping) return;
    this.#pumping = true;
    try {
      while (this.turn === undefined && this.phase === "running" && this.#step());
    } finally {
      this.#pumping = false;
    }
  }

  /** Lets the test kit come between two turns. */
  pause(after: Work): void {
    const { root } = this;
    if (this.#held || this.phase !== "running" || this.objects.some(({ blueprint }) => blueprint.policy === "pinned"))
      return;
    // A move runs hooks, and makes a join ask for approval again, so moving after those would never end.
    const wouldRepeat = after.finish === undefined || after.name === "$approve";
    if (root.blueprint.selfTimed ? root.safePoint !== "continued" : wouldRepeat) return;
    const pause = this.runtime.betweenTurns?.(root.key);
    this.#held = pause !== undefined;
    void pause?.then(() => {
      this.#held = false;
      this.pump();
    });
  }

  watchIdleness(): void {
    const { root, runtime } = this;
    const afterMs = root.blank ? (root.wasInUse ? undefined : blankMs) : root.blueprint.idleMs;
    if (afterMs === undefined) {
      runtime.agenda.clear(this.#idle);
      this.#idle = undefined;
      return;
    }
    const now = runtime.clock.now();
    if (this.turn === undefined && now >= this.lastTurnAt + afterMs) {
      if (root.blank) root.retireBy("$expire");
      else if (!this.objects.some(isWakeful) && !keepsSeat(root, now))
        runtime.link.send({ case: "idle", value: { unit: root.slot } });
    }
    const next = this.lastTurnAt + afterMs;
    runtime.agenda.set((this.#idle ??= new IdleAlarm(this)), next > now ? next : now + afterMs);
  }

  /** Returns whether there may be more to do. */
  #step(): boolean {
    const { runtime, root } = this;
    if (!this.#chores?.length) {
      if (this.freeze !== undefined && mayStop(this, this.freeze)) {
        answerFreeze(this, this.freeze);
        return true;
      }
      if (this.checkpointDue) runtime.checkpoints.take(this);
      if (this.#held) return false;
      if (!this.#runs?.length && !this.#ticks?.length && root.safePoint === undefined) return false;
    }
    const now = runtime.clock.now();
    if (restsAtSafePoint(this) || !runtime.residents.isLeased(this, now)) return false;
    const work = this.#chores?.shift() ?? safePointOutcome(root) ?? this.#nextInQueue();
    if (work !== undefined) beginInTrace(new Turn(this, work, now));
    return true;
  }

  /** Ticks and messages alternate, so that neither can starve the other. */
  #nextInQueue(): Work | undefined {
    this.#tickedLast = !!this.#ticks?.length && !(this.#tickedLast && this.#runs?.length);
    if (this.#tickedLast) return this.#ticks?.shift()?.takeTick();
    const run = this.#runs?.shift();
    if (run === undefined || "perform" in run) return run?.object.gone ? undefined : run;
    const object = this.runtime.residents.object(run.slot);
    return object && new Message(object, run);
  }
}

function drop(run: Run | Work): void {
  if ("perform" in run) run.onDropped?.();
}

/** It has work that needs no caller. */
export function isWakeful({ blank, timers, joins, roster, safePoint, sessions }: LiveObject): boolean {
  // A blank object expires only on a host.
  if (blank || sessions?.outlets.size) return true;
  return !!timers?.size || joins !== undefined || roster?.closing === true || safePoint !== undefined;
}

/** Time stands still in the store, so a seat that was parked would be kept long past its end. */
function keepsSeat({ roster }: LiveObject, now: number): boolean {
  return [...(roster?.seats.values() ?? [])].some(({ expiresAt }) => expiresAt > now);
}

class IdleAlarm extends Alarm {
  readonly #unit: Unit;

  constructor(unit: Unit) {
    super();
    this.#unit = unit;
  }

  ring(): void {
    this.#unit.watchIdleness();
  }
}
