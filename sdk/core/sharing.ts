import { createHash } from "node:crypto";
import type { Unify } from "../codec/index.ts";
import { propertyStep } from "../codec/uncarriable.ts";
import { markChanged } from "./checkpoints.ts";
import type { LiveObject } from "./object.ts";
import { list, number, record, type Schema, text } from "./schema.ts";

// The objects of one queue can hold the same value. Each image still has the whole state of its object, since a member
// can leave alone. It also says which of its values are shared, and whoever restores the images together makes those
// into one again.

export const sharedPart = "shared";

export interface Shared {
  /** A hash of all the shared values and their holders. Images of different ages have the same one only if they agree on those. */
  readonly digest: string;
  /** The version of the state whose values `numbers` counts. */
  readonly version: number;
  /** For each shared value, its number in this encoded state, and in `ids` its number among the shared values. */
  readonly numbers: number[];
  readonly ids: number[];
}

export const sharedSchema: Schema<Shared> = record({
  digest: ["digest", text],
  version: ["version", number],
  numbers: ["numbers", list(number)],
  ids: ["ids", list(number)],
});

/** The values of each object's state, as the codec numbered them. */
export type Inventory = Map<LiveObject, ReadonlySet<object>>;

/** What to put into the image of each object that shares a value. */
export function findShared(inventory: Inventory): Map<LiveObject, Shared> {
  const repeated = repeatedIn([...inventory.values()]);
  if (repeated.size === 0) return new Map();
  const hash = createHash("sha256");
  const idOf = new Map<object, number>();
  const holders = [...inventory].flatMap(([object, values]) => {
    const numbers: number[] = [];
    const held: object[] = [];
    let number = 0;
    for (const value of values) {
      if (repeated.has(value)) {
        numbers.push(number);
        held.push(value);
      }
      number++;
    }
    if (held.length === 0) return [];
    const known = idOf.size;
    for (const value of held) if (!idOf.has(value)) idOf.set(value, idOf.size);
    const ids = held.map((value) => idOf.get(value)!);
    // Without the holders' names, two rooms that share equal values would be taken for one after a crash.
    hash.update(JSON.stringify([object.key, object.generation, ids]));
    // The codec meets these values in the same order as within the state, so they are nested no deeper than there.
    if (idOf.size > known) hash.update(object.blueprint.codec.encode(numbers[0] === 0 ? object.state : held, "state"));
    return { object, numbers, ids };
  });
  const digest = hash.digest("base64");
  return new Map(
    holders.map(({ object, numbers, ids }) => [
      object,
      { digest, version: object.blueprint.stateVersion, numbers, ids },
    ]),
  );
}

/** The largest set is only looked into, so a large room with small members costs little. */
function repeatedIn(sets: readonly ReadonlySet<object>[]): Set<object> {
  const [largest, ...others] = sets.toSorted((a, b) => b.size - a.size);
  const met = new Set<object>();
  const repeated = new Set<object>();
  for (const values of others) {
    for (const value of values) if (largest!.has(value) || met.size === met.add(value).size) repeated.add(value);
  }
  return repeated;
}

/** The shared values of the images that are being restored together. */
export class SharedValues {
  readonly #byDigest = new Map<string, object[]>();

  unifierFor({ digest, numbers, ids }: Shared): Unify {
    const values = this.#byDigest.get(digest) ?? [];
    this.#byDigest.set(digest, values);
    const idOf = new Map(numbers.map((number, index) => [number, ids[index]]));
    return (number, value) => {
      const id = idOf.get(number);
      return id === undefined ? value : (values[id] ??= value);
    };
  }
}

/**
 * Gives a member that leaves its queue on this host a state of its own, as a move to another host would. Returns whether
 * it has replaced the state.
 */
export function stopSharing(member: LiveObject): boolean {
  const { queue, blueprint } = member;
  if (!queue.mayShare || queue.root === member || member.blank) return false;
  if (member.lent) markChanged(member);
  if (!blueprint.hasPlainState || (member.local !== undefined && !isWorthNewLocal(member))) return false;
  member.state = blueprint.copyOf(member.state);
  member.lent = member.wasCaptured = false;
  return true;
}

/** `local` may point into the state, so a new state needs a new `local`. A pinned Actor counts on keeping its own. */
function isWorthNewLocal(member: LiveObject): boolean {
  if (member.blueprint.policy === "pinned") return false;
  const own = valuesIn([member.state]);
  const others = valuesIn(member.queue.objects.flatMap((each) => (each === member ? [] : [each.state])));
  return [...own].some((value) => others.has(value) && !isConstant(value));
}

/** Freezing does not protect the contents of a Map, a Set, a Date or an ArrayBuffer. */
function isConstant(value: object): boolean {
  return Object.isFrozen(value) && ![Map, Set, Date, ArrayBuffer].some((kind) => value instanceof kind);
}

function valuesIn(states: readonly unknown[]): Set<object> {
  const values = new Set<object>();
  const add = (value: unknown): unknown => typeof value === "object" && value !== null && values.add(value);
  states.forEach(add);
  for (const value of values) forEachPart(value, add);
  return values;
}

/** `key` is undefined within an array, a Map or a Set. */
function forEachPart(value: object, visit: (part: unknown, key?: string) => unknown): void {
  const visitElement = (part: unknown): unknown => visit(part);
  if (value instanceof Map) for (const entry of value) entry.forEach(visitElement);
  else if (value instanceof Set || Array.isArray(value)) value.forEach(visitElement);
  else if (!ArrayBuffer.isView(value)) for (const [key, part] of Object.entries(value)) visit(part, key);
  // Unrelated Buffers lie in one pool.
  else if (!Buffer.isBuffer(value)) visit(value.buffer, "buffer");
}

interface Holder {
  readonly key: string;
  readonly state: unknown;
}

interface Place<Of> {
  readonly holder: Of;
  readonly parent?: Place<Of>;
  /** Undefined within an array, a Map or a Set. */
  readonly key?: string;
}

/**
 * Names both paths of a value that two holders have, where `matters` accepts at least one of the two. A frozen value is
 * taken for a constant, and the search passes over it and its parts.
 */
export function pathsOfShared<Of extends Holder>(
  holders: readonly Of[],
  matters: (holder: Of) => boolean,
): string | undefined {
  const seen = new Map<object, Place<Of>>();
  let paths: string | undefined;
  const visit = (value: unknown, holder: Of, parent?: Place<Of>, key?: string): void => {
    if (typeof value !== "object" || value === null || Object.isFrozen(value)) return;
    const place = { holder, parent, key };
    const earlier = seen.get(value);
    if (earlier === undefined) seen.set(value, place);
    else if (earlier.holder !== holder && (matters(holder) || matters(earlier.holder)))
      paths ??= `${pathOf(earlier)} and ${pathOf(place)}`;
  };
  for (const holder of holders) visit(holder.state, holder);
  for (const [value, place] of seen) {
    if (paths !== undefined) break;
    forEachPart(value, (part, key) => visit(part, place.holder, place, key));
  }
  return paths;
}

function pathOf({ holder, parent, key }: Place<Holder>): string {
  if (parent === undefined) return `${holder.key}: state`;
  return pathOf(parent) + (key === undefined ? "[…]" : propertyStep(key));
}

export function splitMessage(paths: string, by: "an adapter" | "a migration"): string {
  return `${paths} are one value, which ${by} makes into two; store a copy or an id, or freeze a constant`;
}
