import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { isDependency, report } from "./reports.ts";

type Target = (args: readonly unknown[]) => unknown;

const { O_WRONLY, O_RDWR } = fs.constants;
const first: Target = ([path]) => path;
const second: Target = ([, path]) => path;
const openedToWrite: Target = ([path, flags]) =>
  (typeof flags === "number" ? flags & (O_WRONLY | O_RDWR) : typeof flags === "string" && /[wa+]/.test(flags)) && path;

/** The functions of `fs` that change a file, and which of their arguments names it. */
const writers: Readonly<Record<string, Target>> = {
  writeFile: first,
  appendFile: first,
  createWriteStream: first,
  open: openedToWrite,
  unlink: first,
  rename: second,
  copyFile: second,
};

/** A watcher cannot tell who has changed a file, so the app says which files it writes itself. */
export function reportOwnWrites(): void {
  let last: string | undefined;
  const note = (target: unknown): void => {
    if (typeof target !== "string" && !(target instanceof URL && target.protocol === "file:")) return;
    const file = resolve(typeof target === "string" ? target : fileURLToPath(target));
    if (file !== last && !isDependency(file)) report({ kind: "writing", file: (last = file) });
  };
  for (const [name, targetOf] of Object.entries(writers)) {
    for (const [holder, key] of [
      [fs, name],
      [fs, `${name}Sync`],
      [fs.promises, name],
    ] as const) {
      const write = Reflect.get(holder, key) as ((...args: unknown[]) => unknown) | undefined;
      const apply = (original: NonNullable<typeof write>, self: unknown, args: unknown[]): unknown => {
        note(targetOf(args));
        return original.apply(self, args);
      };
      if (write !== undefined) Reflect.set(holder, key, new Proxy(write, { apply }));
    }
  }
  syncBuiltinESMExports();
}
