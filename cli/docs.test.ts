import { create } from "@bufbuild/protobuf";
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { StatusResponseSchema } from "../proto/gen/handover/admin/v1/admin_pb.ts";
import { createMetrics } from "../sidecar/edge/metrics.ts";
import { createProgram } from "./program.ts";

const page = readFileSync(new URL("../docs/cli.md", import.meta.url), "utf8");
const { commands } = createProgram();
const found = (text: string, pattern: RegExp) =>
  [...text.matchAll(pattern)].map((match) => match.slice(1).join(" ").trim()).sort();

test("docs/cli.md lists every command", () => {
  expect(found(page, /^\| `handover (\w+)`/gm)).toEqual(commands.map((command) => command.name()).sort());
});

test.each(["sidecar", "gateway", "relocate", "shutdown", "resume"])(
  "docs/cli.md has the flags and defaults of %s",
  (name) => {
    const section = page.split(/^## /m).find((text) => text.startsWith(`${name}\n`)) ?? "";
    const flags = commands
      .find((command) => command.name() === name)
      .options.map((option) => `${option.long} ${option.defaultValueDescription ?? option.defaultValue ?? ""}`.trim());
    expect(found(section, /^\| `(--[\w-]+)` +\| +(?:`(.*?)`)? *\|/gm)).toEqual(flags.sort());
  },
);

test("docs/cli.md lists every metric of the sidecar", async () => {
  const rendered = await createMetrics().render(create(StatusResponseSchema));
  expect(found(page, /^\| `(handover_\w+)/gm)).toEqual(found(rendered, /^# TYPE (handover_\w+)/gm));
});
