import { HandoverError } from "../../../common/error.ts";
import { limits } from "../../../common/limits.ts";
import type { ListingValue, RoomFacts } from "../../api/matchmaking.ts";

// What a filter and an order mean. A query is plain JSON, so that it travels and is stored as it is.

/** A room as a list shows it. */
export type Row = RoomFacts & Readonly<Record<string, ListingValue>>;
/** The values from one to another, with both. */
export type Span = readonly [from: ListingValue, to: ListingValue];
/** The spans are in order, and do not overlap. */
export type Clause = readonly [field: string, spans: readonly Span[]];

export interface Query {
  readonly where: readonly Clause[];
  /** Empty for the default order. */
  readonly orderBy: string;
  readonly isDescending: boolean;
}

export const factNames: readonly (keyof RoomFacts)[] = ["id", "members", "maxMembers", "locked"];
const defaultLimit = 50;
const quotedChars = 64;

export function valueIn(row: Row, field: string): ListingValue {
  return row[field] ?? null;
}

/** Null comes first, and then booleans, numbers and strings. */
export function compareValues(a: ListingValue, b: ListingValue): number {
  if (a === b) return 0;
  if (typeof a === typeof b) return a! < b! ? -1 : 1;
  return a === null || (b !== null && typeof a < typeof b) ? -1 : 1;
}

/** The first whole number below `end` for which `isPast` holds, or `end`. */
export function bisect(end: number, isPast: (position: number) => boolean): number {
  let [low, high] = [0, end];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (isPast(middle)) high = middle;
    else low = middle + 1;
  }
  return low;
}

function meets(row: Row, [field, spans]: Clause): boolean {
  const value = valueIn(row, field);
  const span = spans[spans.length === 1 ? 0 : bisect(spans.length, (at) => compareValues(value, spans[at]![1]) <= 0)];
  return span !== undefined && compareValues(span[0], value) <= 0 && compareValues(value, span[1]) <= 0;
}

/** The first clause that the row does not meet. */
export function unmetClause(row: Row, where: readonly Clause[]): Clause | undefined {
  for (const clause of where) if (!meets(row, clause)) return clause;
  return undefined;
}

/** Whether one room could meet both. */
export function mayOverlap(a: readonly Clause[], b: readonly Clause[]): boolean {
  const overlap = (one: Span, other: Span): boolean =>
    compareValues(one[0], other[1]) <= 0 && compareValues(other[0], one[1]) <= 0;
  return a.every(([field, spans]) =>
    b.every(([other, others]) => other !== field || spans.some((span) => others.some((each) => overlap(span, each)))),
  );
}

/** Whether two filters that may overlap name the same fields, and so differ at most in their ranges. */
export function isAlike(a: readonly Clause[], b: readonly Clause[]): boolean {
  return a.length === b.length && a.every(([field], index) => field === b[index]![0]);
}

export function isListingValue(value: unknown): value is ListingValue {
  if (typeof value === "string") return value.length <= limits.listingCharacters;
  return value === null || typeof value === "boolean" || Number.isFinite(value);
}

export const listingValueRule: string = `null, a boolean, a finite number or a string of up to ${limits.listingCharacters} characters`;

/** Takes what a user or a client wrote. Throws InvalidArgument. It does not know which fields there are. */
export function readQuery({ where = {}, orderBy = "" }: { where?: unknown; orderBy?: unknown }): Query {
  if (!isRecord(where)) throw invalid('`where` must be an object, as in { mode: "duel" }');
  if (typeof orderBy !== "string")
    throw invalid('`orderBy` must be the name of a field, as in "members" or "-members"');
  const fields = Object.keys(where).filter((field) => where[field] !== undefined);
  const most = limits.listingFields + factNames.length;
  if (fields.length > most) throw invalid(`\`where\` has ${fields.length} fields, and a room has at most ${most}`);
  const clauses = fields.toSorted().map((field): Clause => [field, readSpans(field, where[field])]);
  checkQueryLength(JSON.stringify({ where, orderBy }));
  return { where: clauses, orderBy: orderBy.replace(/^-(?=.)/, ""), isDescending: orderBy.startsWith("-") };
}

export function checkQueryLength({ length }: string): void {
  if (length > limits.queryCharacters)
    throw invalid(`the query has ${length} characters as JSON, and the limit is ${limits.queryCharacters}`);
}

function readSpans(field: string, condition: unknown): Span[] {
  const subject = `the condition on ${quoted(field)}`;
  if (isRecord(condition)) {
    const { min = -Infinity, max = Infinity, ...others } = condition;
    if (Object.keys(others).length > 0 || typeof min !== "number" || typeof max !== "number" || !(min <= max))
      throw invalid(`${subject} must be a value, a list of values, or { min, max } with two numbers in order`);
    // JSON has no infinity.
    return [[Math.max(min, -Number.MAX_VALUE), Math.min(max, Number.MAX_VALUE)]];
  }
  const values: unknown[] = Array.isArray(condition) ? condition : [condition];
  if (values.length > limits.conditionValues)
    throw invalid(`${subject} has ${values.length} values, and the limit is ${limits.conditionValues}`);
  const distinct = [...new Set(values)];
  if (!distinct.every(isListingValue)) throw invalid(`each value in ${subject} must be ${listingValueRule}`);
  return distinct.toSorted(compareValues).map((value) => [value, value]);
}

export function readLimit(limit: unknown = defaultLimit, most: number = limits.roomsListed): number {
  if (typeof limit === "number" && Number.isInteger(limit) && limit >= 1 && limit <= most) return limit;
  throw invalid(`\`limit\` must be a whole number from 1 to ${most}`);
}

/** Throws InvalidArgument for a field that the rooms do not have. `fields` are those of the type's listing. */
export function checkFields({ where, orderBy }: Query, type: string, fields: readonly string[]): void {
  const known = [...fields, ...factNames];
  const named = [...where.map(([field]) => field), ...(orderBy === "" ? [] : [orderBy])];
  const unknown = named.find((field) => !known.includes(field));
  if (unknown !== undefined)
    throw invalid(`the rooms of "${type}" have no field ${quoted(unknown)}; they have ${known.join(", ")}`);
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  const prototype: unknown = typeof value === "object" && value !== null && Object.getPrototypeOf(value);
  return prototype === Object.prototype || prototype === null;
}

export function quoted(text: string): string {
  return JSON.stringify(text.slice(0, quotedChars));
}

export function invalid(message: string): HandoverError {
  return new HandoverError("InvalidArgument", message);
}
