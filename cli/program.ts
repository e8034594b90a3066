import { Command } from "commander";
import { addGatewayCommand } from "./gateway.ts";
import { addHostCommands } from "./host.ts";
import { addOperatorCommand } from "./operator.ts";
import { addSidecarCommand } from "./sidecar.ts";

/** Every command loads its code only when it runs, which keeps start-up quick and a sidecar small. */
export function createProgram(): Command {
  const program = new Command("handover")
    .description("Moves live, stateful game objects between Kubernetes pods.")
    .showHelpAfterError("Add --help to see the usage.")
    .exitOverride();
  addSidecarCommand(program);
  addGatewayCommand(program);
  addOperatorCommand(program);
  addHostCommands(program);
  program
    .command("demo")
    .description("Roll a fleet from v1 to v2 under load, with no Redis and no cluster.")
    .action(async () => {
      const { runDemo } = await import("./demo.ts");
      process.exitCode = await runDemo();
    });
  return program;
}
