import type { Command } from "commander";
import type { CheckFlags } from "./check/run.ts";
import { durationSetting, setting } from "./options.ts";

export function addCheckCommand(program: Command): void {
  program
    .command("check")
    .summary("Say whether rolling from one version of an app to another, and back, is safe.")
    .description(
      "Compare two versions of an app, with no sidecar and no store. Each is a program that calls serve(), a module " +
        "that exports what it serves, or a file that --save wrote.",
    )
    .argument("<old>", "the version that is running")
    .argument("[new]", "the version to release; with --save it can be left out")
    .addOption(setting("--save <file>", "write a description of the last version given, as JSON"))
    .option("--forward-only", "do not fail for a release that cannot be rolled back")
    .addOption(setting("--ignore <types...>", "do not fail for these types"))
    .addOption(durationSetting("--timeout <duration>", "how long a program may take to call serve()", "30s"))
    .addOption(setting("-o, --output <format>", "how to print the result").choices(["text", "json"]).default("text"))
    .action(async (old: string, next: string | undefined, flags: CheckFlags) => {
      const { runCheck } = await import("./check/run.ts");
      process.exitCode = await runCheck(old, next, flags);
    });
}
