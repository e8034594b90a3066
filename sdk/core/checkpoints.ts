import { Alarm } from "../link/agenda.ts";
import { durabilityOf } from "./durability.ts";
import { type Feature, imagePart } from "./feature.ts";
import type { LiveObject, ObjectQueue } from "./object.ts";
import { timeAgo } from "./schema.ts";

// When the changes that nothing waits for are saved. The gate saves a confirmed queue after every turn.

/** A real-time queue goes back by at most a second, which leaves this long after the time that a write may take. */
const realTimeMs = 800;
/** The moments in one interval at which checkpoints are taken. Those of one moment share a call to the store. */
const moments = 50;

/** It plugs in like a feature, so that the age of an object's oldest unsaved change moves with it. */
export const checkpoints: Feature = {
  parts: {
    changedAgo: imagePart(
      timeAgo,
      (object, _now, forMove) => (forMove && object.changed ? object.changedAt : undefined),
      (object, changedAt) => (object.changedAt = Math.floor(changedAt)),
      { isDispensable: () => true },
    ),
  },
};

class CheckpointAlarm extends Alarm {
  readonly #queue: ObjectQueue;

  constructor(queue: ObjectQueue) {
    super();
    this.#queue = queue;
  }

  ring(): void {
    if (this.#queue.isDirty) this.#queue.root.services.gate.checkpoint(this.#queue);
  }
}

/** Call it for an object that has changed or may have. */
export function markChanged(object: LiveObject): void {
  const { queue } = object;
  if (object.blank || object.gone) return;
  queue.isDirty = true;
  if (object.changed && queue.checkpointAlarm?.isSet) return;
  const { agenda, clock } = object.uplink;
  const now = queue.turn?.startedAt ?? clock.now();
  if (!object.changed) object.changedAt = Math.floor(now);
  object.changed = true;
  const durability = durabilityOf(queue);
  if (durability === "confirmed" && queue.turn !== undefined) return;
  const { checkpointMs } = object.blueprint;
  const intervalMs = durability === "periodic" ? checkpointMs : Math.min(checkpointMs, realTimeMs);
  // Units are spread over the interval. Multiples of the golden ratio fall evenly, however many slots are in use.
  const offsetMs = (Math.floor(((queue.root.slot * 0.618033988749895) % 1) * moments) / moments) * intervalMs;
  const at = (Math.floor((now - offsetMs) / intervalMs + 1e-9) + 1) * intervalMs + offsetMs;
  // The moment differs from host to host, and an object that keeps moving must not keep missing it.
  agenda.setAtLatest(
    (queue.checkpointAlarm ??= new CheckpointAlarm(queue)),
    Math.min(at, object.changedAt + intervalMs),
  );
}

/** Runs `undo` if the running turn is undone for leaving a state that cannot be saved. */
export function ifUndone({ queue }: LiveObject, undo: () => void): void {
  if (durabilityOf(queue) === "confirmed") (queue.undoings ??= []).push(undo);
}

/** Has an object saved without waiting for its interval, although its image may be the same as the last. */
export function saveSoon(object: LiveObject): void {
  object.isStored = false;
  markChanged(object);
  if (object.changed) object.services.gate.checkpoint(object.queue);
}
