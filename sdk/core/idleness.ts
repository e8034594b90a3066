import { Alarm } from "../link/agenda.ts";
import { features } from "./feature.ts";
import type { LiveObject, ObjectQueue } from "./object.ts";
import { retire } from "./system-calls.ts";

/** How long a blank object waits to be created. */
const blankMs = 10_000;
const defaultIdleMs = 5 * 60_000;

/** Whether the object has work that needs no caller. A blank object counts, since it expires only on a host. */
export function hasWork(object: LiveObject): boolean {
  return object.blank || object.safePoint !== undefined || features.some((feature) => feature.isWakeful?.(object));
}

export function isWakeful(object: LiveObject): boolean {
  return hasWork(object) || features.some((feature) => feature.needsHost?.(object));
}

function staysInMemory(object: LiveObject): boolean {
  return isWakeful(object) || features.some((feature) => feature.staysInMemory?.(object));
}

/** A type that does not say how long it may be idle is parked only if that costs it nothing. */
function idleMsOf({ blueprint: { idleMs, policy, local } }: LiveObject): number | undefined {
  if (idleMs !== undefined) return idleMs === Infinity ? undefined : idleMs;
  return policy === "recreate" || policy === "pinned" || local !== undefined ? undefined : defaultIdleMs;
}

function mayBeParked({ root, objects }: ObjectQueue): boolean {
  const hasMembers = features.some((feature) => feature.holdsOpen?.(root));
  return !objects.some(staysInMemory) && (root.blueprint.idleMs !== undefined || !hasMembers);
}

/** Has the queue parked once it has been idle for its type's time, and ends an object that nobody creates. */
export function watchIdleness(queue: ObjectQueue): void {
  const { root } = queue;
  const { agenda, clock, link } = root.uplink;
  const afterMs = root.blank ? (root.wasInUse ? undefined : blankMs) : idleMsOf(root);
  if (afterMs === undefined) {
    agenda.clear(queue.idleAlarm);
    queue.idleAlarm = undefined;
    return;
  }
  const now = clock.now();
  const next = queue.lastTurnAt + afterMs;
  if (queue.turn === undefined && now >= next) {
    if (root.blank) retire(root, "$expire");
    else if (mayBeParked(queue)) link.send({ case: "idle", value: { unit: root.slot } });
  }
  agenda.set((queue.idleAlarm ??= new IdleAlarm(queue)), next > now ? next : now + afterMs);
}

class IdleAlarm extends Alarm {
  readonly #queue: ObjectQueue;

  constructor(queue: ObjectQueue) {
    super();
    this.#queue = queue;
  }

  ring(): void {
    watchIdleness(this.#queue);
  }
}
