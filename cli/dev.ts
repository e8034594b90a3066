import type { Command } from "commander";
import type { DevFlags } from "./dev/run.ts";
import { addressSetting, durationSetting, originsSetting, setting } from "./options.ts";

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
    .addOption(originsSetting())
    .addOption(setting("--socket <path>", "where other programs connect(); a temporary one unless given"))
    .addOption(setting("--watch <paths...>", "more files or folders whose changes reload the app"))
    .addOption(durationSetting("--timeout <duration>", "how long a start may take, and how long a move", "30s"))
    .action(async (app: string, appArguments: string[], flags: DevFlags) => {
      const { runDev } = await import("./dev/run.ts");
      await runDev(app, appArguments, flags);
    });
}
