import { type Command, Option } from "commander";
import { durationSetting, setting, wholeNumber } from "./options.ts";
import type { CallFlags } from "./run-call.ts";

export function addCallCommand(program: Command): void {
  program
    .command("call")
    .summary("Call an object through a fleet's HTTP API.")
    .description(
      "Call an object through a fleet's HTTP API, and print the reply as JSON. The token comes from HANDOVER_TOKEN or " +
        "--token-file. With no --url, it calls `handover dev` on this machine, with that command's token.",
    )
    .argument("<type/id>", "the object, such as player/42")
    .argument("<handler>", "one of its type's handlers")
    .argument("[payload]", "as JSON, or - to read that from stdin")
    .addOption(setting("--url <url>", "the fleet's HTTP API"))
    .addOption(setting("--token-file <path>", "a file that holds the token"))
    .addOption(new Option("--spot", "the object is a Spot"))
    .addOption(new Option("--send", "make a send, which has no reply"))
    .addOption(new Option("--generation <number>", "call only this generation").argParser(wholeNumber))
    .addOption(durationSetting("--timeout <duration>", "the call's deadline", "30s"))
    .action(async (object: string, handler: string, payload: string | undefined, flags: CallFlags) => {
      const { runCall } = await import("./run-call.ts");
      await runCall(object, handler, payload, flags);
    });
}
