#!/usr/bin/env node
import { CommanderError } from "commander";
import { HandoverError, messageOf } from "../common/error.ts";
import { tidyVariables } from "./options.ts";
import { createProgram } from "./program.ts";

const exitCodes = { failed: 1, badUsage: 2 };

tidyVariables(process.env);
try {
  await createProgram().parseAsync();
} catch (caught) {
  if (caught instanceof CommanderError) process.exit(caught.exitCode === 0 ? 0 : exitCodes.badUsage);
  const code = caught instanceof HandoverError ? caught.code : undefined;
  console.error(code === undefined ? caught : `error: ${code}: ${messageOf(caught)}`);
  process.exit(code === "InvalidArgument" ? exitCodes.badUsage : exitCodes.failed);
}
