export interface Source {
  begin<T extends object>(value: T): T;
  value(depth: number): unknown;
}

/** Makes one plain object and reads its values, which lie at `depth`. */
export type Builder = (source: Source, depth: number) => object;

const buildersKept = 512;
const keysPerBuilder = 64;
const builders = new Map<string, Builder>();
let compiling = true;

/**
 * A function for plain objects with exactly these keys, or undefined if there is none to be had. With the keys in its
 * source it runs about four times as fast as a loop over them. The keys come from the input, so only short ASCII
 * identifiers get into that source, and only so many functions are ever made.
 */
export function builderFor(keys: readonly string[]): Builder | undefined {
  if (keys.length > keysPerBuilder || !keys.every((key) => /^[A-Za-z$][\w$]{0,63}$/.test(key))) return undefined;
  const signature = keys.join();
  const known = builders.get(signature);
  if (known !== undefined || !compiling) return known;
  // The object has to exist before its values are read, since one of them may refer back to it.
  const source = `const made = source.begin({ ${keys.map((key) => `${key}: null`).join()} });
    ${keys.map((key) => `made.${key} = source.value(depth);`).join("")}
    return made;`;
  try {
    // oxlint-disable-next-line typescript/no-implied-eval
    builders.set(signature, new Function("source", "depth", source) as Builder);
    compiling = builders.size < buildersKept;
  } catch {
    compiling = false; // A content security policy forbids it.
  }
  return builders.get(signature);
}
