import type { Portrait } from "../../sdk/features/inspection/portrait.ts";

/** A collection that fits in this many characters takes one line. */
const width = 100;

/** A portrait as a JavaScript console would show the value. Every text of the app's is quoted. */
export function portraitLines(portrait: Portrait): string[] {
  if (portrait === null || typeof portrait !== "object") return [JSON.stringify(portrait)];
  if (Array.isArray(portrait)) return enclosed("[", portrait.map(itemLines), "]");
  const { $is, $text, $more, $class, $items, $entries, ...fields } = portrait;
  const more = typeof $more === "number" ? `… ${$more} more` : undefined;
  if (typeof $is === "string") return [`<${$is}>`];
  if ($text !== undefined) return [`${JSON.stringify($text)}${more} characters`];
  const name = typeof $class === "string" ? `${$class} ` : "";
  if (Array.isArray($items)) return enclosed(`${name}[`, $items.map(itemLines), "]");
  const parts = Array.isArray($entries)
    ? ($entries as [Portrait, Portrait][]).map(([key, value]) => labelled(`${portraitLine(key)} => `, value))
    : Object.entries(fields).map(([field, value]) => labelled(`${fieldName(field)}: `, value));
  return enclosed(`${name}{`, more === undefined ? parts : [...parts, [more]], "}");
}

export function portraitLine(portrait: Portrait): string {
  return portraitLines(portrait)
    .map((line) => line.trimStart())
    .join(" ");
}

function itemLines(item: Portrait): string[] {
  const isRest = typeof item === "object" && item !== null && Object.keys(item).join() === "$more";
  return isRest ? [`… ${(item as { $more: number }).$more} more`] : portraitLines(item);
}

function fieldName(written: string): string {
  const field = written.replace(/^\$/, "");
  return /^[\w$]+$/.test(field) ? field : JSON.stringify(field);
}

function labelled(label: string, value: Portrait): string[] {
  const lines = portraitLines(value);
  return lines.with(0, label + lines[0]!);
}

function enclosed(opening: string, parts: readonly string[][], closing: string): string[] {
  if (parts.length === 0) return [opening + closing];
  const gap = closing === "}" ? " " : "";
  const inOne = parts.every((lines) => lines.length === 1) ? parts.join(", ") : undefined;
  if (inOne !== undefined && inOne.length <= width) return [opening + gap + inOne + gap + closing];
  const body = parts.flatMap((lines) => lines.with(-1, `${lines.at(-1)!},`));
  return [opening, ...body.map((line) => `  ${line}`), closing];
}
