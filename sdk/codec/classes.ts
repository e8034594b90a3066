import { HandoverError } from "../../common/error.ts";

/** A class whose instances the codec may carry. They come back with their fields, and no constructor runs. */
export type Class = abstract new (...parameters: never[]) => object;

/** How the format names a prototype: true for Object's, null for none, or a registered class's name. */
export type PrototypeName = true | null | string;

/** Throws InvalidDefinition for a class whose instances would not come back whole. */
export function namePrototypes(classes: readonly Class[]): Map<object | null, PrototypeName> {
  const names = new Map<object | null, PrototypeName>([
    [Object.prototype, true],
    [null, null],
  ]);
  const taken = new Set<string>();
  for (const candidate of new Set(classes)) {
    if (typeof candidate !== "function" || typeof candidate.prototype !== "object") {
      throw invalid("only classes can be registered, and one entry of the list is not a class");
    }
    const { name } = candidate;
    if (name === "") throw invalid("a registered class needs a name, by which other hosts find it");
    if (taken.has(name)) throw invalid(`two registered classes are both named ${name}`);
    checkFieldsAreVisible(candidate);
    taken.add(name);
    names.set(candidate.prototype as object, name);
  }
  return names;
}

// Reflection shows neither private fields nor a built-in's slots. Only the class's source tells of them.
function checkFieldsAreVisible(registered: Class): void {
  let ancestor = registered;
  while (ancestor !== Function.prototype && ancestor !== Object) {
    const source = Function.prototype.toString.call(ancestor);
    if (/\{\s*\[native code\]\s*\}$/.test(source)) {
      throw invalid(
        `the class ${registered.name} cannot be registered: it is or extends the built-in ${ancestor.name}`,
      );
    }
    const field = privateFieldIn(source);
    if (field !== undefined) {
      throw invalid(
        `the class ${registered.name} cannot be registered: its private member ${field} cannot be read or restored. ` +
          "Use TypeScript's `private`, or `preserveStateWith`",
      );
    }
    ancestor = Object.getPrototypeOf(ancestor) as Class;
  }
}

function privateFieldIn(source: string): string | undefined {
  return /\bthis\??\.(#[\p{ID_Continue}$]+)/u.exec(source)?.[1];
}

function invalid(message: string): HandoverError {
  return new HandoverError("InvalidDefinition", message);
}
