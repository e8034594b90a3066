import { Command } from "commander";
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { addConnectionOptions, addFleetCommands } from "./fleet/commands.ts";
import { createProgram } from "./program.ts";

const read = (name) => readFileSync(new URL(`../docs/${name}`, import.meta.url), "utf8");
const page = read("cli.md");
const fleetCommands = addFleetCommands(new Command());
const { commands } = createProgram();
const found = (text: string, pattern: RegExp) =>
  [...text.matchAll(pattern)].map((match) => match.slice(1).join(" ").trim()).sort();

function expectFlags(sections, command) {
  const section = sections.find((text) => text.startsWith(`${command.name()}\n`)) ?? "";
  const flags = command.options.map((option) =>
    `${option.long} ${option.defaultValueDescription ?? option.defaultValue ?? ""}`.trim(),
  );
  expect(found(section, /^\| `(--[\w-]+)` +\| +(?:`(.*?)`)? *\|/gm)).toEqual(flags.sort());
}

test("docs/cli.md lists every command", () => {
  const listed = [...found(page, /^\| `handover (\w+)`/gm), ...fleetCommands.map((command) => command.name())];
  expect(listed.sort()).toEqual(commands.map((command) => command.name()).sort());
});

test.each(["sidecar", "gateway", "call", "relocate", "shutdown", "resume", "check"])(
  "docs/cli.md has the flags and defaults of %s",
  (name) =>
    expectFlags(
      page.split(/^## /m),
      commands.find((command) => command.name() === name),
    ),
);

test("docs/kubectl.md has the flags of every command for a fleet, and their defaults", () => {
  const [opening, ...sections] = read("kubectl.md").split(/^## /m);
  const shared = new Command();
  addConnectionOptions(shared);
  expect(found(opening, /^\| `(--[\w-]+)`/gm)).toEqual(shared.options.map(({ long }) => long ?? "").sort());
  for (const command of fleetCommands) expectFlags(sections, command);
});

test("docs/dev.md has the flags and defaults of dev", () => {
  const dev = commands.find((command) => command.name() === "dev");
  expectFlags([`dev\n${read("dev.md")}`], dev);
});
