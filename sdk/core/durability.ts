import type { Durability } from "../api/definition.ts";
import { features } from "./feature.ts";
import type { LiveObject, ObjectQueue } from "./object.ts";

export function ticksQuickly(object: LiveObject): boolean {
  return features.some((feature) => feature.ticksQuickly?.(object));
}

/** The root's type decides for its whole queue. If it does not say, a quick timer makes the queue real-time. */
export function durabilityOf(queue: ObjectQueue): Durability {
  return (queue.durability ??=
    queue.root.blueprint.durability ?? (queue.objects.some(ticksQuickly) ? "real-time" : "confirmed"));
}
