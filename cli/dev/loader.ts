import Module from "node:module";
import { extname, isAbsolute } from "node:path";
import { register as registerRequire } from "tsx/cjs/api";
import { register } from "tsx/esm/api";
import { reportLoading } from "./reports.ts";
import { reportLack, resolve } from "./resolve-hook.ts";
import { tsconfigOf, unalias } from "./tsconfigs.ts";

interface CommonJs {
  _resolveFilename: (request: string, parent: { filename?: string } | undefined, ...rest: unknown[]) => string;
}

const tsconfigVariable = "TSX_TSCONFIG_PATH";

/** Lets this process load an app's TypeScript, with the settings of its own package and from any working folder. */
export function registerLoader(entry: string | undefined): void {
  // By itself tsx reads only the working folder's config. Its `require` takes no other but from this variable.
  const isChosen = process.env[tsconfigVariable] !== undefined;
  const tsconfig = isChosen || entry === undefined ? undefined : tsconfigOf(entry)?.path;
  if (tsconfig !== undefined) process.env[tsconfigVariable] = tsconfig;
  registerRequire();
  register({ tsconfig });
  if (!isChosen) delete process.env[tsconfigVariable];

  if ((Module as Partial<typeof Module>).registerHooks !== undefined) Module.registerHooks({ resolve });
  else Module.register(`./resolve-hook${extname(import.meta.url)}`, import.meta.url);

  // `require` is what `import` becomes in a package without "type": "module".
  const commonJs = Module as unknown as CommonJs;
  const { _resolveFilename: next } = commonJs;
  commonJs._resolveFilename = (request, parent, ...rest) => {
    const importer = parent?.filename ?? undefined;
    try {
      const file = next.call(Module, (importer && unalias(request, importer)) ?? request, parent, ...rest);
      if (isAbsolute(file)) reportLoading(file);
      return file;
    } catch (caught) {
      reportLack(importer);
      throw caught;
    }
  };
}
