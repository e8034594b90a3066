/** Stands where a type holds something that the codec refuses. No value has this type, so the compiler shows `Why`. */
export interface NotCarriable<Why extends string> {
  readonly "handover cannot carry": Why;
}

type Whole =
  string | number | boolean | bigint | null | undefined | void | Date | RegExp | ArrayBuffer | ArrayBufferView;

/**
 * `T`, with each part that the codec is sure to refuse replaced by a `NotCarriable`, so that `T` is assignable to
 * `Carriable<T>` only if it has no such part. `Registered` is the union of the registered classes' instance types,
 * whose methods are not their own properties and so are no obstacle.
 */
export type Carriable<T, Registered = never> = unknown extends T
  ? T
  : T extends Whole | Registered
    ? T
    : T extends symbol
      ? NotCarriable<"a symbol">
      : T extends Function
        ? NotCarriable<"a function, or a method of a class that is not registered">
        : T extends PromiseLike<unknown>
          ? NotCarriable<"a promise">
          : T extends ReadonlyMap<infer Key, infer Value>
            ? ReadonlyMap<Carriable<Key, Registered>, Carriable<Value, Registered>>
            : T extends ReadonlySet<infer Member>
              ? ReadonlySet<Carriable<Member, Registered>>
              : T extends WeakMap<WeakKey, unknown> | WeakSet<WeakKey> | WeakRef<WeakKey>
                ? NotCarriable<"a weak reference or collection">
                : T extends readonly unknown[]
                  ? CarriableList<T, Registered>
                  : { [Key in keyof T]: Carriable<T[Key], Registered> };

// Mapping over an array is eager, and would never end for a recursive type such as JSON's.
type CarriableList<T extends readonly unknown[], Registered> = T[number][] extends T
  ? readonly Carriable<T[number], Registered>[]
  : { [Index in keyof T]: Carriable<T[Index], Registered> };
