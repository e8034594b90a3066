import { createFilesMatcher, createPathsMatcher, getTsconfig, type TsConfigResult } from "get-tsconfig";
import { statSync } from "node:fs";
import { isBuiltin } from "node:module";
import { basename, dirname, isAbsolute, join, resolve } from "node:path";
import { isDependency } from "./reports.ts";

const cache = new Map<string, unknown>();
const configsByFile = new Map<string, TsConfigResult | undefined>();
const extensions = [".ts", ".tsx", ".js", ".jsx", ".json"];

/** The config that an editor would use: the nearest tsconfig.json, or the one among its references that has the file. */
export function tsconfigOf(file: string): TsConfigResult | undefined {
  if (configsByFile.has(file)) return configsByFile.get(file);
  const nearest = read(join(dirname(file), "tsconfig.json"));
  const references = nearest?.config.references?.map(({ path }) => resolve(dirname(nearest.path), path)) ?? [];
  const referenced = references.map((path) => read(path.endsWith(".json") ? path : join(path, "tsconfig.json")));
  const owner =
    references.length > 0 && [nearest, ...referenced].find((each) => each && createFilesMatcher(each)(file));
  configsByFile.set(file, owner || nearest);
  return owner || nearest;
}

/**
 * The path that an alias stands for. Each package of a workspace may give `@/` a meaning of its own, so the importer's
 * config comes first, and then that of the working folder.
 */
export function unalias(specifier: string, importer: string): string | undefined {
  if (specifier.startsWith(".") || isAbsolute(specifier) || isBuiltin(specifier) || isDependency(importer))
    return undefined;
  return [importer, resolve("any.ts")]
    .map(tsconfigOf)
    .flatMap((config) => (config && createPathsMatcher(config)?.(specifier)) ?? [])
    .find(isModule);
}

/** Looks in the file's folder and upwards. A broken config of some other package must not stop the app. */
function read(path: string): TsConfigResult | undefined {
  try {
    return getTsconfig(dirname(path), basename(path), cache) ?? undefined;
  } catch {
    return undefined;
  }
}

/** Whether tsx will find something for the path. */
function isModule(path: string): boolean {
  const stems = [path, path.replace(/\.jsx?$/, ""), join(path, "index")];
  const guesses = stems.flatMap((stem) => extensions.map((extension) => stem + extension));
  return [path, path.replace(/(?<=\.[cm])js$/, "ts"), ...guesses, join(path, "package.json")].some((each) => {
    try {
      return statSync(each).isFile();
    } catch {
      return false;
    }
  });
}
