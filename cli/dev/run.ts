import { realpathSync, statSync } from "node:fs";
import { relative } from "node:path";
import { HandoverError } from "../../common/error.ts";
import { serveGateway } from "../../gateway/server.ts";
import { interrupted } from "../interrupt.ts";
import { LocalFleet } from "../local-fleet.ts";
import { Reloader } from "./reloader.ts";
import { complain, problemLog, say } from "./say.ts";
import { SourceWatcher } from "./watcher.ts";

export interface DevFlags {
  readonly listen: string;
  readonly origins?: string[];
  readonly socket?: string;
  readonly watch?: string[];
  /** In milliseconds. */
  readonly timeout: number;
}

export async function runDev(app: string, appArguments: readonly string[], flags: DevFlags): Promise<void> {
  const { listen, origins, watch = [], timeout: timeoutMs } = flags;
  if (statSync(app, { throwIfNoEntry: false })?.isFile() !== true) {
    throw new HandoverError("InvalidArgument", `${JSON.stringify(app)} is not a file`);
  }
  const entry = realpathSync(app);
  const stopping = interrupted();
  const fleet = new LocalFleet(problemLog);
  // This sidecar serves no types and outlives every host, so clients and callers stay connected through a reload.
  const { socket } = await fleet.sidecar("dev", undefined, flags.socket);
  const gateway = await serveGateway({ socket, listen, origins, log: problemLog });

  const watcher = new SourceWatcher(entry, watch, {
    onSaved(files) {
      const more = files.length > 1 ? ` and ${files.length - 1} more` : "";
      say(`${relative(".", files[0]!)}${more} changed`);
      reloader.reload();
    },
    onError: (message) => complain(`a save may go unnoticed: ${message}`),
  });
  const program = { entry, appArguments, onImport: (file: string) => watcher.addImport(file) };
  const reloader = new Reloader(fleet, program, timeoutMs);
  await watcher.ready;
  say(`clients connect to ws://${gateway.address}`);
  say(`other programs connect() with HANDOVER_SOCKET=${socket}`);
  say(`watching ${watcher.folder} and what the app imports`);
  reloader.reload();

  await stopping;
  say("stopping");
  await watcher.close();
  await gateway.close();
  await reloader.close();
  await fleet.close();
}
