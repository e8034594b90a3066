import { mkdtemp, readFile, rm, writeFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { dirname, extname, join, resolve } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import type { Loader, Plugin } from "esbuild";
import { HandoverError, messageOf } from "../../common/error.ts";
import type { HostOptions } from "../api/host.ts";

/** A module that exports what a host serves, as its default or under its only name. */
export type AppModule = string | URL;

/**
 * Loads an app's module afresh for each host, with all that it imports, so that no two hosts share a module's variables.
 * Node keeps one copy of a package for the whole process, so the module is bundled.
 */
export class AppLoader {
  readonly #bundles = new Map<string, Promise<string>>();
  #copies = 0;

  async load(module: AppModule): Promise<HostOptions> {
    const path = String(module).startsWith("file:") ? fileURLToPath(module) : resolve(String(module));
    if (!this.#bundles.has(path)) this.#bundles.set(path, bundle(path));
    const folder = await this.#bundles.get(path)!;
    // A test runner would take an `import` for its own.
    const { importFresh } = createRequire(import.meta.url)(join(folder, "import.cjs")) as Importer;
    const exported = await importFresh(`./app.mjs?copy=${++this.#copies}`);
    const apps = appsExportedBy(exported);
    if (apps.length === 1) return apps[0]!;
    throw new HandoverError(
      "InvalidArgument",
      `${path} must export one object with \`actors\` or \`spots\`, and has ${apps.length}`,
    );
  }

  async close(): Promise<void> {
    for (const folder of await Promise.allSettled(this.#bundles.values()))
      if (folder.status === "fulfilled") await rm(folder.value, { recursive: true, force: true });
  }
}

/** The exports that have `actors` or `spots`, or the default export alone if it is one of them. */
export function appsExportedBy(exported: Record<string, unknown>): HostOptions[] {
  const isApp = (value: unknown): value is HostOptions =>
    ((value as HostOptions | undefined)?.actors ?? (value as HostOptions | undefined)?.spots) !== undefined;
  return isApp(exported["default"]) ? [exported["default"]] : [...new Set(Object.values(exported).filter(isApp))];
}

interface Importer {
  importFresh(this: void, specifier: string): Promise<Record<string, unknown>>;
}

/** Returns the folder that holds the bundle. */
async function bundle(path: string): Promise<string> {
  const { build } = await import("esbuild");
  const folder = await mkdtemp(join(tmpdir(), "handover-app-"));
  const base = JSON.stringify(pathToFileURL(path).href);
  try {
    await writeFile(join(folder, "import.cjs"), "exports.importFresh = (specifier) => import(specifier);");
    await build({
      entryPoints: [path],
      outfile: join(folder, "app.mjs"),
      bundle: true,
      platform: "node",
      format: "esm",
      keepNames: true,
      sourcemap: "inline",
      logLevel: "silent",
      banner: { js: `const require = process.getBuiltinModule("node:module").createRequire(${base});` },
      plugins: [keepingPlaces],
    });
    return folder;
  } catch (caught) {
    await rm(folder, { recursive: true });
    throw new HandoverError("InvalidArgument", `${path} cannot be loaded for each host: ${messageOf(caught)}`);
  }
}

/** Lets each file find what lies beside it, such as a map or a native module. */
const keepingPlaces: Plugin = {
  name: "keeping places",
  setup(bundler) {
    bundler.onResolve({ filter: /\.node$/ }, ({ path, resolveDir }) => ({
      path: resolve(resolveDir, path),
      external: true,
    }));
    bundler.onLoad({ filter: /\.[cm]?[jt]s$/ }, async ({ path }) => {
      const source = await readFile(path, "utf8");
      if (!/import\.meta|__dirname|__filename/.test(source)) return undefined;
      const [url, file, folder] = [pathToFileURL(path).href, path, dirname(path)].map((each) =>
        JSON.stringify(each),
      ) as [string, string, string];
      const define = {
        "import.meta.url": url,
        "import.meta.filename": file,
        "import.meta.dirname": folder,
        __filename: file,
        __dirname: folder,
      };
      const loader: Loader = extname(path).endsWith("ts") ? "ts" : "js";
      return { contents: (await bundler.esbuild.transform(source, { define, loader })).code };
    });
  },
};
