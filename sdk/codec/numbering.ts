/** Up to this many objects, searching a list is quicker than growing a Set. */
const listed = 96;

/** The objects that one walk has met, in order. An object's number is its place in that order. */
export class Numbering {
  #list: object[] | undefined = [];
  #set: Set<object> | undefined;
  // Most values share nothing, so a large one's numbers are worked out only once an object recurs.
  #numbers: { readonly known: Map<object, number>; readonly rest: Iterator<object> } | undefined;

  get objects(): ReadonlySet<object> {
    return this.#set ?? new Set(this.#list);
  }

  /** Returns the object's number if it has been met before, and otherwise -1. */
  meet(value: object): number {
    const list = this.#list;
    if (list !== undefined) {
      const number = list.indexOf(value);
      if (number < 0 && list.push(value) === listed) [this.#set, this.#list] = [new Set(list), undefined];
      return number;
    }
    const set = this.#set!;
    const before = set.size;
    if (set.add(value).size > before) return -1;
    const { known, rest } = (this.#numbers ??= { known: new Map<object, number>(), rest: set.values() });
    while (!known.has(value)) known.set(rest.next().value as object, known.size);
    return known.get(value)!;
  }
}
