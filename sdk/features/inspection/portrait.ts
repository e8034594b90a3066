import { limits } from "../../../common/limits.ts";
import { type Anatomy, anatomyOf, Remark } from "./anatomy.ts";

/**
 * A value as JSON. What JSON has no form for is marked by a field that begins with `$`, and a field of the value's own that
 * begins with `$` gets a second one. docs/kubectl.md lists the marks.
 */
export type Portrait = null | boolean | number | string | Portrait[] | { [field: string]: Portrait };

interface Place {
  readonly parent: Place | undefined;
  readonly step: string;
  readonly depth: number;
}

const valuesPerEntry = 50;
const charactersPerEntry = 10;
const charactersInAll = 4 * 2 ** 20;
const deepest = 32;
const nameCharacters = 255;

/** Portrays values within one budget, so that the cost does not grow with their size. */
export class Painter {
  /** Something has been left out. */
  hasCut: boolean = false;
  readonly #limit: number;
  #valuesLeft: number;
  #charactersLeft = charactersInAll;
  readonly #seen = new Map<object, Place>();
  /** Breadth first, so that one huge field does not use up the budget before its neighbours are shown. */
  #unfinished: (() => void)[] = [];

  /** `limit` is the most entries of each collection. */
  constructor(limit: number) {
    this.#limit = limit;
    this.#valuesLeft = Math.min(valuesPerEntry * limit, limits.inspectedValues);
  }

  paint(value: unknown, name: string): Portrait {
    const portrait = this.#begin(value, { parent: undefined, step: name, depth: 0 });
    for (const finish of this.#unfinished) finish();
    this.#unfinished = [];
    return portrait;
  }

  #begin(value: unknown, place: Place): Portrait {
    if (typeof value === "string") return this.#text(value);
    if (value === null || typeof value === "boolean") return value;
    if (typeof value === "number") {
      if (Object.is(value, -0)) return { $is: "-0" };
      return Number.isFinite(value) ? value : { $is: String(value) };
    }
    if (typeof value === "bigint") return this.#remark(`${value}n`);
    if (typeof value === "symbol") return { $is: "a symbol" };
    if (value === undefined) return { $is: "undefined" };
    if (Remark.is(value)) return { $is: value.text };
    const earlier = this.#seen.get(value);
    if (earlier !== undefined) return this.#remark(`the same as ${pathOf(earlier)}`);
    const anatomy = anatomyOf(value);
    if (anatomy instanceof Remark) return this.#remark(anatomy.text);
    this.#seen.set(value, place);
    return this.#collection(anatomy, place);
  }

  #collection({ form, className, size, entries }: Anatomy, place: Place): Portrait {
    const fields = Object.create(null) as Record<string, Portrait>;
    const items: Portrait[] = [];
    if (className !== undefined) fields["$class"] = this.#name(className);
    if (form !== "record") fields[form === "map" ? "$entries" : "$items"] = items;
    this.#unfinished.push(() => {
      let shown = 0;
      for (const [key, value] of entries) {
        if (shown === this.#limit || place.depth === deepest || this.#valuesLeft <= 0 || this.#charactersLeft <= 0)
          break;
        shown++;
        this.#valuesLeft--;
        const step = typeof key === "string" ? this.#name(key) : typeof key === "number" ? String(key) : "?";
        const below = { parent: place, step, depth: place.depth + 1 };
        if (form === "record") fields[step.startsWith("$") ? `$${step}` : step] = this.#begin(value, below);
        else if (form === "map") items.push([this.#begin(key, below), this.#begin(value, below)]);
        else items.push(this.#begin(value, below));
      }
      if (shown === size) return;
      this.hasCut = true;
      if (form === "list") items.push({ $more: size - shown });
      else fields["$more"] = size - shown;
    });
    return form === "list" && className === undefined ? items : fields;
  }

  #text(text: string): Portrait {
    const shown = this.#take(text, Math.max(nameCharacters, charactersPerEntry * this.#limit));
    return shown === text ? text : { $text: shown, $more: text.length - shown.length };
  }

  #remark(text: string): Portrait {
    return { $is: this.#name(text) };
  }

  #name(name: string): string {
    const shown = this.#take(name, nameCharacters);
    return shown === name ? name : `${shown}…`;
  }

  #take(text: string, most: number): string {
    const shown = text.slice(0, Math.min(most, Math.max(this.#charactersLeft, nameCharacters)));
    this.#charactersLeft -= shown.length;
    this.hasCut ||= shown.length < text.length;
    return shown;
  }
}

/** The part of `value` at the end of `path`, or how many of the steps lead anywhere. */
export function follow(value: unknown, path: readonly string[]): { value: unknown } | { steps: number } {
  for (const [steps, step] of path.entries()) {
    const anatomy = Object(value) === value && !Remark.is(value) ? anatomyOf(value as object) : undefined;
    const found = anatomy instanceof Remark ? undefined : anatomy?.find?.(step);
    if (found === undefined) return { steps };
    [value] = found;
  }
  return { value };
}

function pathOf({ parent, step }: Place): string {
  return parent === undefined ? step : `${pathOf(parent)}.${step}`;
}
