import { isDeepStrictEqual, types } from "node:util";
import { limits } from "../../common/limits.ts";
import type { EncodingClass } from "./classes.ts";
import type { Definitions, Walk } from "./definitions.ts";
import { bufferKind, formatVersion, Lock, Tag, type ViewClass, viewClasses } from "./format.ts";
import { Numbering } from "./numbering.ts";
import { type Placement, placeOverlapping } from "./overlaps.ts";
import { cannotCarry, mapValueStep, propertyStep, Uncarriable, unknownClass } from "./uncarriable.ts";
import { ByteWriter } from "./writer.ts";

export interface EncodeOptions {
  /** The result begins with it, which saves the caller a copy. */
  readonly prefix?: Uint8Array;
  /** Gets every object within the value, in the order of the numbers that `Unify` is given. */
  readonly list?: (objects: ReadonlySet<object>) => void;
  /**
   * Does not look for properties that the format has no place for, which is most of the cost of encoding. A property
   * that is hidden, has a symbol for its key or was added to a built-in is then left out, and a getter gives its value.
   */
  readonly skims?: boolean;
  /** Gets the prototype of each instance of a registered class, and perhaps others. */
  readonly prototypes?: Set<object | null>;
}

const viewKinds = new Map(viewClasses.flatMap((view, kind) => (view ? [[view.prototype, kind] as const] : [])));

// A Proxy's trap can encode while an encoding is under way, and then finds no idle writer.
let idleWriter: ByteWriter | undefined;
let walks = 0;

export function encode(value: unknown, rootName: string, definitions: Definitions, options: EncodeOptions): Uint8Array {
  const { prefix, list } = options;
  const out = idleWriter ?? new ByteWriter();
  idleWriter = undefined;
  try {
    begin(out, prefix);
    if (typeof value !== "object" || value === null) writePrimitive(out, value);
    else {
      let encoder = new Encoder(out, definitions, options);
      const placements = encoder.root(value);
      if (placements !== undefined && placements.size > 0) {
        out.reset();
        begin(out, prefix);
        encoder = new Encoder(out, definitions, options, placements);
        encoder.root(value);
      }
      list?.(encoder.seen.objects);
    }
    return out.result();
  } catch (caught) {
    throw Uncarriable.from(caught).toError(rootName);
  } finally {
    out.reset();
    idleWriter = out;
  }
}

function begin(out: ByteWriter, prefix: Uint8Array | undefined): void {
  if (prefix !== undefined) out.raw(prefix);
  out.byte(formatVersion);
}

function writePrimitive(out: ByteWriter, value: unknown): void {
  if (typeof value === "number") out.number(value);
  else if (typeof value === "string") out.text(value);
  else if (typeof value === "boolean") out.byte(value ? Tag.true : Tag.false);
  else if (value === undefined) out.byte(Tag.undefined);
  else if (value === null) out.byte(Tag.null);
  else if (typeof value === "bigint") {
    out.byte(Tag.bigint);
    out.text(value.toString(16));
  } else throw cannotCarry(`a ${typeof value}`);
}

/** One walk over one value. */
class Encoder {
  private readonly out: ByteWriter;
  private readonly definitions: Definitions;
  private readonly skims: boolean;
  private readonly prototypes: Set<object | null> | undefined;
  private readonly placements: ReadonlyMap<object, Placement> | undefined;
  readonly seen: Numbering = new Numbering();
  private readonly walk: Walk = { id: ++walks, shapes: 0 };
  /** The instances whose encoded values are being written. They do not exist yet when those are read. */
  private unfinished: object[] | undefined;
  private looseBuffers: Uint8Array[] | undefined;

  constructor(
    out: ByteWriter,
    definitions: Definitions,
    options: EncodeOptions,
    placements?: ReadonlyMap<object, Placement>,
  ) {
    this.out = out;
    this.definitions = definitions;
    this.skims = options.skims === true;
    this.prototypes = options.prototypes;
    this.placements = placements;
  }

  /** Returns the Buffers that turned out to share bytes. If there are any, the walk has to be made again with them. */
  root(value: object): Map<object, Placement> | undefined {
    this.object(value, 1);
    return this.looseBuffers && placeOverlapping(this.looseBuffers, this.seen.objects);
  }

  private value(value: unknown, depth: number): void {
    if (typeof value === "object" && value !== null) this.object(value, depth + 1);
    else if (typeof value === "number") this.out.number(value);
    else if (typeof value === "string") this.out.text(value);
    else writePrimitive(this.out, value);
  }

  private object(value: object, depth: number): void {
    const number = this.seen.meet(value);
    if (number >= 0) return this.reference(value, number);
    if (depth > limits.nestingLevels) throw new Uncarriable(`is nested more than ${limits.nestingLevels} levels deep`);

    const prototype = Object.getPrototypeOf(value) as object | null;
    const lock = Object.isExtensible(value) ? undefined : this.lock(value);
    const isArray = Array.isArray(value);
    if (isArray && prototype === Array.prototype) return this.array(value, depth);
    if (prototype !== Object.prototype) this.prototypes?.add(prototype);
    const { records, encoding } = this.definitions.classes;
    if (!isArray && (prototype === Object.prototype || records.byPrototype.has(prototype)))
      return this.record(value, prototype, lock, depth);
    if (encoding.has(prototype!)) return this.encoded(value, encoding.get(prototype!)!, depth);
    if (isArray) throw cannotCarry("an array with another prototype than Array's");
    this.builtIn(value, prototype!, depth);
  }

  private reference(value: object, number: number): void {
    if (this.unfinished?.includes(value) === true)
      throw cannotCarry("an instance within what its own `encode` returned");
    this.out.byte(Tag.reference);
    this.out.count(number);
  }

  private lock(value: object): number {
    // A typed array with elements can be neither sealed nor frozen, whatever V8 answers.
    const sealed = !ArrayBuffer.isView(value) && Object.isSealed(value);
    // V8 also calls an empty array frozen while its length can still be written.
    const frozen = sealed && Object.isFrozen(value) && !Object.getOwnPropertyDescriptor(value, "length")?.writable;
    const lock = frozen ? Lock.frozen : sealed ? Lock.sealed : Lock.nonExtensible;
    this.out.byte(Tag.locked);
    this.out.byte(lock);
    return lock;
  }

  private record(value: object, prototype: object | null, lock: number | undefined, depth: number): void {
    const { skims, out } = this;
    if (!skims) refuseSymbolKeys(value);
    const keys = skims ? Object.keys(value) : Object.getOwnPropertyNames(value);
    const shaped = this.definitions.writeHead(out, this.walk, prototype, keys);
    let i = 0;
    try {
      for (; i < keys.length; i++) {
        const key = keys[i]!;
        if (!shaped) out.text(key);
        this.value(skims ? (value as Record<string, unknown>)[key] : plainValue(value, key, lock), depth);
      }
    } catch (caught) {
      throw Uncarriable.under(propertyStep(keys[i]!), caught);
    }
  }

  private array(value: readonly unknown[], depth: number): void {
    const { skims } = this;
    if (!skims) refuseSymbolKeys(value);
    const { length } = value;
    // Listing an array's keys makes a string of each index. Counting its values finds holes and named properties too.
    if ((!skims && Object.values(value).length !== length) || hasHole(value)) return this.sparseArray(value, depth);
    this.out.byte(Tag.array);
    this.out.count(length);
    let i = 0;
    try {
      for (; i < length; i++) this.value(value[i], depth);
    } catch (caught) {
      throw Uncarriable.under(`[${i}]`, caught);
    }
  }

  private sparseArray(value: readonly unknown[], depth: number): void {
    const keys = Object.keys(value);
    refuseKeys(
      keys.filter((key) => String(Number(key) >>> 0) !== key || Number(key) >= value.length),
      "a named property of an array",
    );
    this.out.byte(Tag.sparseArray);
    this.out.count(value.length);
    this.out.count(keys.length);
    for (const key of keys) {
      this.out.count(Number(key));
      this.step(`[${key}]`, value[Number(key)], depth);
    }
  }

  private step(step: string, value: unknown, depth: number): void {
    try {
      this.value(value, depth);
    } catch (caught) {
      throw Uncarriable.under(step, caught);
    }
  }

  private builtIn(value: object, prototype: object, depth: number): void {
    const kind = viewKinds.get(prototype);
    if (kind !== undefined && ArrayBuffer.isView(value)) return this.view(value, kind, depth);
    const errorName = this.definitions.classes.errors.byPrototype.get(prototype);
    if (errorName !== undefined) return this.error(value, errorName, depth);
    if (prototype === RegExp.prototype && types.isRegExp(value)) return this.regExp(value, depth);
    if (prototype === Map.prototype) this.map(value as Map<unknown, unknown>, depth);
    else if (prototype === Set.prototype) this.set(value as Set<unknown>, depth);
    else if (prototype === Date.prototype) this.out.float(Tag.date, (value as Date).getTime());
    else if (prototype === ArrayBuffer.prototype) this.bytes(Tag.arrayBuffer, bytesOf(value as ArrayBuffer));
    else throw unknownClass(prototype);
    if (!this.skims) refuseKeys(Reflect.ownKeys(value), "a property added to a built-in object");
  }

  private encoded(value: object, stored: EncodingClass, depth: number): void {
    this.out.byte(Tag.encoded);
    this.out.text(stored.name);
    const saved = stored.encode(value);
    (this.unfinished ??= []).push(value);
    this.step(".encode()", saved, depth);
    this.unfinished.pop();
  }

  private error(value: object, name: string, depth: number): void {
    refuseSymbolKeys(value);
    const keys = Object.getOwnPropertyNames(value);
    this.out.byte(Tag.error);
    this.out.text(name);
    this.out.count(keys.length);
    for (const key of keys) {
      const property = Reflect.getOwnPropertyDescriptor(value, key)!;
      // V8 gives each error a getter for its stack.
      if (key !== "stack" && !("value" in property)) refuseKeys([key], "a getter or setter");
      this.out.text(key);
      this.out.byte(property.enumerable === true ? 1 : 0);
      this.step(propertyStep(key), Reflect.get(value, key), depth);
    }
  }

  private regExp(value: RegExp, depth: number): void {
    refuseKeys(
      Reflect.ownKeys(value).filter((key) => key !== "lastIndex"),
      "a property added to a built-in object",
    );
    this.out.byte(Tag.regExp);
    this.out.text(value.source);
    this.out.text(value.flags);
    this.step(".lastIndex", value.lastIndex, depth);
  }

  private map(value: ReadonlyMap<unknown, unknown>, depth: number): void {
    this.out.byte(Tag.map);
    this.out.count(value.size);
    let position = 0;
    for (const [key, entry] of value) {
      let inKey = true;
      try {
        this.value(key, depth);
        inKey = false;
        this.value(entry, depth);
      } catch (caught) {
        throw Uncarriable.under(inKey ? `.keys()[${position}]` : mapValueStep(key, position), caught);
      }
      position++;
    }
  }

  private set(value: ReadonlySet<unknown>, depth: number): void {
    this.out.byte(Tag.set);
    this.out.count(value.size);
    let position = 0;
    try {
      for (const member of value) {
        this.value(member, depth);
        position++;
      }
    } catch (caught) {
      throw Uncarriable.under(`.values()[${position}]`, caught);
    }
  }

  private view(value: ArrayBufferView, kind: number, depth: number): void {
    if (!this.skims) refuseAddedToView(value, kind);
    const placement = kind === bufferKind ? this.placements?.get(value) : value;
    if (placement === undefined) {
      if (!(value.buffer instanceof ArrayBuffer)) throw cannotCarry("a Buffer over shared memory");
      (this.looseBuffers ??= []).push(value as Uint8Array);
      return this.bytes(Tag.buffer, value as Uint8Array);
    }
    this.out.byte(Tag.view);
    this.out.byte(kind);
    this.out.count(placement.byteOffset);
    this.out.count(value.byteLength);
    // A view and its memory are one level.
    this.step(".buffer", placement.buffer, depth - 1);
  }

  private bytes(tag: number, bytes: Uint8Array): void {
    this.out.byte(tag);
    this.out.count(bytes.length);
    this.out.raw(bytes);
  }
}

function hasHole(array: readonly unknown[]): boolean {
  for (let i = 0; i < array.length; i++) if (array[i] === undefined && !(i in array)) return true;
  return false;
}

function refuseSymbolKeys(value: object): void {
  refuseKeys(Object.getOwnPropertySymbols(value), "a property with a symbol for its key");
}

/** Listing a typed array's keys makes a string of each index. Comparing it with a bare twin finds the other keys alone. */
function refuseAddedToView(view: ArrayBufferView, kind: number): void {
  const { buffer, byteOffset, byteLength } = view as ArrayBufferView<ArrayBuffer>;
  // An empty view may have lost its memory, and then it can have no twin.
  if (byteLength > 0) {
    const View = viewClasses[kind] as ViewClass;
    const twin =
      kind === bufferKind
        ? Buffer.from(buffer, byteOffset, byteLength)
        : new View(buffer, byteOffset, byteLength / (View.BYTES_PER_ELEMENT ?? 1));
    if (isDeepStrictEqual(view, twin)) return;
  }
  refuseKeys(Reflect.ownKeys(view).slice((view as Partial<Uint8Array>).length), "a property added to a typed array");
}

function refuseKeys(keys: readonly (string | symbol)[], what: string): void {
  if (keys.length > 0) throw Uncarriable.under(propertyStep(keys[0]!), cannotCarry(what));
}

function plainValue(record: object, key: string, lock: number | undefined): unknown {
  const property = Reflect.getOwnPropertyDescriptor(record, key)!;
  if (!(property.writable && property.enumerable && property.configurable)) checkAttributes(property, lock);
  return property.value;
}

/** Passes only a property that locking the whole object would make again. */
function checkAttributes(property: PropertyDescriptor, lock: number | undefined): void {
  if (!("value" in property)) throw cannotCarry("a getter or setter");
  if (!property.enumerable) throw cannotCarry("a non-enumerable property");
  if (lock === Lock.frozen || (lock === Lock.sealed && property.writable)) return;
  throw cannotCarry("a read-only or non-configurable property of an object that is not frozen");
}

function bytesOf(buffer: ArrayBuffer): Uint8Array {
  if (Reflect.get(buffer, "resizable") === true) throw cannotCarry("a resizable ArrayBuffer");
  try {
    return new Uint8Array(buffer);
  } catch {
    throw cannotCarry("a detached ArrayBuffer");
  }
}
