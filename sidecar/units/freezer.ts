import { type Failure, failure } from "../../common/error.ts";
import { limits } from "../../common/limits.ts";
import { Capture, type Frozen, type Image } from "../../proto/gen/handover/app/v1/app_pb.ts";
import type { TypeInfo } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { Host } from "../host.ts";
import type { Resident, Unit } from "./unit.ts";

export interface StopRequest {
  readonly capture: Capture;
  /** The one object that leaves, when the rest of the unit stays. */
  readonly member?: Resident;
  readonly readers?: TypeInfo[];
  readonly remainingMs?: number;
  /** Makes the same request anew, or returns false. Only a stop that has it can be interrupted. */
  readonly askAgain?: () => boolean;
}

/** Called once. Without a failure the unit is frozen and none of its calls is in flight. With one it runs, or is gone. */
export type StopListener = (failed: Failure | undefined) => void;

/** A request that a unit stop, from the asking until the unit runs again or has left. */
export interface Stop {
  /** When it was asked or, if it chooses its own moment, when it stopped. */
  pausedAtMs: number;
  readonly member: Resident | undefined;
  /** Its owner may hand the stop to another by replacing this. */
  listener: StopListener | undefined;
  /** By slot. Set once the unit is frozen. */
  images: ReadonlyMap<number, Image> | undefined;
  isReady: boolean;
  isWithdrawn: boolean;
  readonly askAgain: (() => boolean) | undefined;
  /** Runs once the app has answered, after the listener. */
  onInterrupted: (() => void) | undefined;
}

/** A frozen unit waits this long for answers to what it sent. Then it runs again, so that a dead peer cannot hold it. */
const answersMs = 500;

/** Stops units between turns, and lets them run again. */
export class Freezer {
  private attempts = 0;
  private readonly host: Host;

  constructor(host: Host) {
    this.host = host;
  }

  /** The unit has to be running. */
  stop(unit: Unit, { capture, member, readers, remainingMs, askAgain }: StopRequest, listener: StopListener): void {
    const pausedAtMs = this.host.scheduler.now();
    unit.phase = "stopping";
    unit.stop = {
      pausedAtMs,
      member,
      listener,
      images: undefined,
      isReady: false,
      isWithdrawn: false,
      askAgain,
      onInterrupted: undefined,
    };
    const value = {
      unit: unit.root.slot,
      attempt: ++this.attempts,
      capture,
      member: member?.slot,
      readers,
      remainingMs,
    };
    this.host.app.send({ case: "freeze", value });
  }

  /** Lets a unit run on, whether it is stopping or frozen. Its listener is not called. */
  thaw(unit: Unit): void {
    const { stop } = unit;
    if (stop === undefined || stop.isWithdrawn) return;
    stop.listener = undefined;
    if (unit.phase === "stopping") {
      stop.isWithdrawn = true;
      this.host.app.send({ case: "unfreeze", value: { unit: unit.root.slot } });
    } else if (unit.phase === "frozen") {
      unit.stop = undefined;
      const { member } = stop;
      // Only the one member can have changed, and a room may have thousands.
      const changed = member && (unit.members?.has(member) ? [unit.root, member] : [unit.root]);
      this.host.residents.open(unit, changed);
    }
  }

  /** Suspends a wait for a safe point, if there is one. In `then` the unit runs, unless it reached that point first. */
  interrupt(unit: Unit, then: () => void): boolean {
    const { stop } = unit;
    if (unit.phase !== "stopping" || stop?.askAgain === undefined || stop.isWithdrawn) return false;
    stop.onInterrupted = () => {
      if (unit.phase === "running") unit.askAgain = stop.askAgain;
      then();
    };
    this.host.app.send({ case: "freeze", value: { unit: unit.root.slot, capture: Capture.LATER } });
    return true;
  }

  /** Takes up the wait that `interrupt` suspended, or ends it if its move no longer wants the unit. */
  endInterruption(unit: Unit): void {
    const { askAgain } = unit;
    unit.askAgain = undefined;
    if (askAgain?.() === false) this.host.app.send({ case: "unfreeze", value: { unit: unit.root.slot } });
  }

  onFrozen(frozen: Frozen): void {
    const unit = this.host.residents.inSlot(frozen.unit)?.unit;
    const stop = unit?.stop;
    if (unit?.phase !== "stopping" || stop === undefined) return;
    this.onAnswer(unit, stop, frozen);
    stop.onInterrupted?.();
  }

  private onAnswer(unit: Unit, stop: Stop, { images, failure: failed }: Frozen): void {
    if (failed !== undefined) {
      unit.phase = "running";
      unit.stop = undefined;
      return stop.listener?.(failed);
    }
    unit.phase = "frozen";
    if (unit.root.type.selfTimed) stop.pausedAtMs = this.host.scheduler.now();
    unit.handed = unit.handedBytes = 0;
    stop.images = new Map(images.map((image) => [image.slot, image]));
    if (stop.isWithdrawn) {
      stop.isWithdrawn = false;
      return this.thaw(unit);
    }
    let bytes = 0;
    for (const image of images) {
      bytes += image.bytes.length;
      const object = this.host.residents.inSlot(image.slot);
      if (object !== undefined) this.host.residents.learnFrom(object, image);
    }
    if (bytes > limits.stateBytes) {
      return this.giveUp(
        unit,
        failure("StateTooLarge", `its state has ${bytes} bytes, and the limit is ${limits.stateBytes}`),
      );
    }
    this.reconsider(unit);
    if (unit.stop === stop && !stop.isReady) this.giveUpUnlessReady(unit, stop);
  }

  /** Something that a stop may be waiting for has happened. */
  reconsider(unit: Unit): void {
    const { stop } = unit;
    if (stop?.listener === undefined || stop.isReady) return;
    if (unit.phase === "gone") return this.tell(stop, failure("NotFound", `${unit.root.key} is no longer here`));
    if (unit.phase !== "frozen" || !isQuiet(unit)) return;
    stop.isReady = true;
    this.tell(stop, undefined);
  }

  private giveUpUnlessReady(unit: Unit, stop: Stop): void {
    this.host.scheduler.after(answersMs, () => {
      if (unit.stop !== stop || stop.isReady || unit.phase !== "frozen") return;
      this.giveUp(unit, failure("Busy", "a host has not answered what the unit sent to it"));
    });
  }

  private giveUp(unit: Unit, reason: Failure): void {
    const listener = unit.stop?.listener;
    this.thaw(unit);
    listener?.(reason);
  }

  private tell(stop: Stop, failed: Failure | undefined): void {
    const { listener } = stop;
    stop.listener = undefined;
    listener?.(failed);
  }
}

/** What leaves has no call in flight, and no change to it is under way. A held call can take off at any time. */
export function isQuiet(unit: Unit): boolean {
  const member = unit.stop?.member;
  if (member !== undefined) return member.unanswered === 0;
  return unit.changes === 0 && (!unit.awaitsAnswers || unit.objects().every(({ unanswered }) => unanswered === 0));
}
