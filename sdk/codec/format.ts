/**
 * The format: one version byte, then one value. A value is a tag and what the tag's comment says. A count is an
 * unsigned LEB128 number, and fixed-width numbers are little-endian. Objects of every kind are numbered in the order
 * in which they begin, and so are shapes.
 */
export const formatVersion = 1;

/** Three ranges of tags hold a small number themselves: the tag less the start of its range. */
export const inlineRange = 0x40;
export const smallIntegerTag = 0x00;
/** The number is a length, and that many ASCII characters follow. */
export const shortTextTag = 0x40;
/** The number names an earlier shape, and a value for each of its keys follows. */
export const earlyShapeTag = 0x80;

export const Tag = {
  undefined: 0xc0,
  null: 0xc1,
  false: 0xc2,
  true: 0xc3,
  int16: 0xc4,
  int32: 0xc5,
  float64: 0xc6,
  /** Text: hexadecimal digits, after a minus sign if negative. */
  bigint: 0xc7,
  /** A uint32 of bytes, then the bytes. */
  utf8: 0xc8,
  /** A count of code units, then the units. For text with a lone surrogate, which UTF-8 cannot hold. */
  utf16: 0xc9,
  /** The number of an earlier object. */
  reference: 0xca,
  /** A prototype (true for Object, null for none, or a class name), a count, the keys, then the values. */
  newShape: 0xcb,
  /** The number of an earlier shape, then the values. */
  shape: 0xcc,
  /** A prototype, a count, then each key with its value. For objects whose keys are unlikely to recur. */
  dictionary: 0xcd,
  /** A count, then the elements. */
  array: 0xce,
  /** The length, a count, then each index with its element. */
  sparseArray: 0xcf,
  /** A count, then each key with its value. */
  map: 0xd0,
  /** A count, then the members. */
  set: 0xd1,
  /** A float64. */
  date: 0xd2,
  /** A count, then the bytes. */
  arrayBuffer: 0xd3,
  /** A byte that indexes `viewNames`, the offset and the length in bytes, then the ArrayBuffer as a value. */
  view: 0xd4,
  /** A count, then the bytes of a Node.js Buffer that shares them with nothing else in the value. */
  buffer: 0xd5,
  /** A byte that indexes `locks`, then the object. */
  locked: 0xd6,
  /** The source and the flags as text, then `lastIndex` as a value. */
  regExp: 0xd7,
  /** The name of the class, a count, then each own key with a byte that says whether it is enumerable, and its value. */
  error: 0xd8,
  /** The name of a class that encodes its instances itself, then the value that it has made of one. */
  encoded: 0xd9,
} as const;

export const viewNames = [
  "Buffer",
  "DataView",
  "Int8Array",
  "Uint8Array",
  "Uint8ClampedArray",
  "Int16Array",
  "Uint16Array",
  "Int32Array",
  "Uint32Array",
  "Float16Array",
  "Float32Array",
  "Float64Array",
  "BigInt64Array",
  "BigUint64Array",
] as const;

export interface ViewClass {
  new (buffer: ArrayBuffer, byteOffset: number, length: number): ArrayBufferView;
  readonly prototype: object;
  readonly BYTES_PER_ELEMENT?: number;
}

/** In the order of `viewNames`. A browser has no Buffer, and Node.js 20 no Float16Array. */
export const viewClasses = viewNames.map((name) => Reflect.get(globalThis, name) as ViewClass | undefined);
export const bufferKind = viewNames.indexOf("Buffer");

export const Lock = { nonExtensible: 0, sealed: 1, frozen: 2 } as const;
export const locks: readonly ((target: object) => object)[] = [Object.preventExtensions, Object.seal, Object.freeze];
