import { randomBytes } from "node:crypto";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { HandoverError } from "../common/error.ts";

/** Where `handover dev` serves the HTTP API if it can, and so where `handover call` looks first. */
export const devApiAddress = "127.0.0.1:7782";

/** One file for each user, so that the token outlives a restart and no other user can read it. */
export function devTokenFile(): string {
  return join(process.env["XDG_STATE_HOME"] || join(homedir(), ".local/state"), "handover/dev-token");
}

/** Writes a new token to the file, unless the file is there. */
export function ensureTokenFile(file: string): string {
  mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
  try {
    writeFileSync(file, `${randomBytes(24).toString("base64url")}\n`, { flag: "wx", mode: 0o600 });
  } catch (caught) {
    if ((caught as NodeJS.ErrnoException).code !== "EEXIST") throw caught;
  }
  return file;
}

/** The file's first token. No error quotes the path, which is the token itself if the flag was misread. */
export function readTokenFile(file: string): string {
  try {
    return readFileSync(file, "utf8").trim().split("\n", 1)[0]!;
  } catch (caught) {
    const why = (caught as NodeJS.ErrnoException).code;
    throw new HandoverError("Unauthenticated", `the token file cannot be read: ${why}`);
  }
}
