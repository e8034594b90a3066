import { propertyStep } from "../codec/refusal.ts";
import type { Blueprint } from "./blueprint.ts";
import type { LiveObject } from "./live-object.ts";
import type { Unit } from "./unit.ts";

/** A search costs about as much as a capture, so a host looks at this much of one room of a type, this often. */
const valuesAtMost = 10_000;
const everyMs = 1_000;

interface Place {
  readonly object: LiveObject;
  readonly parent?: Place;
  /** Undefined within an array, a Map or a Set. */
  readonly key?: string;
}

/** Finds a value that two objects' states hold. Each is captured by itself, so a move would part it into two. */
export class SharingCheck {
  readonly #nextAt = new Map<Blueprint, number>();

  /** For a unit whose state the codec has just taken. */
  run(unit: Unit): void {
    if (unit.members === undefined) return;
    const { runtime, root } = unit;
    const now = runtime.clock.now();
    const objects = unit.objects.filter(({ blueprint }) => blueprint.hasPlainState);
    if (now < (this.#nextAt.get(root.blueprint) ?? -Infinity) || !objects.some(({ lent }) => lent)) return;
    const places = findShared(objects);
    // Where every turn ends in a move, there is no second chance.
    this.#nextAt.set(root.blueprint, places ? Infinity : runtime.betweenTurns ? now : now + everyMs);
    if (places === undefined) return;
    // A part may be a constant that nobody changes. A whole state is not.
    const level = places.some(({ parent }) => parent === undefined) ? "error" : "warn";
    runtime.log[level](
      { key: root.key, paths: places.map(pathOf) },
      "two objects' states share a value, which a move makes into two; store a copy or an id, or freeze a constant",
    );
  }
}

function findShared(objects: readonly LiveObject[]): [Place, Place] | undefined {
  const seen = new Map<object, Place>();
  let shared: [Place, Place] | undefined;
  const visit = (value: unknown, object: LiveObject, parent?: Place, key?: string): void => {
    if (typeof value !== "object" || value === null || seen.size >= valuesAtMost || Object.isFrozen(value)) return;
    const place = { object, parent, key };
    const earlier = seen.get(value);
    if (earlier === undefined) seen.set(value, place);
    else if (earlier.object !== object) shared ??= [earlier, place];
  };
  for (const object of objects) visit(object.state, object);
  for (const [value, place] of seen) {
    if (shared !== undefined || seen.size >= valuesAtMost) break;
    if (value instanceof Map || value instanceof Set)
      for (const each of value.values()) visit(each, place.object, place);
    else if (Array.isArray(value)) value.forEach((each) => visit(each, place.object, place));
    else if (!ArrayBuffer.isView(value))
      for (const [key, each] of Object.entries(value)) visit(each, place.object, place, key);
  }
  return shared;
}

function pathOf({ object, parent, key }: Place): string {
  if (parent === undefined) return `${object.key}: state`;
  return pathOf(parent) + (key === undefined ? "[…]" : propertyStep(key));
}
