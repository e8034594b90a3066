import { failure, type Failure, toFailure } from "../../common/error.ts";
import { Capture, type Freeze, type Image } from "../../proto/gen/handover/app/v1/app_pb.ts";
import { ActionAlarm } from "../link/agenda.ts";
import { captureImages, sizeOf } from "./capture.ts";
import { explain, withoutFaults } from "./changes.ts";
import { owesSends } from "./delivery.ts";
import { durabilityOf } from "./durability.ts";
import type { Gate } from "./gate.ts";
import { addChore, runHook } from "./hooks.ts";
import type { LiveObject, ObjectQueue } from "./object.ts";
import type { PendingFreeze } from "./queue.ts";
import { reportStrayChanges } from "./state-watch.ts";

/** The longest that a real-time queue stands still for the store before it turns a Freeze down. */
const confirmingMs = 1_000;

/** The longest that a Freeze waits for receipts, and how often it looks. */
const receiptsMs = { longest: 1_000, step: 5 };

const isForMember = ({ capture }: Freeze): boolean => capture === Capture.MEMBER || capture === Capture.NOTHING;

export function requestFreeze(queue: ObjectQueue | undefined, frame: Freeze): void {
  if (queue?.phase !== "running") return;
  if (frame.capture === Capture.LATER) return makeWay(queue);
  if (frame.attempt <= queue.answeredAttempt) return;
  const { root } = queue;
  const awaitsSafePoint = root.blueprint.selfTimed && frame.capture === Capture.UNSPECIFIED;
  if (awaitsSafePoint && !queue.freeze?.awaitsSafePoint && root.blueprint.hooks.onRelocationWaiting) {
    const stillWaits = (): boolean => !!queue.freeze?.awaitsSafePoint && !root.blank && root.safePoint !== "continued";
    addChore(root, "onRelocationWaiting", (self) => stillWaits() && runHook(self, "onRelocationWaiting"));
  }
  const ongoing = isForMember(frame) ? queue.freeze : undefined;
  const wait = ongoing ?? { deadline: root.uplink.clock.now() + frame.remainingMs, awaitsSafePoint };
  queue.freeze = { ...wait, frame, isAnswered: false, confirmingSince: undefined, awaitsReceipts: false };
  hurryTurn(queue);
  if (frame.awaitsReceipts && !awaitsSafePoint && frame.capture !== Capture.NOW) awaitReceipts(queue, queue.freeze);
  queue.pump();
}

/** A unit that has to be parked cannot wait for its turn past the Freeze's deadline. */
export function hurryTurn({ freeze, turn }: ObjectQueue): void {
  if (freeze?.frame.capture === Capture.NOW && freeze.frame.remainingMs > 0) turn?.hurry(freeze.deadline);
}

/** The queue runs on meanwhile, since some of its sends may be for itself. */
function awaitReceipts(queue: ObjectQueue, freeze: PendingFreeze): void {
  const { clock, agenda } = queue.root.uplink;
  const until = clock.now() + receiptsMs.longest;
  const look = (): void => {
    if (queue.freeze !== freeze) return;
    freeze.awaitsReceipts = clock.now() < until;
    if (freeze.awaitsReceipts) agenda.set(alarm, clock.now() + receiptsMs.step);
    queue.pump();
  };
  const alarm = new ActionAlarm(look);
  look();
}

export function withdrawFreeze(queue: ObjectQueue | undefined): void {
  if (queue?.freeze === undefined) return;
  makeWay(queue);
  queue.freeze = undefined;
  queue.pump();
}

/** Gives the answer that is due, and leaves a wait for a safe point standing. */
function makeWay(queue: ObjectQueue): void {
  const { freeze } = queue;
  if (freeze?.isAnswered !== false) return;
  refuseFreeze(queue, freeze, failure("Aborted", "the freeze was withdrawn"));
  queue.freeze = standingWait(freeze);
}

function standingWait(freeze: PendingFreeze): PendingFreeze | undefined {
  return freeze.awaitsSafePoint ? { ...freeze, isAnswered: true } : undefined;
}

/** The Spot reached a safe point while its move gave way to a member, and its next turn would let that point pass. */
export function restsAtSafePoint({ freeze, root }: ObjectQueue): boolean {
  return freeze?.isAnswered === true && root.safePoint === "continued";
}

/** Whether the queue can answer the Freeze now. It must be between turns. */
export function mayStop(queue: ObjectQueue, freeze: PendingFreeze): boolean {
  const { root } = queue;
  if (freeze.isAnswered) return false;
  if (freeze.awaitsReceipts && objectsToCapture(queue, freeze.frame)?.some(owesSends) === true) return false;
  return !freeze.awaitsSafePoint || isForMember(freeze.frame) || root.blank || root.safePoint === "continued";
}

/** Answers the Freeze once the queue has nothing at the gate, and returns whether it has. The queue takes no turn meanwhile. */
export function stopIfClear(
  queue: ObjectQueue,
  freeze: PendingFreeze,
  gate: Pick<Gate, "isClear" | "isStalled">,
): boolean {
  const isRealTime = durabilityOf(queue) === "real-time";
  // A member and its room part only with both confirmed, or a crash of one could undo half of what passed between them.
  const mayRefuse = isRealTime && freeze.frame.capture !== Capture.NOW;
  const isStalled = mayRefuse && isForMember(freeze.frame) && gate.isStalled(queue);
  if (!isStalled && gate.isClear(queue, !isRealTime || isForMember(freeze.frame))) {
    answerFreeze(queue, freeze);
    return true;
  }
  if (!mayRefuse) return false;
  const { clock, agenda } = queue.root.uplink;
  if (freeze.confirmingSince === undefined) {
    freeze.confirmingSince = clock.now();
    agenda.set(new ActionAlarm(() => queue.pump()), freeze.confirmingSince + confirmingMs);
  }
  if (!isStalled && clock.now() < freeze.confirmingSince + confirmingMs) return false;
  refuseFreeze(queue, freeze, failure("Busy", "the store has not confirmed the unit's state"));
  queue.freeze = isForMember(freeze.frame) ? standingWait(freeze) : undefined;
  return true;
}

function answerFreeze(queue: ObjectQueue, freeze: PendingFreeze): void {
  const { frame, awaitsSafePoint } = freeze;
  const { key, slot, uplink } = queue.root;
  queue.freeze = isForMember(frame) ? standingWait(freeze) : undefined;
  const objects = objectsToCapture(queue, frame);
  // A member can be destroyed between its Join and this Freeze, which is nobody's fault.
  if (objects === undefined) return refuseFreeze(queue, freeze, failure("NotFound", "the member has left its unit"));
  let images: Image[];
  try {
    // A self-timed unit is parked at its safe point if it then has nowhere to go.
    const mayBeStored = frame.capture === Capture.NOW || (awaitsSafePoint && !isForMember(frame));
    if (queue.isDirty) for (const object of objects) object.changed ||= object.lent;
    images = captureToLeave(queue, frame, () => captureImages(objects, { readers: frame.readers, mayBeStored }));
  } catch (caught) {
    uplink.log.error({ key, err: caught }, "this state cannot be moved");
    return refuseFreeze(queue, freeze, toFailure(caught));
  }
  reportStrayChanges(objects, images);
  queue.stop("frozen");
  // The checkpoint's alarm stays, or a unit that is frozen time after time would keep missing its moment.
  uplink.agenda.clear(queue.idleAlarm);
  uplink.link.send({ case: "frozen", value: { unit: slot, images } }, sizeOf(images));
}

/** A unit that is to be parked has no later chance, so it goes without the values that cannot be carried. */
function captureToLeave(queue: ObjectQueue, { capture: kind }: Freeze, capture: () => Image[]): Image[] {
  try {
    return capture();
  } catch (caught) {
    if (kind !== Capture.NOW) throw caught;
    const images = withoutFaults(queue.objects, capture);
    const { key, uplink } = queue.root;
    uplink.log.error(
      { key, err: explain(queue.objects, caught) },
      "this state is parked without the values that cannot be carried",
    );
    return images;
  }
}

function refuseFreeze(queue: ObjectQueue, freeze: PendingFreeze, why: Failure): void {
  const { slot, uplink } = queue.root;
  queue.answeredAttempt = freeze.frame.attempt;
  uplink.link.send({ case: "frozen", value: { unit: slot, failure: why } });
}

function objectsToCapture(queue: ObjectQueue, { capture, member }: Freeze): LiveObject[] | undefined {
  if (capture === Capture.NOTHING) return [];
  if (capture !== Capture.MEMBER) return queue.objects;
  if (queue.root.slot === member) return [queue.root];
  for (const object of queue.members?.values() ?? []) if (object.slot === member) return [object];
  return undefined;
}
