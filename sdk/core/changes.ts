import { HandoverError, messageOf } from "../../common/error.ts";
import type { Image } from "../../proto/gen/handover/app/v1/app_pb.ts";
import { copyIfCarried } from "../codec/index.ts";
import { prune } from "../codec/prune.ts";
import { captureImages, sizeOf } from "./capture.ts";
import { durabilityOf } from "./durability.ts";
import { hasWork } from "./idleness.ts";
import { contents, readImage } from "./image.ts";
import { keepImage, lastImageOf } from "./last-image.ts";
import { unstart } from "./lifecycle.ts";
import type { LiveObject, ObjectQueue } from "./object.ts";
import { stateIn } from "./restore.ts";
import { SharedValues } from "./sharing.ts";

// What has changed in a queue since its last capture: how it is captured, and how it is taken back.

/** Looking at an object that has not changed costs about as much as encoding this many bytes. */
const lookBytes = 8;
const faultsNamed = 20;
/** A queue that is saved without its bad values anyway is searched for the rarer kinds in one capture of this many. */
const capturesPerSearch = 16;

/** Any turn of the queue can change a state that is lent, so that is compared whenever something else has changed. */
function changedIn({ objects }: ObjectQueue): LiveObject[] {
  const hasRun = objects.some((object) => object.changed);
  return objects.filter((object) => (object.changed || (hasRun && object.lent)) && !object.blank && !object.isStarting);
}

/**
 * The images that differ from the last ones, which they then replace. In mid-turn the objects still count as changed,
 * since the turn goes on. Throws for a state that cannot be saved, and then nothing has been captured.
 */
export function captureChanges(queue: ObjectQueue): Image[] {
  const objects = changedIn(queue);
  const maySkim = durabilityOf(queue) !== "confirmed" && !queue.root.services.catalogue.isStrict;
  // Only a search can tell that a flaw is gone.
  const skims = maySkim && queue.captures % capturesPerSearch > 0 && objects.every(({ flaw }) => flaw === undefined);
  const images = captureImages(objects, { mayBeStored: true, skims });
  for (const object of objects) object.flaw = undefined;
  queue.captures++;
  queue.uncapturedTurns = 0;
  queue.undoings = undefined;
  queue.captureBytes = sizeOf(images) + lookBytes * (queue.members?.size ?? 0);
  if (queue.turn === undefined) {
    queue.isDirty = false;
    for (const object of objects) object.changed = false;
  }
  return images.filter((image, index) => isNews(objects[index]!, image));
}

/** The image of an object with work is always news, since it holds times that count from its capture. */
function isNews(object: LiveObject, { bytes, wakeful }: Image): boolean {
  object.wasCaptured = true;
  if (!keepImage(object, bytes) && object.isStored && !(wakeful && hasWork(object))) return false;
  object.isStored = true;
  return true;
}

/** Names every value of the objects that cannot be saved. `caught` names only the first. */
export function explain(objects: readonly LiveObject[], caught: unknown): HandoverError {
  const code = caught instanceof HandoverError ? caught.code : "NotSerializable";
  const faults = objects.flatMap(({ key, state, blueprint }) =>
    blueprint.hasPlainState && code === "NotSerializable"
      ? prune(blueprint.codec, state, "state").faults.map((fault) => `${JSON.stringify(key)}: ${fault}`)
      : [],
  );
  const more = faults.length > faultsNamed ? `; and ${faults.length - faultsNamed} more` : "";
  return new HandoverError(code, faults.slice(0, faultsNamed).join("; ") + more || messageOf(caught));
}

/** Captures the changes without the values that cannot be saved, and marks the objects that hold some. */
export function captureWithoutFaults(queue: ObjectQueue): Image[] {
  const flaws = new Map<LiveObject, string>();
  const images = withoutFaults(queue.objects, () => captureChanges(queue), flaws);
  for (const [object, fault] of flaws) object.flaw = `${JSON.stringify(object.key)} is saved without a value: ${fault}`;
  return images;
}

/** Runs `capture` while the objects have copies of their states that lack what cannot be saved. `faults` gets the first of each. */
export function withoutFaults<Result>(
  objects: readonly LiveObject[],
  capture: () => Result,
  faults?: Map<LiveObject, string>,
): Result {
  const states = objects.map(({ state }) => state);
  for (const object of objects) {
    if (!object.blueprint.hasPlainState) continue;
    const pruned = prune(object.blueprint.codec, object.state, "state");
    object.state = pruned.value;
    if (pruned.faults.length > 0) faults?.set(object, pruned.faults[0]!);
  }
  try {
    return capture();
  } finally {
    objects.forEach((object, index) => (object.state = states[index]));
  }
}

/** Gives every changed object the state of its last capture. It must be between turns. */
export function rollBack(queue: ObjectQueue): void {
  for (const undo of queue.undoings?.toReversed() ?? []) undo();
  const values = new SharedValues();
  for (const object of changedIn(queue)) {
    if (object.blueprint.policy === "recreate") continue;
    const last = lastImageOf(object);
    const image = last && readImage(last);
    if (image === undefined || image.content === contents.blank) unstart(object);
    else replaceState(object, stateIn(object, image, values));
  }
}

function replaceState(object: LiveObject, copy: unknown): void {
  const { state } = object;
  object.state = copy;
  object.services.renewLocal(object, state);
}

/**
 * Gives copies of their states to the objects that a turn may have reached, so that code which still holds the old ones
 * changes nothing.
 */
export function detachStates(turnOwner: LiveObject): void {
  const reached = turnOwner.queue.objects.filter(
    (each) => !each.blank && (each === turnOwner || each.changed || each.lent),
  );
  const carried = reached.filter(({ blueprint }) => blueprint.policy !== "recreate");
  for (const object of reached)
    if (object.blueprint.policy === "recreate")
      replaceState(object, copyIfCarried(object.blueprint.codec, object.state));
  const capture = (): Image[] => captureImages(carried, { mayBeStored: false });
  try {
    // A confirmed unit that has bad values is taken back to its last capture, which is a copy too.
    const images = durabilityOf(turnOwner.queue) === "confirmed" ? capture() : withoutFaults(carried, capture);
    const values = new SharedValues();
    carried.forEach((object, index) => replaceState(object, stateIn(object, readImage(images[index]!.bytes), values)));
  } catch {
    // The next capture finds the state unfit as well, and deals with that.
  }
}
