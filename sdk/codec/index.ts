import { Classes, type Registered } from "./classes.ts";
import { decode, type Unify } from "./decoder.ts";
import { Definitions } from "./definitions.ts";
import { encode, type EncodeOptions } from "./encoder.ts";
import { KnownShapes } from "./shapes.ts";

export type { Carriable } from "./carriable.ts";
export type { Class, Registered, StoredClass } from "./classes.ts";
export type { EncodeOptions, Unify };

/** Turns state and payloads into bytes and back. A value comes back unchanged, or is refused. */
export interface Codec {
  /** The name of each registered class, by its prototype. */
  readonly classNames: ReadonlyMap<object | null, string>;
  /** Some registered class has its own `encode`. */
  readonly hasOwnEncodings: boolean;
  /** Whether the value is an instance of a class that has its own `encode`. */
  encodesItself(value: object): boolean;
  /**
   * A copy, or the value itself if the codec refuses it. Instances that encode themselves are not copied, since they may
   * hold memory that only their owner can free.
   */
  copyPlainParts(value: unknown): unknown;
  /**
   * Throws NotSerializable with the path, from `rootName`, of what it cannot carry. The result never changes, but its
   * ArrayBuffer may be larger, and may hold other results.
   */
  encode(value: unknown, rootName: string, options?: EncodeOptions): Uint8Array;
  /**
   * The result shares no memory with `bytes`. Throws InvalidArgument for malformed bytes, and NotSerializable for an
   * instance of a class that this codec was not given. `prototypes` is as in the options of `encode`.
   */
  decode(bytes: Uint8Array, unify?: Unify, prototypes?: Set<object | null>): unknown;
}

const noOptions: EncodeOptions = {};

/** A codec that also carries instances of these classes, by name. Throws InvalidDefinition for one that it could not restore. */
export function createCodec(registered: readonly Registered[] = []): Codec {
  const classes = new Classes(registered);
  const definitions = new Definitions(classes);
  const knownShapes = new KnownShapes();
  const instances: object[] = [];
  const byReference = (stored: Registered): Registered =>
    typeof stored === "function" || stored.encode === undefined
      ? stored
      : {
          ...stored,
          encode: (instance) => instances.push(instance) - 1,
          decode: (index) => instances[index as number]!,
        };
  let copier: Codec | undefined;
  const codec: Codec = {
    classNames: classes.names,
    hasOwnEncodings: classes.encoding.size > 0,
    encodesItself: (value) => classes.encoding.has(Object.getPrototypeOf(value) as object),
    copyPlainParts(value) {
      copier ??= classes.encoding.size === 0 ? codec : createCodec(Array.from(new Set(registered), byReference));
      const copy = copyIfCarried(copier, value);
      instances.length = 0;
      return copy;
    },
    encode: (value, rootName, options = noOptions) => encode(value, rootName, definitions, options),
    decode: (bytes, unify, prototypes) => decode(bytes, classes, knownShapes, unify, prototypes),
  };
  return codec;
}

export const plainCodec: Codec = createCodec();

/** A copy of a value, or the value itself if the codec refuses it. */
export function copyIfCarried(codec: Codec, value: unknown): unknown {
  try {
    return codec.decode(codec.encode(value, "value"));
  } catch {
    return value;
  }
}
