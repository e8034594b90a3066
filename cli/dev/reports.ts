// What the app's process tells `handover dev`, as lines of JSON on a pipe of their own.
import { hash } from "node:crypto";
import { readFileSync, writeSync } from "node:fs";
import { sep } from "node:path";

/** The app's event loop stands still. */
export interface Stall {
  readonly cause: "breakpoint" | "busy";
  readonly forMs: number;
  /** The innermost frame of the app's own code, if it is known. */
  readonly at?: string;
}

export type FileReport =
  | { readonly kind: "loading"; readonly file: string; readonly digest: string | undefined }
  | { readonly kind: "writing"; readonly file: string }
  /** The file imports something that is not there. */
  | { readonly kind: "lacking"; readonly file: string };

export type Report =
  | FileReport
  | { readonly kind: "stall"; readonly stall?: Stall }
  | { readonly kind: "inspector"; readonly url: string };

export const reportsFd = 4;

/** A process that the app forks inherits its preload, but not the pipe. */
export const isTheApp: boolean = process.env["HANDOVER_DEV_PID"] === String(process.ppid);

/** Written at once and from any thread, since the app's next line may crash or never end. */
export function report(what: Report): void {
  try {
    if (isTheApp) writeSync(reportsFd, `${JSON.stringify(what)}\n`);
  } catch {
    // `handover dev` has gone, and the watchdog is about to end this process.
  }
}

const reported = new Set<string>();

export function reportLoading(file: string): void {
  if (!isTheApp || isDependency(file) || reported.has(file)) return;
  reported.add(file);
  report({ kind: "loading", file, digest: digestOf(file) });
}

export function isDependency(file: string): boolean {
  return file.includes(`${sep}node_modules${sep}`);
}

/** Undefined if the file cannot be read. */
export function digestOf(file: string): string | undefined {
  try {
    return hash("sha1", readFileSync(file), "base64");
  } catch {
    return undefined;
  }
}
