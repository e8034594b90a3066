import { HandoverError } from "../../../common/error.ts";
import { isTypeName, typeNameRule, typeOfKey } from "../../../common/key.ts";
import type { BackupCalls } from "../../../sidecar/backup/calls.ts";
import type { Generation } from "../../../sidecar/store/store.ts";
import { quoted, readKey } from "../text.ts";

/** One object or one type. With neither, it is the whole fleet. */
export interface Scope {
  readonly key?: string;
  readonly type?: string;
}

/** An empty argument is refused, since a script's unset variable must not stand for the whole fleet. */
export function readScope(given: string | undefined): Scope {
  if (given === undefined) return {};
  if (given.includes("/")) return { key: readKey(given) };
  if (isTypeName(given)) return { type: given };
  throw new HandoverError(
    "InvalidArgument",
    `${JSON.stringify(given)} is neither TYPE/ID nor a type, which is ${typeNameRule}`,
  );
}

export function isInScope({ key, type }: Scope, candidate: string): boolean {
  return (key ?? candidate) === candidate && (type === undefined || type === typeOfKey(candidate));
}

/** `place` is the store or a file. */
export function nothingIn(place: string, { key, type }: Scope): HandoverError {
  const what = key === undefined ? `no object of the type ${type}` : `no ${quoted(key)}`;
  return new HandoverError("NotFound", `${place} has ${what}. Types and ids are case-sensitive`);
}

/** The scope's objects in the store, in pages. It has every object that exists from its start to its end. */
export async function* pagesOf(entry: BackupCalls, { key, type }: Scope): AsyncGenerator<Generation[]> {
  if (key !== undefined) return yield (await entry.listStored({ keys: [key] })).objects;
  for (let after: string | undefined = ""; after !== undefined;) {
    const { objects }: { objects: Generation[] } = await entry.listStored({ type, after });
    yield objects;
    after = objects.at(-1)?.key;
  }
}

/** Counts objects by type. */
export class Census {
  objects = 0;
  readonly #byType = new Map<string, number>();

  add(keys: Iterable<string>): this {
    for (const key of keys) {
      this.objects++;
      this.#byType.set(typeOfKey(key), (this.#byType.get(typeOfKey(key)) ?? 0) + 1);
    }
    return this;
  }

  get types(): Record<string, number> {
    return Object.fromEntries([...this.#byType].sort(([a], [b]) => (a < b ? -1 : 1)));
  }

  toString(): string {
    const types = Object.entries(this.types).map(([type, count]) => `${count} ${type}`);
    return `${this.objects} ${this.objects === 1 ? "object" : "objects"}${types.length > 0 ? ` (${types.join(", ")})` : ""}`;
  }
}
