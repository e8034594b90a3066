import type { Freeze } from "../../proto/gen/handover/app/v1/app_pb.ts";
import type { Durability } from "../api/definition.ts";
import type { Alarm } from "../link/agenda.ts";
import type { AnySelf, Tally, Turn, Work } from "./turn.ts";

/** A Freeze whose answer is due, or the wait for a safe point that it has left standing. */
export interface PendingFreeze {
  readonly frame: Freeze;
  readonly deadline: number;
  /** A move of the whole unit is waiting for a safe point, even if `frame` is for a member that leaves meanwhile. */
  readonly awaitsSafePoint: boolean;
  readonly isAnswered: boolean;
  /** When the queue was ready to stop but for the store. */
  confirmingSince?: number;
  /** The queue runs on for as long as the objects that are to leave have sends without a receipt. */
  awaitsReceipts?: boolean;
}

export interface QueueDriver<Self extends AnySelf> {
  /** Does the next thing that is due between two turns. Returns whether there may be more to do. */
  step(queue: TurnQueue<Self>): boolean;
}

/** The app's side of a unit: an object alone, or a SpotWide Spot with its members, and the work that waits for a turn. */
export class TurnQueue<Self extends AnySelf> {
  readonly root: Self["object"];
  /** The objects besides the root, by key. */
  members: Map<string, Self["object"]> | undefined = undefined;
  phase: "loaded" | "running" | "frozen" | "gone" = "loaded";
  turn: Turn<Self> | undefined = undefined;
  freeze: PendingFreeze | undefined = undefined;
  answeredAttempt: number = -1;
  /** The unit has crashed before, so the sidecar is told when its code runs, until this time. */
  tracedUntil: number = -Infinity;
  /** An Instance Spot's first message has yet to run. */
  awaitsFirst: boolean = false;
  /** An object has read another's state, so from then on two of them may hold the same value. */
  mayShare: boolean = false;
  /** Worked out when it is needed. Whoever changes the queue's objects or their timers clears it. */
  durability: Durability | undefined = undefined;
  /** One of its objects has changed since the last capture. */
  isDirty: boolean = false;
  /** The turns that have ended since then, and how to take back what they did besides changing state. */
  uncapturedTurns: number = 0;
  undoings: (() => void)[] | undefined = undefined;
  captures: number = 0;
  /** The size of the last capture. */
  captureBytes: number = 0;
  /** These keep capturing to a bounded share of the host's time. */
  capturesRestUntil: number = 0;
  turnsRestUntil: number = 0;
  /** Its states are as a StateWatch last saw them, unless something has changed them outside a turn. */
  isWatched: boolean = false;
  /** The test kit has come between two turns. */
  isHeld: boolean = false;
  lastTurnAt: number = 0;
  /** What the running turn is for, or else the last one. */
  lastWorkName: string = "";
  /** Of the last turn that ran any of the app's code. */
  lastTally: Tally | undefined = undefined;
  /** What its turns have cost since efforts were last reported, and how many went wrong. */
  effort: number = 0;
  errors: number = 0;
  lastCost: number = 1;
  checkpointAlarm: Alarm | undefined = undefined;
  idleAlarm: Alarm | undefined = undefined;

  readonly #driver: QueueDriver<Self>;
  /** Hooks. They come before any message, tick or freeze, and so are never left behind. */
  #chores: Work<Self>[] | undefined;
  #ticks: Work<Self>[] | undefined;
  #messages: Work<Self>[] | undefined;
  #tickedLast = false;
  #pumping = false;

  constructor(driver: QueueDriver<Self>, root: Self["object"]) {
    this.#driver = driver;
    this.root = root;
  }

  get objects(): Self["object"][] {
    return this.members === undefined ? [this.root] : [this.root, ...this.members.values()];
  }

  get hasChores(): boolean {
    return !!this.#chores?.length;
  }

  get hasTicksOrMessages(): boolean {
    return !!this.#messages?.length || !!this.#ticks?.length;
  }

  holds(key: string): boolean {
    return this.root.key === key || this.members?.has(key) === true;
  }

  /** Takes a message, or a client's calls. A freeze drops both, and the sidecar or the gateway hands them over again. */
  accept(message: Work<Self>): void {
    if (this.phase !== "running") return message.onDropped?.();
    (this.#messages ??= []).push(message);
    this.pump();
  }

  addChore(chore: Work<Self>): void {
    (this.#chores ??= []).push(chore);
  }

  addTick(tick: Work<Self>): void {
    (this.#ticks ??= []).push(tick);
  }

  takeChore(): Work<Self> | undefined {
    return this.#chores?.shift();
  }

  /** Ticks and messages alternate, so that neither can starve the other. */
  takeTickOrMessage(): Work<Self> | undefined {
    this.#tickedLast = !!this.#ticks?.length && !(this.#tickedLast && this.#messages?.length);
    const work = (this.#tickedLast ? this.#ticks : this.#messages)?.shift();
    return work === undefined || work.object.gone || work.isVoid === true ? undefined : work;
  }

  /** Takes an object out, and gives its waiting hooks and ticks to its `next` queue. */
  release(object: Self["object"], next?: TurnQueue<Self>): void {
    this.members?.delete(object.key);
    this.durability = undefined;
    for (const chore of this.#chores ?? []) if (chore.object === object) next?.addChore(chore);
    for (const tick of this.#ticks ?? []) if (tick.object === object) next?.addTick(tick);
    this.#chores = this.#chores?.filter((chore) => chore.object !== object);
    this.#ticks = this.#ticks?.filter((tick) => tick.object !== object);
  }

  start(now: number): void {
    this.phase = "running";
    this.answeredAttempt = -1;
    this.lastTurnAt = now;
  }

  stop(phase: "frozen" | "gone"): void {
    this.phase = phase;
    this.#messages?.forEach((message) => message.onDropped?.());
    this.#messages = undefined;
  }

  /** Takes turns until one is left running or there is nothing to do. */
  pump(): void {
    if (this.#pumping) return;
    this.#pumping = true;
    try {
      while (this.turn === undefined && this.phase === "running" && this.#driver.step(this));
    } finally {
      this.#pumping = false;
    }
  }
}
