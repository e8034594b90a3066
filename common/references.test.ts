import { readFileSync } from "node:fs";
import { format } from "prettier";
import { expect, test } from "vitest";
import { errorCodes } from "./error.ts";
import { defaultTimeoutMs, limits } from "./limits.ts";

// These pages are generated. `npm test -- --update` writes them again.
async function expectPage(name, lines) {
  await expect(await format(lines.join("\n"), { parser: "markdown" })).toMatchFileSnapshot(`../docs/${name}`);
}

test("docs/errors.md lists every code", async () => {
  await expectPage("errors.md", [
    "# Errors",
    "",
    "Every failure is a `HandoverError`. Branch on its `code`, never on its text. When `mayHaveRun` is false the call did",
    "not run and never will, so it is safe to repeat. handover itself never repeats a request that may have run.",
    "",
    "| Code | Meaning |",
    "|---|---|",
    ...Object.entries(errorCodes).map(([code, meaning]) => `| \`${code}\` | ${meaning} |`),
  ]);
});

test("docs/limits.md lists every limit, with the comment that it has in the source", async () => {
  const source = readFileSync(new URL("limits.ts", import.meta.url), "utf8");
  const size = (bytes) =>
    bytes >= 2 ** 20 ? `${bytes / 2 ** 20} MiB` : bytes >= 2 ** 10 ? `${bytes / 2 ** 10} KiB` : `${bytes} bytes`;
  const groups = [...source.matchAll(/^ {2}\/\*\* (.+) \*\/\n((?: {2}\w+: .+\n)+)/gm)].map(([, meaning, fields]) => ({
    meaning,
    names: fields.match(/\w+(?=:)/g),
  }));
  expect(groups.flatMap(({ names }) => names)).toEqual(Object.keys(limits));
  const amount = (name) => (name.endsWith("Bytes") ? size(limits[name]) : limits[name].toLocaleString("en"));
  await expectPage("limits.md", [
    "# Limits",
    "",
    `A call's deadline is ${defaultTimeoutMs / 1000} s unless it names another. Lease timings are [settings](cli.md#sidecar).`,
    "",
    "| Limit | What it bounds |",
    "|---|---|",
    ...groups.map(({ meaning, names }) => `| ${names.map(amount).join(", ")} | ${meaning} |`),
  ]);
});
