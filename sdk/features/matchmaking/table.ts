import type { ListingValue } from "../../api/matchmaking.ts";
import {
  bisect,
  type Clause,
  compareValues,
  type Query,
  type Row,
  type Span,
  unmetClause,
  valueIn,
} from "../../link/rooms/query.ts";

// Rooms, sorted by each field that a query has named, so that a search looks at few of them.

export interface Item {
  readonly row: Row;
  /** Older rooms have lower generations. */
  readonly generation: number;
}

type Compare = (a: Item, b: Item) => number;
/** Positions in a column, without the last. */
type Stretch = readonly [from: number, to: number];

export const oldestFirst: Compare = (a, b) => a.generation - b.generation || compareValues(a.row.id, b.row.id);
export const fullestFirst: Compare = (a, b) => b.row.members - a.row.members || oldestFirst(a, b);

/** The items by one field, and then in the table's own order. It holds their slots, since a typed array shifts quickly. */
class Column {
  readonly compare: Compare;
  size: number;
  readonly #field: string;
  readonly #items: readonly (Item | undefined)[];
  #slots: Int32Array;

  constructor(field: string, order: Compare, items: readonly (Item | undefined)[], slots: number[]) {
    this.#field = field;
    this.#items = items;
    this.compare = (a, b) => compareValues(valueIn(a.row, field), valueIn(b.row, field)) || order(a, b);
    this.#slots = Int32Array.from(slots.toSorted((a, b) => this.compare(items[a]!, items[b]!)));
    this.size = slots.length;
  }

  at(position: number): Item {
    return this.#items[this.#slots[position]!]!;
  }

  add(item: Item, slot: number): void {
    if (this.size === this.#slots.length) {
      const grown = new Int32Array(2 * this.size + 16);
      grown.set(this.#slots);
      this.#slots = grown;
    }
    const position = this.#positionOf(item);
    this.#slots.copyWithin(position + 1, position, this.size++)[position] = slot;
  }

  remove(item: Item): void {
    const position = this.#positionOf(item);
    this.#slots.copyWithin(position, position + 1, this.size--);
  }

  stretchOf([from, to]: Span): Stretch {
    return [this.#firstPast(from, 0), this.#firstPast(to, 1)];
  }

  /** Visits until `visit` returns false. Items with equal values keep the table's order in both directions. */
  walk(stretches: readonly Stretch[], isDescending: boolean, visit: (item: Item) => boolean): boolean {
    const forwards = (from: number, to: number): boolean => {
      for (let position = from; position < to; position++) if (!visit(this.at(position))) return false;
      return true;
    };
    if (!isDescending) return stretches.every(([from, to]) => forwards(from, to));
    return stretches.toReversed().every(([from, to]) => {
      for (let end = to, start; end > from; end = start) {
        const value = this.#valueAt(end - 1);
        start = end - 1 > from && this.#valueAt(end - 2) === value ? this.#firstPast(value, 0) : end - 1;
        if (!forwards(start, end)) return false;
      }
      return true;
    });
  }

  #valueAt(position: number): ListingValue {
    return valueIn(this.at(position).row, this.#field);
  }

  #firstPast(value: ListingValue, least: 0 | 1): number {
    return bisect(this.size, (position) => compareValues(this.#valueAt(position), value) >= least);
  }

  #positionOf(item: Item): number {
    return bisect(this.size, (position) => this.compare(this.at(position), item) >= 0);
  }
}

function hasOneValue([, spans]: Clause): boolean {
  return spans.length === 1 && spans[0]![0] === spans[0]![1];
}

/** How much more a search may do. A step is a look at one room, for a filter of up to two clauses. */
export interface Allowance {
  steps: number;
}

/** Sorting a new column costs about this many steps for each room. */
const stepsToSort = 4;

export class RoomTable {
  /** Rises with every change. */
  version: number = 0;
  readonly #order: Compare;
  readonly #slots = new Map<string, number>();
  readonly #items: (Item | undefined)[] = [];
  readonly #freeSlots: number[] = [];
  readonly #columns = new Map<string, Column>();

  /** `order` is the default, and breaks ties. */
  constructor(order: Compare) {
    this.#order = order;
  }

  get(id: string): Item | undefined {
    return this.#items[this.#slots.get(id) ?? -1];
  }

  /** Without an item, the room is taken out. */
  set(id: string, item: Item | undefined): void {
    const old = this.get(id);
    if (old === item) return;
    this.version++;
    const slot = this.#slots.get(id) ?? this.#freeSlots.pop() ?? this.#items.length;
    const columns = [...this.#columns.values()].filter((column) => !old || !item || column.compare(old, item) !== 0);
    if (old !== undefined) for (const column of columns) column.remove(old);
    this.#items[slot] = item;
    if (item === undefined) {
      this.#slots.delete(id);
      this.#freeSlots.push(slot);
    } else {
      this.#slots.set(id, slot);
      for (const column of columns) column.add(item, slot);
    }
  }

  orderOf({ orderBy, isDescending }: Query): Compare {
    const sign = isDescending ? -1 : 1;
    return (a, b) => sign * compareValues(valueIn(a.row, orderBy), valueIn(b.row, orderBy)) || this.#order(a, b);
  }

  /**
   * The first rooms that meet the query, or undefined if the allowance runs out. It reads the rooms in the wanted order,
   * and if too few of those fit, it reads all that meet the narrowest clause. So it takes at most twice as many steps as
   * that clause has rooms.
   */
  find(query: Query, limit: number, allowance: Allowance): Item[] | undefined {
    const { where, orderBy, isDescending } = query;
    const fields = where.map(([field]) => field);
    if (orderBy !== "" || !where.some(hasOneValue)) fields.push(orderBy);
    const unsorted = new Set(fields.filter((field) => !this.#columns.has(field)));
    if ((allowance.steps -= unsorted.size * this.#slots.size * stepsToSort) < 0) return undefined;
    const ranges = where.map((clause) => {
      const [field, spans] = clause;
      const column = this.#column(field);
      const stretches = spans.map((span) => column.stretchOf(span));
      const isOneValue = hasOneValue(clause);
      return { field, column, stretches, isOneValue, size: stretches.reduce((sum, [from, to]) => sum + to - from, 0) };
    });
    ranges.sort((a, b) => a.size - b.size);
    // The rooms that share one value lie in the default order.
    const ordered = ranges.find(({ field, isOneValue }) => (orderBy === "" ? isOneValue : field === orderBy)) ?? {
      column: this.#column(orderBy),
      stretches: [[0, this.#slots.size] as const],
    };
    const [narrowest] = ranges;
    const stepsPerRoom = Math.max(1, where.length / 2);
    let found: Item[] = [];
    let patience = narrowest === undefined || narrowest === ordered ? Infinity : narrowest.size;
    ordered.column.walk(ordered.stretches, isDescending, (item) => {
      if ((allowance.steps -= stepsPerRoom) < 0 || --patience < 0) return false;
      return unmetClause(item.row, where) !== undefined || found.push(item) < limit;
    });
    if (patience >= 0 || narrowest === undefined) return allowance.steps < 0 ? undefined : found;

    if ((allowance.steps -= narrowest.size * stepsPerRoom) < 0) return undefined;
    const order = this.orderOf(query);
    let last: Item | undefined;
    found = [];
    narrowest.column.walk(narrowest.stretches, false, (item) => {
      if ((last !== undefined && order(item, last) > 0) || unmetClause(item.row, where) !== undefined) return true;
      if (found.push(item) === 2 * limit) last = (found = found.toSorted(order).slice(0, limit)).at(-1);
      return true;
    });
    return found.toSorted(order).slice(0, limit);
  }

  #column(field: string): Column {
    const column = this.#columns.get(field) ?? new Column(field, this.#order, this.#items, [...this.#slots.values()]);
    this.#columns.set(field, column);
    return column;
  }
}
