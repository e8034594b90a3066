import type { Image } from "../../proto/gen/handover/app/v1/app_pb.ts";
import type { Call, TypeInfo } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { PendingCall } from "../routing/lane.ts";
import type { Stop } from "./freezer.ts";
import { detachPayload, shortQueue } from "../routing/detach.ts";

/** A message that an object has accepted and not run. */
export interface Mail {
  readonly to: Resident;
  /** The incarnation that awaits the reply. */
  readonly caller: string;
  readonly call: Call;
  readonly isFirst: boolean;
}

export interface Identity {
  readonly key: string;
  readonly generation: number;
  readonly epoch: number;
  readonly spot: string;
}

/** An object on this host. */
export class Resident {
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
  /** It is known to have started, so no creation can end it. */
  hasStarted = false;
  /** Its unsettled calls, and how many of them no host has accepted or refused. */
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
}

/** One queue of turns: an object alone, or a SpotWide Spot with its members. It moves as a whole. */
export class Unit {
  readonly root: Resident;
  members: Set<Resident> | undefined;
  /** A "stopping" unit has been asked to freeze, and takes turns and messages until it says that it has. */
  phase: "loading" | "running" | "stopping" | "frozen" | "gone" = "loading";
  mailbox: Mail[] = [];
  mailboxBytes = 0;
  /** How much of the mailbox the app has been handed. */
  handed = 0;
  handedBytes = 0;
  /** A move, a join or a parking has the unit to itself. */
  isTaken = false;
  /** What has taken it is a join or leave of one of its objects, so others may still join it. */
  isLosingMember = false;
  /** The joins and leaves of members that wait for that one to end, oldest first. Each sets out when it is called. */
  leavers: Set<() => void> | undefined;
  /** A drain's wait for a safe point has given way to a member that leaves, and this takes it up again. */
  askAgain: (() => boolean) | undefined;
  /** Joins into it and destructions within it that are under way. It cannot leave as a whole until they end. */
  changes = 0;
  joins = 0;
  /** The unit, or the one member, whose record may be changing right now. */
  committing: "unit" | Resident | undefined;
  stop: Stop | undefined;
  /** False once a closing host has given up on the calls that it has in flight. */
  awaitsAnswers = true;
  /** Until then, a crash counts against a unit that has crashed before. */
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

  /** Nothing stands in the way of moving or parking it as a whole. */
  get isFree(): boolean {
    return this.phase === "running" && !this.isTaken && this.changes === 0;
  }

  push(mail: Mail): void {
    if (this.mailbox.length >= shortQueue) detachPayload(mail.call);
    this.mailbox.push(mail);
    this.mailboxBytes += mail.call.payload.length;
    if (mail.call.mayRetire) mail.to.mayRetire = true;
  }

  /** Like `push`, but ahead of a message that may end the root. The app must not hold that one yet. */
  pushBeforeEnd(mail: Mail): void {
    const end = this.root.mayRetire ? this.mailbox.findIndex(({ to, call }) => to === this.root && call.mayRetire) : -1;
    this.push(mail);
    if (end >= 0) this.mailbox.splice(end, 0, this.mailbox.pop() as Mail);
  }

  /** Removes one object's mail. Only for a unit whose mail the app does not hold. */
  takeMailOf(object: Resident): Mail[] {
    const taken = this.mailbox.filter(({ to }) => to === object);
    this.mailbox = this.mailbox.filter(({ to }) => to !== object);
    for (const { call } of taken) this.mailboxBytes -= call.payload.length;
    return taken;
  }
}
