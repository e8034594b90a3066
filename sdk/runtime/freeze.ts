import { failure, type Failure, HandoverError, toFailure } from "../../common/error.ts";
import { Capture, type Freeze, type Image } from "../../proto/gen/handover/app/v1/app_pb.ts";
import { captureImages, sizeOf } from "./image.ts";
import type { LiveObject } from "./live-object.ts";
import type { TurnSelf } from "./self.ts";
import { runHook, type Work } from "./turn.ts";
import type { Unit } from "./unit.ts";

/** A Freeze whose answer is due, or the wait for a safe point that it has left standing. */
export interface PendingFreeze {
  readonly frame: Freeze;
  readonly deadline: number;
  /** A move of the whole unit does, even if `frame` is for a member that leaves meanwhile. */
  readonly awaitsSafePoint: boolean;
  readonly isAnswered: boolean;
}

const isForMember = ({ capture }: Freeze): boolean => capture === Capture.MEMBER || capture === Capture.NOTHING;

export function requestFreeze(unit: Unit | undefined, frame: Freeze): void {
  if (unit?.phase !== "running") return;
  if (frame.capture === Capture.LATER) return makeWay(unit);
  if (frame.attempt <= unit.answeredAttempt) return;
  const { root } = unit;
  const awaitsSafePoint = root.blueprint.selfTimed && frame.capture === Capture.UNSPECIFIED;
  if (awaitsSafePoint && !unit.freeze?.awaitsSafePoint && root.blueprint.hooks.onRelocationWaiting) {
    unit.addChore({
      object: root,
      name: "onRelocationWaiting",
      perform: (self) =>
        self.relocation && !root.blank && root.safePoint !== "continued" && runHook(self, "onRelocationWaiting"),
    });
  }
  const ongoing = isForMember(frame) ? unit.freeze : undefined;
  const wait = ongoing ?? { deadline: unit.runtime.clock.now() + frame.remainingMs, awaitsSafePoint };
  unit.freeze = { ...wait, frame, isAnswered: false };
  unit.pump();
}

export function withdrawFreeze(unit: Unit | undefined): void {
  if (unit?.freeze === undefined) return;
  makeWay(unit);
  unit.freeze = undefined;
  unit.pump();
}

/** Gives the answer that is due, and leaves the wait standing. */
function makeWay(unit: Unit): void {
  const { freeze } = unit;
  if (freeze?.isAnswered !== false) return;
  refuseFreeze(unit, freeze, failure("Aborted", "the freeze was withdrawn"));
  unit.freeze = standingWait(freeze);
}

function standingWait(freeze: PendingFreeze): PendingFreeze | undefined {
  return freeze.awaitsSafePoint ? { ...freeze, isAnswered: true } : undefined;
}

/** It has reached a safe point while its move gave way to a member, and the next turn would let that point pass. */
export function restsAtSafePoint({ freeze, root }: Unit): boolean {
  return freeze?.isAnswered === true && root.safePoint === "continued";
}

/** Between turns: whether this is the moment. */
export function mayStop({ root }: Unit, freeze: PendingFreeze): boolean {
  if (freeze.isAnswered) return false;
  return !freeze.awaitsSafePoint || isForMember(freeze.frame) || root.blank || root.safePoint === "continued";
}

export function answerFreeze(unit: Unit, freeze: PendingFreeze): void {
  const { frame, awaitsSafePoint } = freeze;
  unit.freeze = isForMember(frame) ? standingWait(freeze) : undefined;
  let images: Image[];
  try {
    // A self-timed unit is parked at its safe point if it then has nowhere to go.
    const mayBeStored = frame.capture === Capture.NOW || (awaitsSafePoint && !isForMember(frame));
    const objects = objectsToCapture(unit, frame);
    for (const object of objects) if (object.lent) unit.runtime.checkpoints.markChanged(object);
    images = captureImages(objects, frame.readers, mayBeStored);
    if (objects.length > 1) unit.runtime.sharing.run(unit);
  } catch (caught) {
    unit.runtime.log.error({ key: unit.root.key, err: caught }, "this state cannot be moved");
    return refuseFreeze(unit, freeze, toFailure(caught));
  }
  unit.stop("frozen");
  unit.runtime.link.send({ case: "frozen", value: { unit: unit.root.slot, images } }, sizeOf(images));
}

function refuseFreeze(unit: Unit, freeze: PendingFreeze, why: Failure): void {
  unit.answeredAttempt = freeze.frame.attempt;
  unit.runtime.link.send({ case: "frozen", value: { unit: unit.root.slot, failure: why } });
}

function objectsToCapture(unit: Unit, { capture, member }: Freeze): LiveObject[] {
  if (capture === Capture.NOTHING) return [];
  if (capture !== Capture.MEMBER) return unit.objects;
  const object = unit.runtime.residents.object(member);
  if (object?.unit !== unit) throw new HandoverError("NotFound", "the member is no longer in its unit");
  return [object];
}

export function deferSafePoint(self: TurnSelf): void {
  const { live } = self;
  if (!live.blueprint.selfTimed) {
    throw new HandoverError(
      "InvalidDefinition",
      `the type "${self.type}" has safe points only if it is a SpotWide Spot with \`selfTimed: true\``,
    );
  }
  if (self.turn.work.name === "onRelocationReady") {
    throw new HandoverError("InvalidArgument", "a safe point in onRelocationReady would run that hook again, for ever");
  }
  live.safePoint ??= "continued";
}

/** The turn that tells a Spot how its safe point ended, if that is still due. */
export function safePointOutcome(root: LiveObject): Work | undefined {
  const outcome = root.safePoint;
  if (outcome === undefined) return undefined;
  root.safePoint = undefined;
  return { object: root, name: "onRelocationReady", perform: (self) => runHook(self, "onRelocationReady", outcome) };
}
