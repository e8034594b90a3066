import { Command, CommanderError } from "commander";
import manifest from "handover/package.json" with { type: "json" };
import { HandoverError } from "../common/error.ts";
import { tidyVariables } from "./options.ts";
import { printable } from "./printable.ts";

const exitCodes = { failed: 1, badUsage: 2 };

export function newProgram(name: string, description: string): Command {
  return new Command(name)
    .description(description)
    .version(manifest.version, "--version", "print the version of handover")
    .showHelpAfterError("Add --help to see the usage.")
    .exitOverride();
}

/** Runs the command that the process was started with, and turns its failure into a message and an exit code. */
export async function runProgram(program: Command): Promise<void> {
  tidyVariables(process.env);
  try {
    await program.parseAsync();
  } catch (caught) {
    if (caught instanceof CommanderError) process.exit(caught.exitCode === 0 ? 0 : exitCodes.badUsage);
    const known = caught instanceof HandoverError ? caught : undefined;
    console.error(known === undefined ? caught : printable(`error: ${known.code}: ${known.message}`));
    process.exit(known?.code === "InvalidArgument" ? exitCodes.badUsage : exitCodes.failed);
  }
}
