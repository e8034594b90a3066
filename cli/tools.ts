import type { Command } from "commander";
import { createRequire } from "node:module";
import { HandoverError } from "../common/error.ts";

/** Throws unless the optional packages that `command` needs are installed. The image has none of them. */
export function requireTools(command: Command): void {
  const missing = toolsOf(command).filter((name) => !isInstalled(name));
  if (missing.length === 0) return;
  throw new HandoverError(
    "InvalidArgument",
    `this command needs ${missing.join(" and ")}, which handover's image and \`npm install --omit=optional\` leave out. ` +
      "Run it in a project, after `npm install --include=optional`.",
  );
}

function toolsOf(command: Command): string[] {
  if (command.name() === "dev") return ["tsx", "chokidar"];
  if (command.name() === "check") return ["tsx"];
  return command.name() === "demo" && command.getOptionValue("web") === true ? ["esbuild"] : [];
}

function isInstalled(name: string): boolean {
  try {
    createRequire(import.meta.url).resolve(name);
    return true;
  } catch {
    return false;
  }
}
