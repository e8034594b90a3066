import { pino } from "pino";
import { systemClock } from "../common/clock.ts";
import { HandoverError } from "../common/error.ts";
import { withSidecar } from "../common/conversations.ts";
import { dialFramed } from "../common/framed-socket.ts";
import { type Log, silentLog } from "../common/log.ts";
import type { Fleet, Host, HostOptions } from "./api/host.ts";
import { type App, startApp } from "./app.ts";
import { hostOptions } from "./core/catalogue.ts";
import { checkOptions } from "./link/payload.ts";
import { holdSigterm } from "./sigterm.ts";

export interface ConnectOptions {
  /** The sidecar's socket. HANDOVER_SOCKET unless given. */
  readonly socket?: string;
  /** How long to wait for a sidecar that is not there yet: 8 s for `serve` and 1 s for `connect`, unless given. */
  readonly waitMs?: number;
  /** A pino logger, or anything with its four methods. Unless given, JSON lines on stderr, or text under `handover dev`. */
  readonly log?: Log;
}

const connectOptions: readonly (keyof ConnectOptions)[] = ["socket", "waitMs", "log"];

/**
 * Makes this process a host, and resolves once it is serving. From then on SIGTERM first empties the host, and only
 * afterwards reaches the app's own listeners or ends the process.
 */
export async function serve(options: HostOptions & ConnectOptions): Promise<Host> {
  if ((options.actors?.length ?? 0) + (options.spots?.length ?? 0) === 0) {
    throw new HandoverError("InvalidArgument", "serve() needs `actors` or `spots`; a plain caller uses connect()");
  }
  checkOptions("serve()", options, [...hostOptions, ...connectOptions]);
  const app = start(options, options, 8_000);
  holdSigterm(() => app.terminate(), app.host.stopped);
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
    connect: (incoming) => dialFramed(socket, withSidecar, incoming),
    clock: systemClock,
    random: Math.random,
    log: options.log ?? defaultLog(),
    sidecarName: `the sidecar at ${socket}`,
    waitMs: options.waitMs ?? defaultWaitMs,
    isStrict: isUnderDev(),
  });
}

function isUnderDev(): boolean {
  return process.env["HANDOVER_DEV_PID"] !== undefined;
}

function defaultLog(): Log {
  if (!isUnderDev()) return pino({ name: "handover" }, process.stderr);
  // A person is reading, who needs a stack as lines.
  const write: Log["error"] = (fields, message) => console.error("[handover]", message, fields);
  return { ...silentLog, info: write, warn: write, error: write };
}
