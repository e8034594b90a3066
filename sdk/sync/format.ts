// The binary form of views, which belongs to the binary subprotocol's version. docs/view-format.md describes it.

/** The first byte of an update. */
export const Update = { change: 0, snapshot: 1, noRoom: 2, failed: 3 } as const;

/** What a value begins with. */
export const Tag = {
  undefined: 0,
  null: 1,
  false: 2,
  true: 3,
  float: 4,
  text: 5,
  bytes: 6,
  object: 7,
  array: 8,
  map: 9,
  set: 10,
  /** An object with the fields of its model, or the same text as its model. */
  likeModel: 11,
  /** Plus the integer, as `zigzag` makes it. */
  integer: 12,
} as const;

export type Kind = typeof Tag.object | typeof Tag.array | typeof Tag.map | typeof Tag.set;

/** What a change begins with, unless it is the difference of an integer. */
export const Change = { replace: 0, edit: 1, fields: 0x80 } as const;

/** A `fields` byte has one bit for each of so many fields, and the bit `moreFields` if another such byte follows. */
export const fieldsPerByte = 6;
export const moreFields = 0x40;

/** An operation of an edit is one of these, plus four times its count. */
export const Op = { keep: 0, change: 1, insert: 2, jump: 3 } as const;

export type Key = string | number;

/** The step to which numbers are rounded, by the name of their field. 0 keeps them exact. */
export interface Precision {
  readonly fields: ReadonlyMap<string, number>;
  readonly others: number;
}

/** What an update says besides the view. */
export interface Moment {
  readonly tick: number;
  readonly time: number;
  readonly input: number;
}

/** An entry of a list, Map or Set is rounded as the field that holds the collection. */
export function stepOf(precision: Precision, kind: Kind, key: Key, outer: number): number {
  return kind === Tag.object ? (precision.fields.get(key as string) ?? precision.others) : outer;
}

/** Numbers are compared and sent as counts of their step. Adding 0 makes -0 plain. */
export function toSteps(value: number, step: number): number {
  return (step === 0 ? value : Math.round(value / step)) + 0;
}

/** Dividing gives 0.3 where multiplying would give 0.30000000000000004. */
export function fromSteps(count: number, step: number): number {
  return step === 0 ? count : step < 1 ? count / (1 / step) : count * step;
}

export function zigzag(integer: number): number {
  return integer < 0 ? -2 * integer - 1 : 2 * integer;
}

export function unzigzag(count: number): number {
  return count % 2 === 1 ? -(count + 1) / 2 : count / 2;
}
