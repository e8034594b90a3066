import { type Command, Option } from "commander";
import { devAdminAddress } from "../dev/defaults.ts";
import { addressSetting, durationSetting, setting, wholeNumber } from "../options.ts";
import type { ExportFlags, ImportFlags, PurgeFlags } from "./backup/commands.ts";
import type { DrainFlags } from "./host-drain.ts";
import type { ConnectionFlags } from "./fleet.ts";
import type { InspectFlags } from "./inspect.ts";
import type { ListFlags, MoveFlags } from "./objects.ts";
import type { RebalanceFlags } from "./rebalance.ts";
import type { CommandReport } from "./text.ts";

type Flags<Own = object> = Own & ConnectionFlags & { readonly output: "text" | "json" };
type Parts = typeof import("./index.ts");

export function addConnectionOptions(command: Command): void {
  const ofKubectl = ["namespace", "context", "kubeconfig"];
  command
    .addOption(setting("-n, --namespace <name>", "the fleet's namespace; by default the context's"))
    .addOption(setting("--context <name>", "the kubeconfig context"))
    .addOption(setting("--kubeconfig <path>", "the kubeconfig file"))
    .addOption(setting("--fleet <name>", "the fleet, if the namespace has more than one"))
    .addOption(addressSetting("--address <host:port>", "without Kubernetes: any sidecar").conflicts(ofKubectl))
    .addOption(
      new Option("--dev", `the fleet of \`handover dev\`: short for --address ${devAdminAddress}`).conflicts([
        "address",
        ...ofKubectl,
      ]),
    )
    .addOption(setting("-o, --output <format>", "how to print the result").choices(["text", "json"]).default("text"))
    // An address that commander implied would conflict with the flag that implied it.
    .hook("preAction", () => {
      if (command.getOptionValue("dev") === true) command.setOptionValue("address", devAdminAddress);
    });
}

/** The commands that speak to a whole fleet. Call `addConnectionOptions` on each of them, or on `program`. */
export function addFleetCommands(program: Command): Command[] {
  const command = (usage: string, summary: string): Command => program.command(usage).description(summary);
  const timeout = (help: string, fallback: string): Option => durationSetting("--timeout <duration>", help, fallback);
  const judging = (accepts: boolean): ((this: Command, release: string | undefined) => Promise<void>) =>
    perform((parts, flags: Flags, release: string | undefined) =>
      parts.withFleet(flags, (fleet) => parts.judge(fleet, release, accepts)),
    );
  return [
    command("status", "Sum up a fleet, and name what is wrong with it.").action(
      perform((parts, flags) => parts.withFleet(flags, parts.status)),
    ),
    command("hosts", "List a fleet's hosts and their loads.").action(
      perform((parts, flags) => parts.withFleet(flags, parts.hosts)),
    ),
    command("objects [type]", "List objects and where they are: of one type, or of all that are served.")
      .option("--host <id>", "only those on this host")
      .option("--limit <count>", "the most to list; 0 is all", wholeNumber, 500)
      .action(
        perform((parts, flags: Flags<ListFlags>, type: string | undefined) =>
          parts.withFleet(flags, (fleet) => parts.objects(fleet, type, flags)),
        ),
      ),
    command("inspect <type/id>", "Show an object's state, timers, members, sessions and running turn.")
      .option("--path <steps...>", "only this part of the state, as in --path players ann")
      .option("--limit <count>", "the most entries to show of each collection; 0 is as many as fit", wholeNumber, 100)
      .action(
        perform((parts, flags: Flags<InspectFlags>, key: string) =>
          parts.withFleet(flags, (fleet) => parts.inspect(fleet, key, flags)),
        ),
      ),
    command("move <type/id...>", "Move objects, each with its whole unit, to another host.")
      .option("--to <host>", "the target; by default the least loaded hosts of the same app version")
      .addOption(timeout("how long each host's moves may take", "30s"))
      .action(
        perform((parts, flags: Flags<MoveFlags>, keys: string[]) =>
          parts.withFleet(flags, (fleet) => parts.move(fleet, keys, flags)),
        ),
      ),
    command("destroy <type/id>", "Destroy an object and its stored state, for good.")
      .option("--generation <number>", "only if it still has this generation", wholeNumber)
      .action(
        perform((parts, flags: Flags<{ generation?: number }>, key: string) =>
          parts.withFleet(flags, (fleet) => parts.destroy(fleet, key, flags.generation)),
        ),
      ),
    command("release <type/id>", "Let an object that is set aside start again now.").action(
      perform((parts, flags: Flags, key: string) => parts.withFleet(flags, (fleet) => parts.release(fleet, key))),
    ),
    command("promote [release]", "Accept a release that is on trial, rejected or refused.").action(judging(true)),
    command("reject [release]", "Reject a release, and take its objects back.").action(judging(false)),
    command("export [what]", "Write the stored state of a TYPE/ID, a TYPE or the whole fleet to a file.")
      .requiredOption("-f, --file <path>", "where to write; - is standard output")
      .action(perform((parts, flags: Flags<ExportFlags>, what: string | undefined) => parts.exportTo(what, flags))),
    command("import [what]", "Restore all of an export, or one TYPE/ID or TYPE out of it.")
      .requiredOption("-f, --file <path>", "the export; - is standard input")
      .option("--overwrite", "replace objects that exist, running or not")
      .addOption(new Option("--skip-existing", "leave out the units of objects that exist").conflicts("overwrite"))
      .option("--dry-run", "check the file and the fleet, and change nothing")
      .action(perform((parts, flags: Flags<ImportFlags>, what: string | undefined) => parts.importFrom(what, flags))),
    command("purge [what]", "Remove a TYPE/ID, a TYPE or the whole fleet from the store, and run no app code.")
      .option("--yes", "confirm the purge of a type or the fleet")
      .action(perform((parts, flags: Flags<PurgeFlags>, what: string | undefined) => parts.purge(what, flags))),
    command("rebalance", "Move objects until each host has its share by weight.")
      .option("--dry-run", "print the plan, and move nothing")
      .addOption(timeout("how long each step may take", "30s"))
      .action(
        perform((parts, flags: Flags<RebalanceFlags>) =>
          parts.withFleet(flags, (fleet) => parts.rebalance(fleet, flags)),
        ),
      ),
    command("drain [host]", "Empty a host, or with --node or --selector several, and show the progress.")
      .addOption(new Option("--node <name>", "the namespace's hosts on this node"))
      .addOption(new Option("-l, --selector <labels>", "the pods with these labels: a=b,c=d"))
      .addOption(setting("--target-version <version>", "move to hosts of this app version, and not of the host's own"))
      .addOption(timeout("how long each host may take", "2m"))
      .option("--max-concurrent <count>", "how many hosts are emptied at once", wholeNumber, 1)
      .option("--delete", "evict each pod once it is empty")
      .action(perform((parts, flags: Flags<DrainFlags>, host: string | undefined) => parts.drain(host, flags))),
  ];
}

/** An action that loads the commands' code, and prints what `run` reports. */
function perform<Given extends Flags, Argument>(
  run: (parts: Parts, flags: Given, argument: Argument) => Promise<CommandReport>,
): (this: Command, argument: Argument) => Promise<void> {
  return async function (argument) {
    // A signal's default action would leave kubectl running. Ctrl-C needs no handler, since it reaches kubectl too.
    process.once("SIGTERM", () => process.exit(143));
    const parts = await import("./index.ts");
    const flags = this.optsWithGlobals<Given>();
    const report = await run(parts, flags, argument);
    parts.print(report, flags.output);
    if (report.failed === true) process.exitCode = 1;
  };
}
