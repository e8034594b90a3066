import { spawn } from "node:child_process";
import { readFile, stat } from "node:fs/promises";
import { extname, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { HandoverError, messageOf } from "../../common/error.ts";
import { type AppDescription, parseDescription } from "./description.ts";

export type Probed = { readonly description: AppDescription } | { readonly failure: string };

const probe = fileURLToPath(new URL(`probe${extname(import.meta.url)}`, import.meta.url));

/** Throws InvalidArgument, which names the file and the cause. */
export async function loadDescription(file: string, timeoutMs: number): Promise<AppDescription> {
  const invalid = (why: string): never => {
    throw new HandoverError("InvalidArgument", `${file} cannot be checked: ${why}`);
  };
  const found = await stat(file).catch((caught: unknown) => invalid(messageOf(caught)));
  if (found.isDirectory()) invalid("it is a folder; name the file that calls serve()");
  // What is no plain file is a pipe, as from `<(git show main:app.json)`.
  if (extname(file) === ".json" || !found.isFile())
    return parseDescription(file, await readFile(file, "utf8").catch((caught: unknown) => invalid(messageOf(caught))));
  const probed = await runProbe(resolve(file), timeoutMs);
  if ("failure" in probed) return invalid(probed.failure);
  return probed.description.types.length > 0 ? probed.description : invalid("it serves no Actor and no Spot");
}

/** Each version gets a process of its own, since an app may listen, exit or never return. */
function runProbe(entry: string, timeoutMs: number): Promise<Probed> {
  // Without a socket, an app that this cannot divert still joins no fleet. Its output must not mix with the report.
  const { HANDOVER_SOCKET: _, ...env } = process.env;
  const child = spawn(process.execPath, [probe, entry], { env, stdio: ["ignore", 2, 2, "ipc"] });
  let limit: NodeJS.Timeout;
  return new Promise<Probed>((settle) => {
    limit = setTimeout(() => settle({ failure: `it had not called serve() after ${timeoutMs} ms` }), timeoutMs);
    // The app may send messages of its own, such as a process manager's "ready".
    child.on("message", (message) => {
      if (typeof message === "object" && message !== null && ("description" in message || "failure" in message))
        settle(message as Probed);
    });
    child.on("error", (error) => settle({ failure: error.message }));
    child.on("close", (code, signal) => settle({ failure: `it ended (${signal ?? code}) before it called serve()` }));
  }).finally(() => {
    clearTimeout(limit);
    child.kill("SIGKILL");
  });
}
