import { realpathSync, statSync } from "node:fs";
import { relative } from "node:path";
import { HandoverError } from "../../common/error.ts";
import { serveGateway } from "../../gateway/server.ts";
import { interrupted } from "../interrupt.ts";
import { LocalFleet, type LocalSidecar } from "../local-fleet.ts";
import { serveDevApi } from "./api.ts";
import { DebuggerPort } from "./debugger-port.ts";
import { devAdminAddress } from "./defaults.ts";
import { Reloader } from "./reloader.ts";
import { complain, problemLog, say } from "./say.ts";
import { SourceWatcher } from "./watcher.ts";

export interface DevFlags {
  readonly listen: string;
  readonly api?: string;
  readonly origins?: string[];
  readonly socket?: string;
  readonly watch?: string[];
  readonly ignore?: string[];
  readonly admin?: string;
  readonly inspect?: boolean;
  readonly inspectPort: number;
  /** In milliseconds. */
  readonly timeout: number;
}

export async function runDev(app: string, appArguments: readonly string[], flags: DevFlags): Promise<void> {
  const { listen, origins, timeout: timeoutMs } = flags;
  if (statSync(app, { throwIfNoEntry: false })?.isFile() !== true) {
    throw new HandoverError("InvalidArgument", `${JSON.stringify(app)} is not a file`);
  }
  const entry = realpathSync(app);
  const stopping = interrupted();
  const fleet = new LocalFleet(problemLog);
  // This sidecar serves no types and outlives every host, so clients and callers stay connected through a reload.
  const { socket, sidecar } = await startEntrance(fleet, flags);
  const gateway = await serveGateway({ socket, listen, origins, log: problemLog });

  const debuggerPort = flags.inspect === true ? new DebuggerPort() : undefined;
  const debuggerAddress = await debuggerPort?.listen(flags.inspectPort);

  const watcher = new SourceWatcher(entry, flags, {
    onSaved(files) {
      const more = files.length > 1 ? ` and ${files.length - 1} more` : "";
      say(`${relative(".", files[0]!)}${more} changed`);
      reloader.reload();
    },
    onOwnWrite: (file) => say(`the app writes ${relative(".", file)} itself, so changes to it do not reload`),
    onError: (message) => complain(`a save may go unnoticed: ${message}`),
  });
  const program = {
    entry,
    appArguments,
    isInspected: debuggerPort !== undefined,
    onReport: watcher.onReport.bind(watcher),
  };
  const reloader = new Reloader({ fleet, program, timeoutMs, watcher, debuggerPort });
  await watcher.ready;
  say(`clients connect to ws://${gateway.address}`);
  say(`other programs connect() with HANDOVER_SOCKET=${socket}`);
  const api = await serveDevApi(socket, flags.api);
  const reach = sidecar.address === devAdminAddress ? "--dev" : `--address ${sidecar.address}`;
  say(`look inside with: handover objects ${reach}`);
  if (debuggerAddress !== undefined) say(`debuggers attach to ${debuggerAddress}`);
  say(`watching ${watcher.folder} and what the app imports`);
  reloader.reload();

  await stopping;
  say("stopping");
  debuggerPort?.close();
  await watcher.close();
  await Promise.all([gateway.close(), api.close()]);
  await reloader.close();
  await fleet.close();
}

/** Another project's `handover dev` may have the usual port, which is no reason not to run. */
function startEntrance(fleet: LocalFleet, { socket, admin }: DevFlags): Promise<LocalSidecar> {
  const start = (listen: string | undefined): Promise<LocalSidecar> =>
    fleet.sidecar("dev", undefined, { socket, listen });
  return admin === undefined ? start(devAdminAddress).catch(() => start(undefined)) : start(admin);
}
