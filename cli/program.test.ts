import { expect, onTestFinished, test, vi } from "vitest";
import { createProgram } from "./program.ts";

test.each([
  ["true", [], true],
  ["false", [], false],
  ["0", [], false],
  ["false", ["--web"], true],
])("with HANDOVER_WEB=%s, demo %j has web %s", (value, args, expected) => {
  vi.stubEnv("HANDOVER_WEB", value);
  onTestFinished(() => void vi.unstubAllEnvs());
  const demo = createProgram().commands.find((command) => command.name() === "demo")!;
  demo.action(() => {}).parse(args, { from: "user" });
  expect(demo.opts()["web"]).toBe(expected);
});
