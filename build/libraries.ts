import { build } from "esbuild";
import { mkdir, readdir, readFile, writeFile } from "node:fs/promises";
import { dirname, join, relative, sep } from "node:path";

/**
 * The libraries that dist holds a bundled copy of, with the names that handover imports from each. Installed whole,
 * they take 100 MB. None appears in the SDK or in a public type, so an app never shares an object with the copy.
 */
const libraries: Readonly<Record<string, readonly string[] | "all">> = {
  "@grpc/grpc-js": "all",
  "@kubernetes/client-node": ["KubeConfig", "Watch"],
  "@kubernetes/client-node/dist/util.js": ["quantityToScalar"],
  "@peculiar/x509": "all",
  "@prometheus-io/client": "all",
  "reflect-metadata": [],
  zod: ["z"],
};

/** A bundled CommonJS module still calls `require` for Node's own modules. */
const defineRequire = 'const require = process.getBuiltinModule("node:module").createRequire(import.meta.url);\n';

/** Writes each library to `dist`/vendor as one file, and points the compiled code at that file. */
export async function bundleLibraries(dist: string): Promise<void> {
  const vendor = join(dist, "vendor");
  for (const path of await readdir(dist, { recursive: true })) {
    if (!path.endsWith(".js")) continue;
    const file = join(dist, path);
    const toVendor = relative(dirname(file), vendor).replaceAll(sep, "/");
    await writeFile(file, redirectImports(await readFile(file, "utf8"), toVendor));
  }
  await mkdir(vendor);
  await import("reflect-metadata"); // @peculiar/x509 does not load without it.
  const inputs = await Promise.all(Object.keys(libraries).map((name) => bundle(name, join(vendor, fileOf(name)))));
  const folders = new Set(inputs.flat().flatMap((path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []));
  await writeFile(join(vendor, "NOTICES.txt"), (await Promise.all([...folders].sort().map(noticeOf))).join("\n\n"));
}

/** Returns `code` with each import of a bundled library changed to the library's file in the folder `vendor`. */
export function redirectImports(code: string, vendor: string): string {
  return code.replaceAll(/(?<=\bfrom "|\bimport "|\bimport\(")[^"]+/g, (specifier) =>
    Object.hasOwn(libraries, specifier) ? `${vendor}/${fileOf(specifier)}` : specifier,
  );
}

function fileOf(library: string): string {
  return `${library.replaceAll(/^@|\.js$/g, "").replaceAll("/", "-")}.js`;
}

/** Returns the paths of the files that went into the bundle. */
async function bundle(library: string, file: string): Promise<string[]> {
  const wanted = libraries[library]!;
  // `export *` would find no names in a CommonJS library, so Node is asked for them.
  const names = wanted === "all" ? Object.keys((await import(library)) as object).filter(isNamedExport) : wanted;
  const { outputFiles, metafile } = await build({
    stdin: { contents: `export { ${names.join(", ")} } from "${library}";`, resolveDir: "." },
    bundle: true,
    platform: "node",
    format: "esm",
    external: ["@opentelemetry/api"],
    legalComments: "none",
    minifyWhitespace: true,
    lineLimit: 160,
    metafile: true,
    write: false,
  });
  const code = outputFiles[0]!.text;
  await writeFile(file, code.includes("__require") ? defineRequire + code : code);
  return Object.values(metafile.outputs).flatMap(({ inputs }) => Object.keys(inputs));
}

function isNamedExport(name: string): boolean {
  return !["default", "module.exports", "__esModule"].includes(name);
}

async function noticeOf(folder: string): Promise<string> {
  const manifest = await readFile(join(folder, "package.json"), "utf8");
  const { name, version, license } = JSON.parse(manifest) as Record<string, string>;
  const files = (await readdir(folder)).filter((file) => /^(licen[cs]e|notice)/i.test(file));
  const texts = await Promise.all(files.map((file) => readFile(join(folder, file), "utf8")));
  return [`==== ${name} ${version} (${license})`, ...texts].join("\n\n");
}
