import type { Argument } from "./client.ts";

type Value = string | number | boolean | Uint8Array;

/** A script's arguments, in the order in which its `text`, `number`, `flag`, `optional` and `list` read them. */
export class Arguments {
  readonly values: Argument[] = [];
  /** The total size of the binary arguments. */
  bytes = 0;

  add(...values: Value[]): this {
    for (const value of values) {
      if (typeof value === "object") this.bytes += value.length;
      if (typeof value === "boolean") this.values.push(value ? "1" : "0");
      else if (typeof value === "object") this.values.push(Buffer.from(value.buffer, value.byteOffset, value.length));
      else this.values.push(value);
    }
    return this;
  }

  optional<Item>(item: Item | undefined, write: (item: Item) => unknown): this {
    this.add(item !== undefined);
    if (item !== undefined) write(item);
    return this;
  }

  list<Item>(items: readonly Item[], write: (item: Item) => unknown): this {
    this.add(items.length);
    for (const item of items) write(item);
    return this;
  }

  texts(items: readonly string[]): this {
    return this.list(items, (item) => this.add(item));
  }
}
