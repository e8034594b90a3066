import { HandoverError } from "../../common/error.ts";
import type { Image } from "../../proto/gen/handover/app/v1/app_pb.ts";
import { captureChanges, captureWithoutFaults, explain, rollBack } from "./changes.ts";
import { durabilityOf } from "./durability.ts";
import type { Passage } from "./passage.ts";

/**
 * Captures a queue's changes, and deals with a state that cannot be saved as the queue's durability asks. Undefined if
 * there are no images to be had, and then the passage says why.
 */
export function captureOrMend(passage: Passage): Image[] | undefined {
  const { queue } = passage;
  // The object whose turn it is gets its mark only when the turn ends.
  if (queue.turn !== undefined) queue.turn.work.object.changed = true;
  try {
    return captureChanges(queue);
  } catch (caught) {
    const error = explain(queue.objects, caught);
    try {
      return mend(passage, error);
    } catch (again) {
      queue.root.uplink.log.error({ key: queue.root.key, err: again }, "this state can be neither saved nor moved");
      for (const object of queue.objects) if (object.changed) object.flaw = `a state cannot be saved: ${error.message}`;
      passage.trouble = error;
      passage.giveUp(error);
      return undefined;
    }
  }
}

function mend(passage: Passage, error: HandoverError): Image[] | undefined {
  const { queue } = passage;
  const { key, uplink, services } = queue.root;
  const report = (message: string): void => uplink.log.error({ key, err: error }, message);
  const isConfirmed = durabilityOf(queue) === "confirmed";
  const blame = (): void => {
    services.vitals.countError(queue, queue.lastTally, error);
    if (isConfirmed) services.vitals.noteUndone(key, `a turn was undone: ${error.message}`, uplink.clock.now());
  };
  // Any of these turns may be at fault. After a crash the others' sends and clients' calls run again, so it is made one.
  if (isConfirmed && queue.uncapturedTurns + (queue.turn === undefined ? 0 : 1) > 1) {
    report("some turn left a state that cannot be saved, so the unit starts again from the store");
    blame();
    passage.ruin = error;
    return undefined;
  }
  // A turn that is still running may yet put its state in order.
  if (queue.turn !== undefined) {
    passage.giveUp(error);
    return undefined;
  }
  blame();
  if (!isConfirmed) {
    const images = captureWithoutFaults(queue);
    report("this state is saved without the values that cannot be carried");
    return images;
  }
  report("a turn left a state that cannot be saved, and has been undone");
  const undone = new HandoverError(error.code, `${error.message}; the turn has been undone`, { mayHaveRun: true });
  undoTurn(passage, undone);
  return captureChanges(queue);
}

/** Takes back all that the queue has done and said since its last capture. */
export function undoTurn({ queue, held }: Passage, error: HandoverError): void {
  for (const each of held) each.undo?.(error);
  rollBack(queue);
}
