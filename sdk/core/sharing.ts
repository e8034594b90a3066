import { createHash } from "node:crypto";
import type { Unify } from "../codec/index.ts";
import { propertyStep } from "../codec/uncarriable.ts";
import type { LiveObject } from "./object.ts";
import { list, number, record, type Schema, text } from "./schema.ts";

// The objects of one queue can hold the same value. Each image still has the whole state of its object, since a member
// can leave alone. It also says which of its values are shared, and whoever restores the images together makes those
// into one again.

export const sharedPart = "shared";

export interface Shared {
  /** A hash of all the shared values. Images of different ages have the same one only if they agree on those. */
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
    const ids: number[] = [];
    const firstHeld: object[] = [];
    let number = 0;
    for (const value of values) {
      if (repeated.has(value)) {
        if (!idOf.has(value)) firstHeld.push(value);
        ids.push(idOf.get(value) ?? idOf.size);
        idOf.set(value, ids.at(-1)!);
        numbers.push(number);
      }
      number++;
    }
    // In reverse, a value's parts come before it, so the list is nested no deeper than the state.
    if (firstHeld.length > 0) hash.update(object.blueprint.codec.encode(firstHeld.reverse(), "state"));
    return numbers.length === 0 ? [] : { object, numbers, ids };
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

/** Gives a member that leaves its queue on this host a state of its own, as a move to another host would. */
export function stopSharing(member: LiveObject): void {
  const { queue, blueprint, services } = member;
  if (!queue.mayShare || queue.root === member || member.blank) return;
  if (member.lent) services.saver.markChanged(member);
  // `local` may point into the state, so that is replaced only if it has to be. The search costs a walk of the room.
  if (member.local !== undefined && pathsOfShared(queue.objects, (each) => each === member) === undefined) return;
  member.state = blueprint.copyOf(member.state);
  member.lent = false;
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

/** Names both paths of a value that two holders have, of which `matters` picks at least one. It passes over frozen values. */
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
    const visitPart = (part: unknown): void => visit(part, place.holder, place);
    if (value instanceof Map) for (const entry of value) entry.forEach(visitPart);
    else if (value instanceof Set || Array.isArray(value)) value.forEach(visitPart);
    else if (ArrayBuffer.isView(value)) visit(Buffer.isBuffer(value) || value.buffer, place.holder, place, "buffer");
    else for (const [key, part] of Object.entries(value)) visit(part, place.holder, place, key);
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
