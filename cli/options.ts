import { InvalidArgumentError, Option } from "commander";
import { formatAddress, parseAddress } from "../common/address.ts";
import { parseDuration } from "../common/duration.ts";
import { messageOf } from "../common/error.ts";

const variablePrefix = "HANDOVER_";

/** A flag that can also be given as a variable: `--host-id` as `HANDOVER_HOST_ID`. The flag wins. */
export function setting(flags: string, help: string): Option {
  const option = new Option(flags, help);
  option.env(variablePrefix + option.name().toUpperCase().replaceAll("-", "_"));
  // A parser takes over from commander's own gathering of a list.
  if (option.variadic) return option.argParser((text, list?: string[]) => [...(list ?? []), explained(notBlank)(text)]);
  return option.required ? option.argParser(explained(notBlank)) : option;
}

/** A setting that is written as a duration, and whose value is in milliseconds. */
export function durationSetting(flags: string, help: string, fallback: string, mayBeZero: boolean = false): Option {
  const read = mayBeZero ? (text: string): number => parseDuration(text) : positiveDuration;
  return setting(flags, help).default(parseDuration(fallback), fallback).argParser(explained(read));
}

/** A setting that is written as a percentage, and whose value is a fraction. */
export function shareSetting(flags: string, help: string, fallback: number): Option {
  const read = (text: string): number => {
    const percent = Number(/^\s*([\d.]+)\s*%\s*$/.exec(text)?.[1]);
    if (percent > 0 && percent <= 100) return percent / 100;
    throw new Error("It must be a percentage above 0 and up to 100, such as 5%");
  };
  return setting(flags, help)
    .default(fallback, `${100 * fallback}%`)
    .argParser(explained(read));
}

export function switchSetting(flags: string, help: string, fallback: boolean): Option {
  const read = (text: string): boolean => {
    if (/^\s*(on|off|true|false)\s*$/i.test(text)) return /on|true/i.test(text);
    throw new Error("It must be on or off");
  };
  return setting(flags, help)
    .default(fallback, fallback ? "on" : "off")
    .argParser(explained(read));
}

export function addressSetting(flags: string, help: string): Option {
  return setting(flags, help).argParser(addressArgument);
}

export function logLevelSetting(): Option {
  return setting("--log-level <level>", "the least that is logged")
    .choices(["debug", "info", "warn", "error", "silent"])
    .default("info");
}

export function originsSetting(): Option {
  return listSetting("--origins <list>", "the other sites whose pages may connect, with commas between; * is any");
}

export function listSetting(flags: string, help: string): Option {
  return setting(flags, help).argParser((text) => text.split(/[\s,]+/).filter((entry) => entry !== ""));
}

const addressArgument = explained((text) => formatAddress(parseAddress(text)));

/** An address to call. Without a host, gRPC would wait for a name that never resolves. */
export const peerArgument = explained((text) => {
  const { host, port } = parseAddress(text);
  if (host === "") throw new Error(`It needs a host, such as 127.0.0.1:${port}`);
  return formatAddress({ host, port });
});

export function wholeNumber(text: string): number {
  if (/^\d+$/.test(text.trim()) && Number.isSafeInteger(Number(text))) return Number(text);
  throw new InvalidArgumentError("It must be a whole number.");
}

/** A template often leaves a variable empty, and a Secret often ends in a newline. */
export function tidyVariables(variables: NodeJS.ProcessEnv): void {
  for (const [name, value = ""] of Object.entries(variables)) {
    if (!name.startsWith(variablePrefix)) continue;
    if (value.trim() === "") delete variables[name];
    else variables[name] = value.trim();
  }
}

function notBlank(text: string): string {
  if (text.trim() === "") throw new Error("It must not be empty");
  return text.trim();
}

function positiveDuration(text: string): number {
  const durationMs = parseDuration(text);
  if (durationMs === 0) throw new Error("It must be at least 1ms");
  return durationMs;
}

/** Lets commander say which flag or variable held the bad value. */
function explained<Value>(read: (text: string) => Value): (text: string) => Value {
  return (text) => {
    try {
      return read(text);
    } catch (caught) {
      throw new InvalidArgumentError(`${messageOf(caught)}.`);
    }
  };
}
