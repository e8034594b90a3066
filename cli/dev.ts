import { type Command, Option } from "commander";
import { devAdminAddress, inspectorPort } from "./dev/defaults.ts";
import type { DevFlags } from "./dev/run.ts";
import { addressSetting, durationSetting, originsSetting, setting, wholeNumber } from "./options.ts";

export function addDevCommand(program: Command): void {
  program
    .command("dev")
    .summary("Run an app, and reload it on a save without losing its state.")
    .description(
      "Run an app with an in-memory store, a sidecar and a gateway. On a save, the new code starts as a second host " +
        "and every object moves to it.",
    )
    .argument("<app>", "a JavaScript or TypeScript program that calls serve()")
    .argument("[arguments...]", "for the app; put -- before any that begin with a dash")
    .addOption(addressSetting("--listen <host:port>", "where clients connect").default("127.0.0.1:7780"))
    .addOption(
      addressSetting("--api <host:port>", "where the HTTP API listens; 127.0.0.1:7782, or a free port, unless given"),
    )
    .addOption(originsSetting())
    .addOption(setting("--socket <path>", "where other programs connect(); a temporary one unless given"))
    .addOption(setting("--watch <paths...>", "more files or folders whose changes reload the app"))
    .addOption(setting("--ignore <paths...>", "files or folders whose changes never reload the app"))
    .addOption(
      addressSetting("--admin <host:port>", `where the fleet commands connect; ${devAdminAddress} if that is free`),
    )
    .option("--inspect", "let a debugger attach to the app, on one port through every reload")
    .addOption(
      new Option("--inspect-port <port>", "that port, on 127.0.0.1; 0 takes a free one")
        .argParser(wholeNumber)
        .default(inspectorPort)
        .implies({ inspect: true }),
    )
    .addOption(durationSetting("--timeout <duration>", "how long a start may take, and how long a move", "30s"))
    .action(async (app: string, appArguments: string[], flags: DevFlags) => {
      const { runDev } = await import("./dev/run.ts");
      await runDev(app, appArguments, flags);
    });
}
