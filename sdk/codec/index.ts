import { type Class, namePrototypes } from "./classes.ts";
import { decode, type Unify } from "./decoder.ts";
import { Definitions } from "./definitions.ts";
import { encode, type EncodeOptions } from "./encoder.ts";
import { KnownShapes } from "./shapes.ts";

export type { Carriable } from "./carriable.ts";
export type { Class } from "./classes.ts";
export type { EncodeOptions, Unify };

/** Turns state and payloads into bytes and back. A value comes back unchanged, or is refused. */
export interface Codec {
  /**
   * Throws NotSerializable with the path, from `rootName`, of what it cannot carry. The result never changes, but its
   * ArrayBuffer may be larger, and may hold other results.
   */
  encode(value: unknown, rootName: string, options?: EncodeOptions): Uint8Array;
  /**
   * The result shares no memory with `bytes`. Throws InvalidArgument for malformed bytes, and NotSerializable for an
   * instance of a class that this codec was not given.
   */
  decode(bytes: Uint8Array, unify?: Unify): unknown;
}

const noOptions: EncodeOptions = {};

/** A codec that also carries instances of `classes`, by name. Throws InvalidDefinition for one that it could not restore. */
export function createCodec(classes: readonly Class[] = []): Codec {
  const names = namePrototypes(classes);
  const prototypes = new Map([...names].map(([prototype, name]) => [name, prototype]));
  const definitions = new Definitions(names);
  const knownShapes = new KnownShapes();
  return {
    encode: (value, rootName, options = noOptions) => encode(value, rootName, definitions, options),
    decode: (bytes, unify) => decode(bytes, prototypes, knownShapes, unify),
  };
}

export const plainCodec: Codec = createCodec();
