import { HandoverError, messageOf } from "../../common/error.ts";
import { limits } from "../../common/limits.ts";
import { builderFor, type Source } from "./builders.ts";
import type { Classes } from "./classes.ts";
import * as format from "./format.ts";
import { bufferKind, formatVersion, locks, viewClasses, viewNames } from "./format.ts";
import { malformed, Reader } from "./reader.ts";
import { quote } from "./uncarriable.ts";
import type { KnownShapes, Shape } from "./shapes.ts";

// V8 folds a module's own constants into its code, but loads an import each time.
const { earlyShapeTag, inlineRange, shortTextTag, smallIntegerTag, Tag } = format;

type Fields = Record<string, unknown>;

/** Gets each decoded object with its number, and returns it or an equal object that is to take its place. */
export type Unify = (number: number, value: object) => object;

const usesWorthABuilder = 12;
const longestArray = 2 ** 32 - 1;

export function decode(
  bytes: Uint8Array,
  classes: Classes,
  knownShapes: KnownShapes,
  unify: Unify | undefined,
  prototypes: Set<object | null> | undefined,
): unknown {
  const input = new Reader(bytes);
  const version = input.byte();
  if (version !== formatVersion) throw malformed(`their format is ${version}, and this release reads ${formatVersion}`);
  const decoder = unify
    ? new UnifyingDecoder(input, classes, knownShapes, unify)
    : new Decoder(input, classes, knownShapes);
  const value = decoder.value(1);
  if (input.left > 0) throw malformed("more follows the value");
  if (prototypes !== undefined) decoder.addPrototypesTo(prototypes);
  return value;
}

/** One walk over one input. Whatever its counts claim, time and memory stay in proportion to its length. */
class Decoder implements Source {
  private readonly input: Reader;
  private readonly classes: Classes;
  private readonly knownShapes: KnownShapes;
  protected readonly objects: (object | undefined)[] = [];
  private readonly shapes: Shape[] = [];
  // Each element of an array takes at least a byte.
  private elementsLeft: number;

  constructor(input: Reader, classes: Classes, knownShapes: KnownShapes) {
    this.input = input;
    this.classes = classes;
    this.knownShapes = knownShapes;
    this.elementsLeft = input.left;
  }

  value(depth: number): unknown {
    const { input } = this;
    const tag = input.byte();
    if (tag < smallIntegerTag + inlineRange) return tag - smallIntegerTag;
    if (tag < shortTextTag + inlineRange) return input.ascii(tag - shortTextTag);
    switch (tag) {
      case Tag.undefined:
        return undefined;
      case Tag.null:
        return null;
      case Tag.false:
        return false;
      case Tag.true:
        return true;
      case Tag.int16:
        return input.int16();
      case Tag.int32:
        return input.int32();
      case Tag.float64:
        return input.float64();
      case Tag.bigint:
        return this.bigint();
      case Tag.utf8:
      case Tag.utf16:
        return this.text(tag);
      case Tag.reference:
        return known(this.objects[input.count()], "object");
      case Tag.locked:
        return this.locked(depth);
      default:
        return this.object(tag, depth);
    }
  }

  addPrototypesTo(prototypes: Set<object | null>): void {
    for (const object of this.objects) if (object) prototypes.add(Object.getPrototypeOf(object) as object | null);
  }

  private object(tag: number, depth: number): object {
    if (depth > limits.nestingLevels) throw malformed(`they nest more than ${limits.nestingLevels} levels deep`);
    const { input } = this;
    if (tag < earlyShapeTag + inlineRange) return this.record(known(this.shapes[tag - earlyShapeTag], "shape"), depth);
    switch (tag) {
      case Tag.newShape:
        return this.record(this.newShape(), depth);
      case Tag.shape:
        return this.record(known(this.shapes[input.count()], "shape"), depth);
      case Tag.dictionary:
        return this.dictionary(depth);
      case Tag.array:
        return this.array(depth);
      case Tag.sparseArray:
        return this.sparseArray(depth);
      case Tag.map: {
        const map = this.begin(new Map<unknown, unknown>());
        for (let left = input.count(); left > 0; left--) map.set(this.value(depth + 1), this.value(depth + 1));
        return map;
      }
      case Tag.set: {
        const set = this.begin(new Set<unknown>());
        for (let left = input.count(); left > 0; left--) set.add(this.value(depth + 1));
        return set;
      }
      case Tag.date:
        return this.begin(new Date(input.float64()));
      case Tag.arrayBuffer:
        return this.begin(this.memory());
      case Tag.buffer: {
        const memory = this.memory();
        return this.begin(viewOf(bufferKind, memory, 0, memory.byteLength));
      }
      case Tag.regExp:
        return this.regExp(depth);
      case Tag.error:
        return this.error(depth);
      case Tag.encoded:
        return this.encoded(depth);
      case Tag.view:
        return this.view();
      default:
        throw malformed(`the tag ${tag} is unknown`);
    }
  }

  begin<T extends object>(value: T): T {
    this.objects.push(value);
    return value;
  }

  private locked(depth: number): object {
    const lock = known(locks[this.input.byte()], "lock");
    const value = this.object(this.input.byte(), depth);
    if (ArrayBuffer.isView(value) && lock !== Object.preventExtensions) throw malformed("a view is sealed");
    return lock(value);
  }

  private text(tag: number = this.input.byte()): string {
    const { input } = this;
    if (tag >= shortTextTag && tag < shortTextTag + inlineRange) return input.ascii(tag - shortTextTag);
    if (tag === Tag.utf8) return input.utf8(input.int32() >>> 0);
    if (tag === Tag.utf16) return input.utf16(input.count());
    throw malformed("a string is missing");
  }

  private bigint(): bigint {
    const text = this.text();
    if (!/^-?[\da-f]+$/.test(text)) throw malformed("a BigInt is not hexadecimal");
    return text.startsWith("-") ? -BigInt(`0x${text.slice(1)}`) : BigInt(`0x${text}`);
  }

  private prototype(): object | null {
    const tag = this.input.byte();
    if (tag === Tag.true) return Object.prototype;
    if (tag === Tag.null) return null;
    return this.registered(this.classes.records.byName, tag);
  }

  /** Reads the name of a class. */
  private registered<Known>(known: Pick<ReadonlyMap<string, Known>, "get">, tag?: number): Known {
    const name = this.text(tag);
    const found = known.get(name);
    if (found !== undefined) return found;
    throw new HandoverError(
      "NotSerializable",
      `the value holds a ${quote(name)}, which is not a registered class here`,
    );
  }

  private encoded(depth: number): object {
    const stored = this.registered(this.classes.encoding);
    const number = this.objects.push(undefined) - 1;
    const saved = this.value(depth + 1);
    try {
      return (this.objects[number] = stored.decode(saved));
    } catch (caught) {
      throw new HandoverError("NotSerializable", `the class ${stored.name} cannot decode: ${messageOf(caught)}`, {
        cause: caught,
      });
    }
  }

  private error(depth: number): Error {
    const error = this.begin(Object.setPrototypeOf(new Error(), this.registered(this.classes.errors.byName)) as Error);
    delete error.stack;
    for (let left = this.input.count(); left > 0; left--) {
      const [key, enumerable] = [this.text(), this.input.byte() === 1];
      Object.defineProperty(error, key, {
        value: this.value(depth + 1),
        enumerable,
        writable: true,
        configurable: true,
      });
    }
    return error;
  }

  private regExp(depth: number): RegExp {
    const [source, flags] = [this.text(), this.text()];
    let pattern: RegExp;
    try {
      pattern = this.begin(new RegExp(source, flags));
    } catch (caught) {
      throw malformed(messageOf(caught));
    }
    return Object.assign(pattern, { lastIndex: this.value(depth + 1) });
  }

  private newShape(): Shape {
    const shape = this.knownShapes.read(this.input, () => this.definition());
    this.shapes.push(shape);
    return shape;
  }

  private definition(): Shape {
    const prototype = this.prototype();
    const keys: string[] = [];
    for (let left = this.input.count(); left > 0; left--) keys.push(this.text());
    const shadows = prototype !== null && keys.some((key) => key in prototype);
    return { prototype, keys, shadows, uses: 0, builder: undefined };
  }

  private record(shape: Shape, depth: number): object {
    if (shape.builder !== undefined) return shape.builder(this, depth + 1);
    const { prototype, keys, shadows } = shape;
    if (++shape.uses === usesWorthABuilder && prototype === Object.prototype) shape.builder = builderFor(keys);
    const record = this.begin(prototype === Object.prototype ? {} : (Object.create(prototype) as Fields));
    if (shadows) for (const key of keys) define(record, key, this.value(depth + 1));
    else for (let i = 0; i < keys.length; i++) record[keys[i]!] = this.value(depth + 1);
    return record;
  }

  private dictionary(depth: number): Fields {
    const record = this.begin(Object.create(this.prototype()) as Fields);
    for (let left = this.input.count(); left > 0; left--) {
      const key = this.text();
      if (key in record) define(record, key, this.value(depth + 1));
      else record[key] = this.value(depth + 1);
    }
    return record;
  }

  private array(depth: number): unknown[] {
    const length = this.input.count();
    if ((this.elementsLeft -= length) < 0) throw malformed("an array is longer than they are");
    // oxlint-disable-next-line unicorn/no-new-array -- Grown by `push`, even a pair would hold room for 17.
    const array = this.begin(new Array<unknown>(length));
    for (let i = 0; i < length; i++) array[i] = this.value(depth + 1);
    return array;
  }

  private sparseArray(depth: number): unknown[] {
    const { input } = this;
    const length = input.count();
    if (length > longestArray) throw malformed("an array is too long");
    const array = this.begin<unknown[]>([]);
    // V8 would allocate every hole of a shorter array. At this length it keeps only the elements.
    array.length = longestArray;
    for (let left = input.count(); left > 0; left--) {
      const index = input.count();
      if (index >= length) throw malformed("an element lies outside its array");
      array[index] = this.value(depth + 1);
    }
    array.length = length;
    return array;
  }

  private memory(): ArrayBuffer {
    return this.input.window(this.input.count()).slice().buffer;
  }

  private view(): ArrayBufferView {
    const { input, objects } = this;
    const number = objects.push(undefined) - 1;
    const kind = input.byte();
    const byteOffset = input.count();
    const byteLength = input.count();
    return (objects[number] = viewOf(kind, this.viewedMemory(), byteOffset, byteLength));
  }

  protected viewedMemory(): ArrayBuffer {
    let tag = this.input.byte();
    const lock = tag === Tag.locked ? known(locks[this.input.byte()], "lock") : undefined;
    if (lock !== undefined) tag = this.input.byte();
    const earlier = tag === Tag.reference ? this.objects[this.input.count()] : undefined;
    const memory = tag === Tag.arrayBuffer ? this.begin(this.memory()) : earlier;
    if (!(memory instanceof ArrayBuffer)) throw malformed("a view has no ArrayBuffer");
    lock?.(memory);
    return memory;
  }
}

class UnifyingDecoder extends Decoder {
  private readonly unify: Unify;

  constructor(input: Reader, classes: Classes, knownShapes: KnownShapes, unify: Unify) {
    super(input, classes, knownShapes);
    this.unify = unify;
  }

  override value(depth: number): unknown {
    return this.unified(this.objects.length, super.value(depth));
  }

  protected override viewedMemory(): ArrayBuffer {
    return this.unified(this.objects.length, super.viewedMemory()) as ArrayBuffer;
  }

  /** `number` is the one that the value got, if it is an object that began just now. */
  private unified(number: number, value: unknown): unknown {
    return this.objects.length === number ? value : (this.objects[number] = this.unify(number, value as object));
  }
}

function known<T>(found: T | undefined, what: string): T {
  if (found === undefined) throw malformed(`they name an unknown ${what}`);
  return found;
}

function define(record: Fields, key: string, value: unknown): void {
  Object.defineProperty(record, key, { value, writable: true, enumerable: true, configurable: true });
}

function viewOf(kind: number, memory: ArrayBuffer, byteOffset: number, byteLength: number): ArrayBufferView {
  const name = known(viewNames[kind], "kind of view");
  // A browser gets a Buffer's bytes in the class that Buffer extends.
  const View = viewClasses[kind] ?? (kind === bufferKind ? Uint8Array : undefined);
  if (View === undefined) throw new HandoverError("NotSerializable", `this runtime has no ${name}`);
  const width = View.BYTES_PER_ELEMENT ?? 1;
  if (byteOffset + byteLength > memory.byteLength || byteOffset % width !== 0 || byteLength % width !== 0) {
    throw malformed(`a ${name} does not fit its ArrayBuffer`);
  }
  if (kind === bufferKind && View !== Uint8Array) return Buffer.from(memory, byteOffset, byteLength);
  return new View(memory, byteOffset, byteLength / width);
}
