import stringWidth from "string-width";
import { HandoverError } from "../../common/error.ts";
import { idOfKey, keyOf, typeOfKey } from "../../common/key.ts";
import { printable } from "../printable.ts";

/** What a command found or did, in both output formats. */
export interface CommandReport {
  /** Undefined where standard output has carried something else. */
  readonly json: object | undefined;
  readonly lines: readonly string[];
  /** For the person, on standard error, in either format. */
  readonly note?: string;
  readonly failed?: boolean;
}

export type Cell = string | number | undefined;

export function print({ json, lines, note }: CommandReport, format: "text" | "json"): void {
  const shown = format === "json" && json !== undefined ? JSON.stringify(json, undefined, 2).split("\n") : lines;
  if (shown.length > 0) console.log(shown.map(printable).join("\n"));
  if (note !== undefined) console.error(printable(note));
}

/** A name as one word: as it is if that is unambiguous, and otherwise as a JSON string, which `readKey` takes back. */
export function quoted(name: string): string {
  return printable(name) === name && !/[\s"\\]/.test(name) ? name : printable(JSON.stringify(name));
}

/**
 * Also takes the quoted form that tables show, since an argument cannot hold a NUL and other characters are hard to
 * type.
 */
export function readKey(given: string): string {
  const key = given.startsWith('"') ? unquote(given) : given;
  if (key.includes("/")) return keyOf(typeOfKey(key), idOfKey(key));
  throw new HandoverError("InvalidArgument", `${quoted(key)} is not TYPE/ID, such as room/lobby`);
}

function unquote(given: string): string {
  try {
    return JSON.parse(given) as string;
  } catch (cause) {
    throw new HandoverError("InvalidArgument", `${given} starts with a quote, and is not a JSON string`, { cause });
  }
}

/** Columns as kubectl lays them out. An empty cell shows as a dash. */
export function table(rows: readonly (readonly Cell[])[]): string[] {
  const widths: number[] = [];
  const measured = rows.map((row) =>
    row.map((cell, column) => {
      const text = printable(String(cell ?? "")) || "-";
      const width = stringWidth(text);
      widths[column] = Math.max(widths[column] ?? 0, width);
      return { text, width };
    }),
  );
  return measured.map((row) =>
    row
      .map(({ text, width }, column) => text + " ".repeat((widths[column] ?? 0) - width + 3))
      .join("")
      .trimEnd(),
  );
}

/** The first few of a list, for an error's message. */
export function someOf(names: readonly string[]): string {
  const shown = 10;
  const more = names.length > shown ? ` and ${names.length - shown} more` : "";
  return names.slice(0, shown).map(quoted).join(", ") + more || "none";
}
