import type { Failure } from "../../common/error.ts";
import type { Image } from "../../proto/gen/handover/app/v1/app_pb.ts";
import type { Call, TypeInfo } from "../../proto/gen/handover/model/v1/model_pb.ts";
import { detachPayload, shortQueue } from "../routing/detach.ts";
import type { PendingCall, Sender } from "../routing/lane.ts";
import { type Life, loading, type Purpose } from "./life.ts";

/** A message that an object has accepted and not run. */
export interface Mail {
  readonly to: Resident;
  /** The incarnation that awaits the reply. */
  readonly caller: string;
  readonly call: Call;
  readonly isFirst: boolean;
}

/** The right to stop a unit, commit it and give it back. `Lives` makes one for each taking, and ignores a stale one. */
export interface Token {
  readonly unit: Unit;
  readonly purpose: Purpose;
  /** For a leave, the Actor that changes Spots. It may be the unit's root. */
  readonly member: Resident | undefined;
  readonly listener: TokenListener;
}

/**
 * Hears the answer to a token's stop or interruption, once. Without a failure, the unit has stopped or, after an
 * interruption, is now held by this token. After a failure the unit runs or is gone, and the token is to be released.
 */
export type TokenListener = (failed: Failure | undefined, token: Token) => void;

export interface Identity {
  readonly key: string;
  readonly generation: number;
  readonly epoch: number;
  readonly spot: string;
}

/** An object on this host. */
export class Resident implements Sender {
  readonly slot: number;
  readonly key: string;
  readonly type: TypeInfo;
  readonly generation: number;
  epoch: number;
  spot: string;
  unit: Unit;
  /** A message in the mailbox may end the object, so nothing is accepted behind it. */
  mayRetire = false;
  /** A User Spot that has a record and has not been created. */
  isBlank = false;
  /** The object is known to have started, so a failed creation can no longer end it. */
  hasStarted = false;
  outbound: Set<PendingCall> | undefined;
  unanswered = 0;
  /** Its newest checkpoint, until the store has it. */
  unsavedImage: Image | undefined;
  /** The incarnation that called it last. */
  lastCaller: string | undefined;
  /** The size of its latest image, or 0 before the first. */
  imageBytes = 0;

  /** Without `unit`, it is the root of a new one. */
  constructor(slot: number, type: TypeInfo, { key, generation, epoch, spot }: Identity, unit?: Unit) {
    this.slot = slot;
    this.key = key;
    this.type = type;
    this.generation = generation;
    this.epoch = epoch;
    this.spot = spot;
    this.unit = unit ?? new Unit(this);
    if (unit !== undefined) (unit.members ??= new Set()).add(this);
  }

  get isSettling(): boolean {
    return this.unit.life.phase === "settling";
  }
}

/** One queue of turns: an object alone, or a SpotWide Spot with its members. It moves as a whole. */
export class Unit {
  readonly root: Resident;
  members: Set<Resident> | undefined;
  /** Only `Lives` changes it. */
  readonly life: Life<Token> = loading;
  mailbox: Mail[] = [];
  mailboxBytes = 0;
  /** How much of the mailbox the app has been handed. */
  handed = 0;
  handedBytes = 0;
  /** Members that wait to leave until an earlier leave has ended, oldest first. Calling one lets it set out. */
  leavers: Set<() => void> | undefined;
  /** How many members have joined, so that a recount can tell that its list is out of date. */
  joins = 0;
  /** Until this time, a crash counts against a unit that has crashed before. */
  stableAtMs = 0;

  constructor(root: Resident) {
    this.root = root;
  }

  /** The root first. */
  objects(): Resident[] {
    return this.members === undefined ? [this.root] : [this.root, ...this.members];
  }

  get isPinned(): boolean {
    return this.objects().some(({ type }) => type.pinned);
  }

  get isGone(): boolean {
    return this.life.phase === "gone";
  }

  /** What is to leave has no call in flight and no change under way. This can end at any time, when a held call is sent. */
  get isQuiet(): boolean {
    const { holder, changes, isHurried } = this.life;
    if (holder?.member !== undefined) return holder.member.unanswered === 0;
    return changes === 0 && (isHurried || this.objects().every(({ unanswered }) => unanswered === 0));
  }

  push(mail: Mail): void {
    if (this.mailbox.length >= shortQueue) detachPayload(mail.call);
    this.mailbox.push(mail);
    this.mailboxBytes += mail.call.payload.length;
    if (mail.call.mayRetire) mail.to.mayRetire = true;
  }

  /** Like `push`, but ahead of a message that may end the root. The app must not have been handed that message yet. */
  pushBeforeEnd(mail: Mail): void {
    const end = this.root.mayRetire ? this.mailbox.findIndex(({ to, call }) => to === this.root && call.mayRetire) : -1;
    this.push(mail);
    if (end >= 0) this.mailbox.splice(end, 0, this.mailbox.pop() as Mail);
  }

  /**
   * Removes one object's mail. Only for a unit that is frozen or was never opened, so that the app holds none of its
   * mail.
   */
  takeMailOf(object: Resident): Mail[] {
    const taken = this.mailbox.filter(({ to }) => to === object);
    this.mailbox = this.mailbox.filter(({ to }) => to !== object);
    for (const { call } of taken) this.mailboxBytes -= call.payload.length;
    return taken;
  }
}
