import { limits } from "../../common/limits.ts";
import type { PrototypeName } from "./classes.ts";
import { bufferKind, earlyShapeTag, formatVersion, inlineRange, Lock, Tag, viewClasses } from "./format.ts";
import { type Placement, placeOverlapping } from "./overlaps.ts";
import { cannotCarry, mapValueStep, propertyStep, Uncarriable, unknownClass } from "./uncarriable.ts";
import { ByteWriter } from "./writer.ts";

interface Shape {
  readonly prototype: object | null;
  readonly keys: readonly string[];
  readonly number: number;
}

const keysPerShape = 64;
const shapesPerFirstKey = 16;
const viewKinds = new Map(viewClasses.flatMap((view, kind) => (view ? [[view.prototype, kind] as const] : [])));

// A Proxy's trap can encode while an encoding is under way, and then finds no idle writer.
let idleWriter: ByteWriter | undefined;

export function encode(
  value: unknown,
  rootName: string,
  names: ReadonlyMap<object | null, PrototypeName>,
  prefix: Uint8Array | undefined,
  list: ((objects: ReadonlySet<object>) => void) | undefined,
): Uint8Array {
  const out = idleWriter ?? new ByteWriter();
  idleWriter = undefined;
  try {
    begin(out, prefix);
    if (typeof value !== "object" || value === null) writePrimitive(out, value);
    else {
      let encoder = new Encoder(out, names);
      const placements = encoder.root(value);
      if (placements !== undefined && placements.size > 0) {
        out.reset();
        begin(out, prefix);
        encoder = new Encoder(out, names, placements);
        encoder.root(value);
      }
      list?.(encoder.seen);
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
  private readonly names: ReadonlyMap<object | null, PrototypeName>;
  private readonly placements: ReadonlyMap<object, Placement> | undefined;
  readonly seen: Set<object> = new Set();
  // Most values share nothing, so objects get their numbers, from the order of `seen`, only once one recurs.
  private numbering: { readonly numbers: Map<object, number>; readonly rest: Iterator<object> } | undefined;
  private shapes: Map<string | undefined, Shape[]> | undefined;
  private shapeCount = 0;
  private looseBuffers: Uint8Array[] | undefined;

  constructor(out: ByteWriter, names: Encoder["names"], placements?: ReadonlyMap<object, Placement>) {
    this.out = out;
    this.names = names;
    this.placements = placements;
  }

  /** Returns the Buffers that turned out to share bytes. If there are any, the walk has to be made again with them. */
  root(value: object): Map<object, Placement> | undefined {
    this.object(value, 1);
    return this.looseBuffers && placeOverlapping(this.looseBuffers, this.seen);
  }

  private value(value: unknown, depth: number): void {
    if (typeof value === "object" && value !== null) this.object(value, depth + 1);
    else if (typeof value === "number") this.out.number(value);
    else if (typeof value === "string") this.out.text(value);
    else writePrimitive(this.out, value);
  }

  private object(value: object, depth: number): void {
    const { seen } = this;
    const before = seen.size;
    if (seen.add(value).size === before) return this.reference(value);
    if (depth > limits.nestingLevels) throw new Uncarriable(`is nested more than ${limits.nestingLevels} levels deep`);

    const prototype = Object.getPrototypeOf(value) as object | null;
    const lock = Object.isExtensible(value) ? undefined : this.lock(value);
    if (Array.isArray(value)) {
      if (prototype !== Array.prototype) throw cannotCarry("an array with another prototype than Array's");
      this.array(value, depth);
    } else if (prototype === Object.prototype || this.names.has(prototype)) this.record(value, prototype, lock, depth);
    else this.builtIn(value, prototype!, depth);
  }

  private reference(value: object): void {
    const { numbers, rest } = (this.numbering ??= { numbers: new Map<object, number>(), rest: this.seen.values() });
    while (!numbers.has(value)) numbers.set(rest.next().value as object, numbers.size);
    this.out.byte(Tag.reference);
    this.out.count(numbers.get(value)!);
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
    refuseSymbolKeys(value);
    const keys = Object.getOwnPropertyNames(value);
    const shaped = this.triedShape(prototype, keys);
    if (!shaped) this.recordHead(Tag.dictionary, prototype, keys);
    let i = 0;
    try {
      for (; i < keys.length; i++) {
        const key = keys[i]!;
        const property = Object.getOwnPropertyDescriptor(value, key)!;
        if (!(property.writable && property.enumerable && property.configurable)) checkAttributes(property, lock);
        if (!shaped) this.out.text(key);
        this.value(property.value, depth);
      }
    } catch (caught) {
      throw Uncarriable.under(propertyStep(keys[i]!), caught);
    }
  }

  private triedShape(prototype: object | null, keys: readonly string[]): boolean {
    if (keys.length > keysPerShape) return false;
    const { out } = this;
    const shapes = (this.shapes ??= new Map<string | undefined, Shape[]>());
    let candidates = shapes.get(keys[0]);
    if (candidates === undefined) shapes.set(keys[0], (candidates = []));
    for (const shape of candidates) {
      if (shape.prototype !== prototype || !sameKeys(shape.keys, keys)) continue;
      if (shape.number < inlineRange) out.byte(earlyShapeTag + shape.number);
      else {
        out.byte(Tag.shape);
        out.count(shape.number);
      }
      return true;
    }
    if (candidates.length === shapesPerFirstKey) return false;
    candidates.push({ prototype, keys, number: this.shapeCount++ });
    this.recordHead(Tag.newShape, prototype, keys);
    for (const key of keys) out.text(key);
    return true;
  }

  private recordHead(tag: number, prototype: object | null, keys: readonly string[]): void {
    this.out.byte(tag);
    writePrimitive(this.out, this.names.get(prototype));
    this.out.count(keys.length);
  }

  private array(value: readonly unknown[], depth: number): void {
    refuseSymbolKeys(value);
    const { length } = value;
    // Listing an array's keys makes a string of each index. Counting its values finds holes and named properties too.
    if (Object.values(value).length !== length || hasHole(value)) return this.sparseArray(value, depth);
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
    if (prototype === Map.prototype) this.map(value as Map<unknown, unknown>, depth);
    else if (prototype === Set.prototype) this.set(value as Set<unknown>, depth);
    else if (prototype === Date.prototype) this.out.float(Tag.date, (value as Date).getTime());
    else if (prototype === ArrayBuffer.prototype) this.bytes(Tag.arrayBuffer, bytesOf(value as ArrayBuffer));
    else throw unknownClass(prototype);
    refuseKeys(Reflect.ownKeys(value), "a property added to a built-in object");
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

function sameKeys(a: readonly string[], b: readonly string[]): boolean {
  if (a.length !== b.length) return false;
  for (let i = 1; i < a.length; i++) if (a[i] !== b[i]) return false;
  return true;
}

function hasHole(array: readonly unknown[]): boolean {
  for (let i = 0; i < array.length; i++) if (array[i] === undefined && !(i in array)) return true;
  return false;
}

function refuseSymbolKeys(value: object): void {
  refuseKeys(Object.getOwnPropertySymbols(value), "a property with a symbol for its key");
}

function refuseKeys(keys: readonly (string | symbol)[], what: string): void {
  if (keys.length > 0) throw Uncarriable.under(propertyStep(keys[0]!), cannotCarry(what));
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
