import { writeFile } from "node:fs/promises";
import { extname } from "node:path";
import { HandoverError, messageOf } from "../../common/error.ts";
import { type CommandReport, print, someOf } from "../fleet/text.ts";
import { compareApps, type TypeVerdict } from "./compare.ts";
import type { AppDescription } from "./description.ts";
import { loadDescription } from "./load.ts";

export interface CheckFlags {
  readonly save?: string;
  readonly forwardOnly?: boolean;
  readonly ignore?: readonly string[];
  readonly timeout: number;
  readonly output: "text" | "json";
}

/** Returns the exit code. */
export async function runCheck(oldFile: string, newFile: string | undefined, flags: CheckFlags): Promise<number> {
  const { save, timeout, output } = flags;
  if (newFile === undefined && save === undefined)
    throw new HandoverError("InvalidArgument", "give two versions to compare, or one with --save FILE");
  // This also keeps `--save app.ts`, with the arguments in the wrong order, from overwriting a program.
  if (save !== undefined && extname(save) !== ".json")
    throw new HandoverError("InvalidArgument", `--save takes a file whose name ends in .json, and not ${save}`);
  // One after the other, since both may listen on one port.
  const old = await loadDescription(oldFile, timeout);
  const next = newFile === undefined ? undefined : await loadDescription(newFile, timeout);
  const report = next && reportOn(compareApps(old, next), flags);
  if (report !== undefined) print(report, output);
  // A release that fails must not become what the next check compares with.
  if (report?.failed === true) return 1;
  if (save !== undefined) await saveDescription(save, next ?? old);
  return 0;
}

async function saveDescription(file: string, description: AppDescription): Promise<void> {
  await writeFile(file, `${JSON.stringify(description, undefined, 2)}\n`).catch((caught: unknown) => {
    throw new HandoverError("InvalidArgument", `${file} cannot be written: ${messageOf(caught)}`);
  });
}

export function reportOn(
  verdicts: readonly TypeVerdict[],
  { forwardOnly = false, ignore = [] }: Pick<CheckFlags, "forwardOnly" | "ignore">,
): CommandReport {
  const counted = verdicts.filter(({ type }) => !ignore.includes(type));
  const [forward, back] = (["forward", "back"] as const).map((way) =>
    counted.filter((verdict) => verdict[way] !== undefined).map(({ type }) => type),
  ) as [string[], string[]];
  const failed = forward.length > 0 || (back.length > 0 && !forwardOnly);
  const inWords = (unsafe: readonly string[]): string =>
    unsafe.length > 0 ? `not safe for ${someOf(unsafe)}` : "safe";
  const inJson = (reason: string | undefined): object => ({ safe: reason === undefined, reason });
  return {
    failed,
    json: {
      safe: !failed,
      types: verdicts.map(({ type, forward, back, notes }) => ({
        type,
        ignored: ignore.includes(type),
        forward: inJson(forward),
        back: inJson(back),
        notes,
      })),
    },
    lines: [
      ...verdicts.flatMap((verdict) => linesOn(verdict, ignore.includes(verdict.type))),
      "",
      `Rolling forward is ${inWords(forward)}. Rolling back is ${inWords(back)}.`,
    ],
  };
}

function linesOn({ type, forward, back, notes }: TypeVerdict, isIgnored: boolean): string[] {
  const verdict = forward !== undefined ? "not safe" : back !== undefined ? "one-way" : "safe";
  return [
    `${type}: ${verdict}${isIgnored ? " (ignored)" : ""}`,
    ...(forward === undefined ? [] : [`  forward: ${forward}`]),
    ...(back === undefined ? [] : [`  back: ${back}`]),
    ...notes.map((note) => `  note: it ${note}`),
  ];
}
