import { HandoverError } from "../../common/error.ts";
import { privateStateOf } from "./private-state.ts";

/** A class whose instances the codec may carry. They come back with their fields, and no constructor runs. */
export type Class = Function & { readonly prototype: object };

/** What `defineClass` returns. */
export interface StoredClass<Instance = object> {
  readonly class: Class;
  readonly prototype: Instance;
  readonly name: string;
  encode?(instance: Instance): unknown;
  decode?(saved: unknown): Instance;
}

export type Registered = Class | StoredClass;
export type EncodingClass = Required<StoredClass>;

/** How the format names a prototype: true for Object's, null for none, or a registered class's name. */
export type PrototypeName = true | null | string;

const knownErrors = {
  Error,
  AggregateError,
  EvalError,
  RangeError,
  ReferenceError,
  SyntaxError,
  TypeError,
  URIError,
  HandoverError,
};

/** Prototypes and their stored names, in both directions. */
export class Names<Prototype, Name> {
  readonly byPrototype = new Map<Prototype, Name>();
  readonly byName = new Map<Name, Prototype>();

  add(prototype: Prototype, name: Name): this {
    this.byPrototype.set(prototype, name);
    this.byName.set(name, prototype);
    return this;
  }
}

/** The classes that one codec knows. */
export class Classes {
  /** Those whose instances are stored as their properties. */
  readonly records: Names<object | null, PrototypeName> = new Names();
  readonly errors: Names<object, string> = new Names();
  /** Those that encode their instances themselves, by prototype and by name. */
  readonly encoding = new Map<object | string, EncodingClass>();
  /** The name of each registered class, by its prototype. */
  readonly names: ReadonlyMap<object | null, string>;

  /** Throws InvalidDefinition for a class whose instances would not come back whole. */
  constructor(registered: readonly Registered[]) {
    this.records.add(Object.prototype, true).add(null, null);
    for (const [name, { prototype }] of Object.entries(knownErrors)) this.errors.add(prototype, name);
    const taken = new Names<object, string>();
    for (const stored of Array.from(new Set(registered), storedClassOf)) {
      const { name, prototype } = stored;
      if (taken.byName.has(name)) throw invalid(`two registered classes are both named ${name}`);
      if (taken.byPrototype.has(prototype)) throw invalid(`the class ${name} is registered twice`);
      taken.add(prototype, name);
      this.#add(stored);
    }
    this.names = taken.byPrototype;
  }

  #add(stored: StoredClass): void {
    const { name, prototype } = stored;
    if (stored.encode !== undefined) {
      this.encoding.set(prototype, stored as EncodingClass).set(name, stored as EncodingClass);
      // Instances may have been stored as their properties before the class got its `encode`.
      (prototype instanceof Error ? this.errors : this.records).byName.set(name, prototype);
      return;
    }
    checkFieldsAreVisible(stored);
    if (!(prototype instanceof Error)) this.records.add(prototype, name);
    else if (!this.errors.byName.has(name)) this.errors.add(prototype, name);
    else if (this.errors.byName.get(name) !== prototype) throw invalid(`the name ${name} is that of a built-in error`);
  }
}

function storedClassOf(given: Registered): StoredClass {
  const stored =
    typeof given === "function" ? { class: given, prototype: given.prototype as object, name: given.name } : given;
  if (typeof stored?.class !== "function" || typeof stored.prototype !== "object")
    throw invalid("only classes can be registered, and one entry of the list is not a class");
  const { name, encode, decode } = stored as Partial<Record<keyof StoredClass, unknown>>;
  if (typeof name !== "string" || name === "")
    throw invalid("a registered class needs a name, by which other hosts find it");
  if ((encode ?? decode) !== undefined && (typeof encode !== "function" || typeof decode !== "function"))
    throw invalid(`the class ${name} needs both \`encode\` and \`decode\`, or neither`);
  return stored;
}

/** Neither private fields nor a built-in's slots can be read or restored. */
function checkFieldsAreVisible({ class: registered, name }: StoredClass): void {
  const plainBases: unknown[] = [Function.prototype, Object, ...Object.values(knownErrors)];
  for (let ancestor = registered; !plainBases.includes(ancestor); ancestor = Object.getPrototypeOf(ancestor) as Class) {
    const isBuiltIn = /\{\s*\[native code\]\s*\}$/.test(Function.prototype.toString.call(ancestor));
    const hidden = isBuiltIn ? undefined : privateStateOf(ancestor);
    if (!isBuiltIn && hidden === undefined) continue;
    const why = isBuiltIn ? `it is or extends the built-in ${ancestor.name}` : `${hidden} cannot be read or restored`;
    throw invalid(
      `the class ${name} cannot be registered: ${why}. Give it \`encode\` and \`decode\` with \`defineClass\``,
    );
  }
}

function invalid(message: string): HandoverError {
  return new HandoverError("InvalidDefinition", message);
}
