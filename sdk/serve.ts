import { type Clock, systemClock } from "../common/clock.ts";
import { HandoverError } from "../common/error.ts";
import { withSidecar } from "../common/conversations.ts";
import { dialFramed } from "../common/framed-socket.ts";
import { obeySigtermAsFirstProcess } from "../common/first-process.ts";
import type { Log } from "../common/log.ts";
import type { Fleet, Host, HostOptions } from "./api/host.ts";
import { type App, startApp } from "./app.ts";
import { hostOptions } from "./core/catalogue.ts";
import { inCleanContext, watchCallbacks } from "./core/turn-context.ts";
import { checkOptions } from "./link/payload.ts";
import { debuggedClock } from "./process/debugged-clock.ts";
import { jsonLog, textLog } from "./process/default-log.ts";
import { serveDiversion } from "./process/diversion.ts";
import { guardProcess } from "./process/hosts.ts";

// An app may take long to get to `serve`, and its pod can be deleted meanwhile.
obeySigtermAsFirstProcess();

export interface ConnectOptions {
  /** The sidecar's socket. HANDOVER_SOCKET unless given. */
  readonly socket?: string;
  /** How long to wait for a sidecar that is not there yet: 8 s for `serve` and 1 s for `connect`, unless given. */
  readonly waitMs?: number;
  /** A pino logger, or anything with its four methods. Unless given, JSON lines on stderr, or text under `handover dev`. */
  readonly log?: Log;
}

/** What the SDK schedules is nobody's turn, whichever turn happens to cause it. */
const ownClock: Clock = {
  now: () => systemClock.now(),
  after: (delayMs, action) => inCleanContext(() => systemClock.after(delayMs, action)),
  defer: (action) => inCleanContext(() => systemClock.defer(action)),
};

const connectOptions: readonly (keyof ConnectOptions)[] = ["socket", "waitMs", "log"];

/**
 * Makes this process a host, and resolves once it is serving. From then on SIGTERM first empties the host, and only
 * afterwards reaches the app's own listeners or ends the process. So does an uncaught error that stems from no turn.
 */
export async function serve(options: HostOptions & ConnectOptions): Promise<Host> {
  if ((options.actors?.length ?? 0) + (options.spots?.length ?? 0) === 0) {
    throw new HandoverError("InvalidArgument", "serve() needs `actors` or `spots`; a plain caller uses connect()");
  }
  checkOptions("serve()", options, [...hostOptions, ...connectOptions]);
  const diversion = serveDiversion();
  if (diversion !== undefined) return new Promise(() => diversion(options));
  const app = start(options, options, 8_000);
  guardProcess(app);
  await app.ready;
  return app.host;
}

/** Connects as a plain caller, which serves nothing. */
export async function connect(options: ConnectOptions = {}): Promise<Fleet> {
  checkOptions("connect()", options, connectOptions);
  const app = start({}, options, 1_000);
  await app.ready;
  return app.host;
}

function start(served: HostOptions, options: ConnectOptions, defaultWaitMs: number): App {
  const socket = (options.socket ?? process.env["HANDOVER_SOCKET"] ?? "").trim();
  if (socket === "") {
    throw new HandoverError(
      "SidecarUnavailable",
      "no sidecar is named: set HANDOVER_SOCKET, or the option `socket`, to the path given to `handover sidecar --socket`",
    );
  }
  return startApp(served, {
    connect: (incoming) => inCleanContext(() => dialFramed(socket, withSidecar, incoming)),
    clock: isUnderDev() ? debuggedClock(ownClock) : ownClock,
    watchCallbacks,
    random: Math.random,
    log: options.log ?? (isUnderDev() ? textLog() : jsonLog()),
    sidecarName: `the sidecar at ${socket}`,
    waitMs: options.waitMs ?? defaultWaitMs,
    isStrict: isUnderDev(),
  });
}

function isUnderDev(): boolean {
  return process.env["HANDOVER_DEV_PID"] !== undefined;
}
