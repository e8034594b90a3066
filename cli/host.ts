import type { Command } from "commander";
import { durationSetting, peerArgument, setting } from "./options.ts";

/** The commands that speak to one sidecar's admin service. */
export function addHostCommands(program: Command): void {
  const command = (name: string, summary: string, exit: string): Command =>
    program
      .command(name)
      .summary(summary)
      .description(`${summary} ${exit}`)
      .argument("<host:port>", "the sidecar's --listen address", peerArgument);

  command("relocate", "Move every object off a host.", "Exits with 0 only on Relocated.")
    .addOption(setting("--target-version <version>", "move to hosts of this app version, and not of the host's own"))
    .addOption(durationSetting("--timeout <duration>", "how long to wait for targets and moves", "30s"))
    .action(async (address: string, flags: { targetVersion?: string; timeout: number }) => {
      const { relocate } = await import("./run-host.ts");
      process.exitCode = (await relocate(address, flags.targetVersion, flags.timeout)) ? 0 : 1;
    });

  command("shutdown", "Stop a host, and park the objects that it still has.", "Exits with 0 only on Stopped.")
    .addOption(durationSetting("--timeout <duration>", "how long to wait for accepted work and the store", "30s"))
    .action(async (address: string, flags: { timeout: number }) => {
      const { shutdown } = await import("./run-host.ts");
      process.exitCode = (await shutdown(address, flags.timeout)) ? 0 : 1;
    });

  command("resume", "Cancel a drain, and let the host take work again.", "Exits with 0 only on Serving.").action(
    async (address: string) => {
      const { resume } = await import("./run-host.ts");
      process.exitCode = (await resume(address)) ? 0 : 1;
    },
  );
}
