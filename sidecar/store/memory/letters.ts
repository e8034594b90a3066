import type { Letter } from "../store.ts";
import { compareKeys } from "./objects.ts";

/** Letters, by their writer and their id. */
export class Letters {
  readonly #byWriter = new Map<string, Map<string, Uint8Array>>();

  copy(): Letters {
    const copy = new Letters();
    for (const [writer, letters] of this.#byWriter) copy.#byWriter.set(writer, new Map(letters));
    return copy;
  }

  get writers(): string[] {
    return [...this.#byWriter.keys()].sort(compareKeys);
  }

  write(writer: string, kept: readonly Letter[], dropped: readonly string[]): void {
    const letters = this.#byWriter.get(writer) ?? new Map<string, Uint8Array>();
    for (const { id, bytes } of kept) letters.set(id, new Uint8Array(bytes));
    for (const id of dropped) letters.delete(id);
    if (letters.size > 0) this.#byWriter.set(writer, letters);
    else this.dropAll(writer);
  }

  dropAll(writer: string): void {
    this.#byWriter.delete(writer);
  }

  /** Returns whether none is left. */
  dropSome(limit: number): boolean {
    const all = this.writers.flatMap((writer) => this.page(writer, "", limit).map(({ id }) => ({ writer, id })));
    for (const { writer, id } of all.slice(0, limit)) this.write(writer, [], [id]);
    return this.#byWriter.size === 0;
  }

  page(writer: string, after: string, limit: number): Letter[] {
    return Array.from(this.#byWriter.get(writer) ?? [], ([id, bytes]) => ({ id, bytes }))
      .filter(({ id }) => compareKeys(id, after) > 0)
      .sort((a, b) => compareKeys(a.id, b.id))
      .slice(0, limit);
  }
}
