import { HandoverError } from "../../common/error.ts";
import { idOfKey } from "../../common/key.ts";
import type { Call } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { Recovery } from "../api/self.ts";
import type { Codec } from "../codec/index.ts";
import { ignore } from "../link/calls.ts";
import type { Held } from "../link/held.ts";
import type { Uplink } from "../link/uplink.ts";
import type { Blueprint, Callback } from "./blueprint.ts";
import { CallSource } from "./call-source.ts";
import type { Catalogue } from "./catalogue.ts";
import { type QueueDriver, TurnQueue } from "./queue.ts";
import type { KeptField } from "./reshape.ts";
import type { Stamp } from "./stamp.ts";
import { isBug } from "./thrown.ts";
import { isPromise, type Tally, type Turn, type Work } from "./turn.ts";
import type { Vitals } from "./vitals.ts";

// An object, and the `self` that its turns see.

export type ObjectQueue = TurnQueue<TurnSelf>;
export type ObjectTurn = Turn<TurnSelf>;
export type ObjectWork = Work<TurnSelf>;

/** How an object's state gets into the store, ahead of what the object says. */
export interface OutputGate {
  /**
   * Releases `held` once the store has the queue's state as it is now. What is urgent has the state captured in
   * mid-turn, if the turn goes on to wait, and the turn then counts as started. The rest waits for the end of the turn.
   */
  hold(queue: ObjectQueue, held: Held, isUrgent?: boolean): void;
  /** Releases `held` after all that the queue has at the gate. It tells nothing of the state, so it needs no capture. */
  follow(queue: ObjectQueue, held: Held): void;
  /** The store has left a write of the queue unanswered for so long that it must be away. */
  isStalled(queue: ObjectQueue): boolean;
  /** Takes back the one turn that has ended since the last capture. Returns false unless the queue is confirmed. */
  undoTurn(queue: ObjectQueue, error: HandoverError): boolean;
  /** Has the queue's changes saved soon. */
  checkpoint(queue: ObjectQueue): void;
  /** Saves in mid-turn, and resolves once the store has it. */
  save(object: LiveObject): Promise<void>;
  /** Notes in the store that the object has not started, so that a crash does not bring it back as if it had. */
  noteBlank(object: LiveObject): void;
}

/** What an object uses of its app. Nothing in it leads to another object. */
export interface Services {
  readonly uplink: Uplink;
  readonly catalogue: Catalogue;
  readonly gate: OutputGate;
  readonly vitals: Vitals;
  /** Milliseconds since 1970. */
  readonly dateNow: () => number;
  /** The object has been given a copy in place of `oldState`. */
  readonly renewLocal: (object: LiveObject, oldState: unknown) => void;
  /** Runs code of the app's that takes no turn, so that a hang or a stray error in it is still blamed on its object. */
  readonly runAside: (work: ObjectWork & { perform(): void }) => void;
  readonly callFrom: (object: LiveObject, call: Call, codec: Codec, signal?: AbortSignal) => Promise<unknown>;
}

/** How an object came to this host. */
export interface Arrival {
  readonly cause: "moved" | "parked" | "crashed";
  /** A User Spot's members as the store lists them, unless it moved. */
  readonly members: readonly string[];
  /** It has come from an export, so another copy may have gone on from the same image. */
  readonly imported?: boolean;
}

/** An Actor or Spot in this app's memory. What most objects lack stays undefined, to keep an idle one small. */
export class LiveObject {
  readonly services: Services;
  readonly slot: number;
  readonly key: string;
  readonly blueprint: Blueprint;
  readonly generation: number;
  epoch: number = 0;
  queue: ObjectQueue;
  /** The key of its Spot, or empty. */
  spot: string = "";
  /** Its record exists, but nothing has started it yet. */
  blank: boolean = true;
  /** The store may hold an image from when it was blank. */
  storedBlank: boolean = false;
  /** It crashed before its first checkpoint, so it is kept until it can start again and be told. */
  wasInUse: boolean = false;
  /** No longer this app's: whatever it still does goes nowhere. */
  gone: boolean = false;
  state: unknown = undefined;
  local: unknown = undefined;
  /** It has had a turn since its last checkpoint. */
  changed: boolean = false;
  /** When the first of those turns ended, in whole milliseconds. */
  changedAt: number = 0;
  /** Another object of its queue may hold some of its state, so any turn of the queue can change it. */
  lent: boolean = false;
  /** Its `onCreate` or `onStart` is running. What it has by then is no state to come back to. */
  isStarting: boolean = false;
  /** last-image.ts reads and writes it. */
  lastImage: Uint8Array | string | undefined = undefined;
  /** `lastImage` was made from the state that it has in memory here. */
  wasCaptured: boolean = false;
  /** The store has `lastImage`, or is about to. */
  isStored: boolean = false;
  /** Set once it has started. */
  stamp: Stamp | undefined = undefined;
  /** The fields of its state that only another release knows. */
  keptFields: KeptField[] | undefined = undefined;
  /** Why its state was last saved without some values, or not at all. */
  flaw: string | undefined = undefined;
  /** Set until the object is opened. */
  arrival: Arrival | undefined = undefined;
  recovered: Recovery | undefined = undefined;
  /** The outcome of a safe point, until it has been delivered. */
  safePoint: "continued" | "relocated" | undefined = undefined;
  /** What features keep with it. Each reaches its own through an Attachment. */
  attachments: unknown[] | undefined = undefined;
  /** The parts of its image that a later release wrote. They go into its next image as they came. */
  unknownParts: Record<string, unknown> | undefined = undefined;

  /** Given a driver in place of a queue, the object is the root of a new queue. */
  constructor(
    services: Services,
    blueprint: Blueprint,
    named: { slot: number; key: string; generation: number },
    queue: ObjectQueue | QueueDriver<TurnSelf>,
  ) {
    this.services = services;
    this.slot = named.slot;
    this.key = named.key;
    this.generation = named.generation;
    this.blueprint = blueprint;
    this.queue = queue instanceof TurnQueue ? queue : new TurnQueue(queue, this);
  }

  get id(): string {
    return idOfKey(this.key);
  }

  get uplink(): Uplink {
    return this.services.uplink;
  }
}

/** The `self` of one object in one turn. The interfaces in api/self.ts describe it, and features add most of it. */
export class TurnSelf extends CallSource {
  readonly turn: ObjectTurn;
  readonly object: LiveObject;
  readonly #timeouts: number;

  constructor(turn: ObjectTurn, object: LiveObject) {
    super();
    this.#timeouts = turn.timeouts;
    this.turn = turn;
    this.object = object;
  }

  get #isValid(): boolean {
    return !this.turn.ended && this.#timeouts === this.turn.timeouts;
  }

  /** Runs a handler or hook of the app's within the turn's time. */
  runCallback(name: string, callback: Callback, first: unknown, second: unknown): unknown {
    const { turn, object } = this;
    const self = this.#timeouts === turn.timeouts ? this : new TurnSelf(turn, object);
    const tally = object.services.vitals.countRun(object.blueprint, name);
    if (turn.runningCallbacks++ === 0) turn.tally = object.queue.lastTally = tally;
    let result: unknown;
    try {
      result = callback(self, first, second);
    } catch (caught) {
      self.#threw(tally, caught);
      throw caught;
    }
    if (isPromise(result)) return self.#follow(tally, result);
    turn.runningCallbacks--;
    return result;
  }

  #follow(tally: Tally, result: PromiseLike<unknown>): Promise<unknown> {
    return this.turn.follow(
      result,
      () => this.#isValid && this.turn.runningCallbacks--,
      (caught) => this.#threw(tally, caught),
    );
  }

  #threw(tally: Tally, caught: unknown): void {
    const { turn, object } = this;
    // A turn that has timed out was counted then.
    if (!this.#isValid) return;
    turn.runningCallbacks--;
    const isCounted = turn.isSlow && turn.tally === tally;
    // The calls of a copy that this host has given up fail through no fault of its code.
    const isCutOff = object.gone && caught instanceof HandoverError;
    if (isBug(caught) && !isCounted && !isCutOff) object.services.vitals.countError(object.queue, tally, caught);
  }

  /** The object, while its turn lasts. */
  get live(): LiveObject {
    if (this.#isValid) return this.object;
    const where = `${this.turn.work.name} of ${JSON.stringify(this.object.key)}`;
    throw new HandoverError(
      "TurnEnded",
      `\`self\` was used after the turn ${where} had ended or timed out; await the work, or use self.background`,
    );
  }

  get uplink(): Uplink {
    return this.object.services.uplink;
  }

  get catalogue(): Catalogue {
    return this.object.services.catalogue;
  }

  get type(): string {
    return this.object.blueprint.type;
  }

  get id(): string {
    return this.object.id;
  }

  get generation(): number {
    return this.object.generation;
  }

  get epoch(): number {
    return this.live.epoch;
  }

  get state(): unknown {
    return this.live.state;
  }

  set state(state: unknown) {
    this.live.state = state;
  }

  get local(): unknown {
    const { live } = this;
    return (live.local ??= live.blueprint.local?.({ type: this.type, id: this.id, state: live.state }));
  }

  get recovered(): Recovery | undefined {
    return this.live.recovered;
  }

  get messageId(): string {
    const { turn } = this;
    if (typeof turn.messageId !== "string") turn.messageId = turn.messageId?.() ?? this.uplink.newId();
    return turn.messageId;
  }

  now(): number {
    return this.object.services.dateNow();
  }

  start(call: Call, codec: Codec, signal?: AbortSignal): Promise<unknown> {
    return this.object.services.callFrom(this.object, call, codec, signal);
  }

  override originFor(key: string, waitsForTurn: boolean): number {
    const { live } = this;
    if (live.gone) throw new HandoverError("Closed", `${JSON.stringify(live.key)} is no longer on this host`);
    if (waitsForTurn && live.queue.holds(key)) {
      throw new HandoverError(
        "SelfRequest",
        `${JSON.stringify(key)} shares this turn's queue, so it could never answer; use send or call`,
      );
    }
    return live.slot;
  }

  override isMemberOf(key: string): boolean {
    return this.object.spot === key;
  }

  override track<Value>(promise: Promise<Value>): Promise<Value> {
    if (this.#isValid) this.turn.hold(promise);
    else promise.catch(ignore);
    return promise;
  }

  save(): Promise<void> {
    const { live } = this;
    this.turn.saved = true;
    return this.track(live.services.gate.save(live));
  }
}
