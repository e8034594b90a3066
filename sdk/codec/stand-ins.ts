import { Classes, type EncodingClass } from "./classes.ts";
import { decode } from "./decoder.ts";
import { KnownShapes } from "./shapes.ts";

/**
 * Decodes a value only to look at it, so no class has to be known and none of the app's code runs. An instance comes back
 * as one of an empty class of the same name. What its class's own `encode` made of it is in the field `encoded`.
 */
export function decodeWithStandIns(bytes: Uint8Array): unknown {
  const classes = new Classes([]);
  fillOnDemand(classes.records.byName, (name) => standIn(name as string, Object.prototype));
  fillOnDemand(classes.errors.byName, (name) => standIn(name, Error.prototype));
  fillOnDemand(classes.encoding, (name) => {
    const prototype = standIn(name as string, Object.prototype);
    return { decode: (encoded) => Object.assign(Object.create(prototype) as object, { encoded }) } as EncodingClass;
  });
  return decode(bytes, classes, new KnownShapes(), undefined, undefined);
}

function standIn(name: string, base: object): object {
  return Object.create(base, { constructor: { value: { name } } }) as object;
}

function fillOnDemand<Key, Value>(table: Map<Key, Value>, make: (key: Key) => Value): void {
  const get = table.get.bind(table);
  table.get = (key) => {
    if (!table.has(key)) table.set(key, make(key));
    return get(key);
  };
}
