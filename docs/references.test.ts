import { loadYaml } from "@kubernetes/client-node";
import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import * as sdk from "../sdk/index.ts";

// These pages are written, and checked against the source. Errors and limits are generated, in common/, and cli/ checks
// the flags and the metrics.

const checkout = join(import.meta.dirname, "..");
const read = (path) => readFileSync(join(checkout, path), "utf8");
const all = (pattern, text) => Array.from(text.matchAll(pattern), (match) => match[1]);
const codeIn = (text) => all(/`([^`\n]+)`/g, text);
const wordsOfCode = (text) => new Set(codeIn(text).flatMap((code) => code.match(/\w+/g) ?? []));

/** The rows of the page's first table whose head begins with `title`. */
function table(page, title) {
  const lines = page.split("\n\n").find((block) => block.startsWith(`| ${title} `));
  const cells = (line) => line.split("|").map((cell) => cell.trim());
  return lines
    .split("\n")
    .slice(2)
    .map((line) => ({ name: codeIn(line)[0], second: cells(line)[2] }));
}

test("docs/chart.md has every value of the chart and no other, with its default", () => {
  const page = read("docs/chart.md");
  const rows = table(page, "Value");
  const values = loadYaml(read("charts/handover/values.yaml"));
  const valueAt = (path) => path.split(".").reduce((value, key) => value?.[key], values);
  const shared = codeIn(page.split("\n\n").find((block) => block.includes("each also take")));
  const undocumented = (path) => {
    if (rows.some(({ name }) => name === path)) return [];
    if (path.includes(".") && path.split(".").every((key) => shared.includes(key))) return [];
    const keys = valueAt(path)?.constructor === Object ? Object.keys(valueAt(path)) : [];
    return keys.length === 0 ? [path] : keys.flatMap((key) => undocumented(`${path}.${key}`));
  };
  expect(Object.keys(values).flatMap(undocumented)).toEqual([]);

  for (const { name, second } of rows) {
    const value = valueAt(name);
    expect(value, name).toBeDefined();
    // The defaults of a group of values are given in words.
    if (typeof value === "object" && Object.keys(value).length > 0) continue;
    expect(codeIn(second).join(), name).toBe(typeof value === "object" ? JSON.stringify(value) : String(value));
  }
});

test("docs/hostdrain.md has the fields, defaults and phases of the CRD", () => {
  const page = read("docs/hostdrain.md");
  // Without its kind, the client leaves the document as it is written.
  const crd = loadYaml(read("crds/hostdrains.yaml").replace(/^kind: .*/m, ""));
  const { spec, status } = crd.spec.versions[0].schema.openAPIV3Schema.properties;
  const documented = table(page, "Field").map(({ name, second }) => [name, /^`(.*)`$/.exec(second)?.[1]]);
  const declared = Object.entries(spec.properties).map(([name, field]) => [name, field.default?.toString()]);
  expect(Object.fromEntries(documented)).toStrictEqual(Object.fromEntries(declared));

  const phases = (title) => new Set(table(page, title).map(({ name }) => name));
  expect(phases("`phase`")).toEqual(new Set(status.properties.phase.enum));
  expect(phases("A host's `phase`")).toEqual(new Set(status.properties.hosts.items.properties.phase.enum));
});

const sdkSource = [...globSync("sdk/api/*.ts", { cwd: checkout }), "sdk/serve.ts"].map(read).join("\n");

test("the SDK's pages name every function that it exports, and every option, hook and method", () => {
  const pages = ["sdk", "state", "sessions", "views", "matchmaking"].map((name) => read(`docs/${name}.md`)).join("\n");
  const named = new Set([...wordsOfCode(pages), ...all(/\b(\w+)[(<]/g, pages)]);
  const interfaces = all(/^export interface \w*(?:Options|Hooks|Self|Ref|Timers|Host|Fleet)\b(.*?)^\}/gms, sdkSource);
  const members = interfaces.flatMap((body) => all(/^ {2}(?:readonly )?(\w+)[?:(<]/gm, body));
  expect(members).toEqual(expect.arrayContaining(["onStart", "request", "save", "waitMs"]));
  expect([...Object.keys(sdk), ...members].filter((name) => !named.has(name))).toEqual([]);
});

test("the tables of docs/sdk.md list nothing that the SDK lacks", () => {
  const firstCells = all(/^\| (`[^|]+)/gm, read("docs/sdk.md"));
  const listed = firstCells.flatMap(codeIn).map((code) => /^(?:self\.)?(\w+)/.exec(code)[1]);
  const members = new Set(all(/\b(\w+)\??[:(<]/g, sdkSource));
  expect(listed).not.toEqual([]);
  expect(listed.filter((name) => !members.has(name))).toEqual([]);
});
