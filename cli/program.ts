import type { Command } from "commander";
import { addCallCommand } from "./call.ts";
import { addCheckCommand } from "./check.ts";
import { addDevCommand } from "./dev.ts";
import { addConnectionOptions, addFleetCommands } from "./fleet/commands.ts";
import { addGatewayCommand } from "./gateway.ts";
import { addHostCommands } from "./host.ts";
import { addOperatorCommand } from "./operator.ts";
import { setting } from "./options.ts";
import { newProgram } from "./run-program.ts";
import { addSidecarCommand } from "./sidecar.ts";
import { requireTools } from "./tools.ts";

/** Every command loads its code only when it runs, which keeps start-up quick and a sidecar small. */
export function createProgram(): Command {
  const program = newProgram("handover", "Moves live, stateful game objects between Kubernetes pods.");
  addSidecarCommand(program);
  addGatewayCommand(program);
  addOperatorCommand(program);
  addCallCommand(program);
  addHostCommands(program);
  addFleetCommands(program).forEach(addConnectionOptions);
  addDevCommand(program);
  addCheckCommand(program);
  program
    .command("demo")
    .description("Roll a fleet under load and kill a host, with no Redis and no cluster.")
    .addOption(
      setting("--web", "serve two games to play in a browser, with buttons that roll their fleet and kill a host"),
    )
    // Commander turns a switch on for any value of its variable.
    .on("optionEnv:web", function (this: Command) {
      this.setOptionValue("web", !/^(false|0)$/i.test(process.env["HANDOVER_WEB"] ?? ""));
    })
    .addOption(setting("--port <port>", "of --web, on 127.0.0.1; 0 takes a free one").default("7780"))
    .action(async ({ web, port }: { web?: boolean; port: string }) => {
      if (web) await (await import("./demo/web.ts")).runWebDemo(`127.0.0.1:${port}`);
      else process.exitCode = await (await import("./demo.ts")).runDemo();
    });
  return program.hook("preAction", (_, command) => requireTools(command));
}
