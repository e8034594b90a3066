import { randomInt } from "node:crypto";
import { type Clock, systemClock } from "../common/clock.ts";
import { HandoverError } from "../common/error.ts";
import { withSidecar } from "../common/conversations.ts";
import { dialFramed } from "../common/framed-socket.ts";
import { obeySigtermAsFirstProcess } from "../common/first-process.ts";
import type { Log } from "../common/log.ts";
import type { Fleet, Host, HostOptions } from "./api/host.ts";
import { type App, type AppEnvironment, startApp } from "./app.ts";
import { hostOptions } from "./core/catalogue.ts";
import { inCleanContext, watchCallbacks } from "./core/turn-context.ts";
import { checkOptions } from "./link/payload.ts";
import { debuggedClock } from "./process/debugged-clock.ts";
import { jsonLog, textLog } from "./process/default-log.ts";
import { serveDiversion } from "./process/diversion.ts";
import { awaitSigterm, guardProcess } from "./process/hosts.ts";
import { Relay } from "./remote/relay.ts";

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

/** For a caller with no sidecar, which reaches the fleet through its HTTP API. */
export interface ApiOptions extends Omit<ConnectOptions, "socket"> {
  /** HANDOVER_URL unless given, which counts only where no socket is named. */
  readonly url?: string | URL;
  /** HANDOVER_TOKEN unless given. A function is asked before each HTTP request, so it can follow a rotation. */
  readonly token?: string | (() => string);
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
  const app = start(options, options, 8_000, { ...toSidecar(options), beforeExit: awaitSigterm });
  guardProcess(app);
  await app.ready;
  return app.host;
}

/** Connects as a plain caller, which serves nothing: to its sidecar, or with `url` to the fleet's HTTP API. */
export async function connect(options: ConnectOptions | ApiOptions = {}): Promise<Fleet> {
  checkOptions("connect()", options, [...connectOptions, "url", "token"]);
  const given: ConnectOptions & ApiOptions = options;
  const namesApi = (given.url ?? given.token) !== undefined;
  if (namesApi && given.socket !== undefined)
    throw new HandoverError("InvalidArgument", "connect() takes either `socket`, or `url` and `token`");
  const isRemote = namesApi || (socketOf(given) === "" && variable("HANDOVER_URL") !== "");
  const app = start({}, given, 1_000, isRemote ? await toApi(given) : toSidecar(given));
  await app.ready;
  return app.host;
}

type Way = Pick<AppEnvironment, "connect" | "isRelayed" | "sidecarName" | "beforeExit">;

function variable(name: string): string {
  return (process.env[name] ?? "").trim();
}

function socketOf(options: ConnectOptions): string {
  return options.socket?.trim() ?? variable("HANDOVER_SOCKET");
}

function toSidecar(options: ConnectOptions): Way {
  const socket = socketOf(options);
  if (socket === "") {
    throw new HandoverError(
      "SidecarUnavailable",
      "no sidecar is named: set HANDOVER_SOCKET, or the option `socket`, to the path given to `handover sidecar --socket`. " +
        "A caller with no sidecar gives connect() a `url` and a `token`",
    );
  }
  return {
    connect: (incoming) => inCleanContext(() => dialFramed(socket, withSidecar, incoming)),
    sidecarName: `the sidecar at ${socket}`,
  };
}

async function toApi(options: ApiOptions): Promise<Way> {
  const { url = variable("HANDOVER_URL"), token = variable("HANDOVER_TOKEN") } = options;
  // A host has no use for an HTTP client, and should not wait for one to load.
  const { cleanUrl, httpPost } = await import("./remote/http-post.ts");
  const base = cleanUrl(url);
  const post = httpPost(base, typeof token === "function" ? token : () => token);
  return {
    connect: (incoming) => new Relay(post, ownClock, incoming),
    sidecarName: `the HTTP API at ${base}`,
    isRelayed: true,
  };
}

function start(served: HostOptions, options: ConnectOptions, defaultWaitMs: number, way: Way): App {
  return startApp(served, {
    ...way,
    clock: isUnderDev() ? debuggedClock(ownClock) : ownClock,
    watchCallbacks,
    // A hidden room's id is its only key, and `Math.random` can be worked out from the ids that others have seen.
    random: () => randomInt(2 ** 47) / 2 ** 47,
    log: options.log ?? (isUnderDev() ? textLog() : jsonLog()),
    waitMs: options.waitMs ?? defaultWaitMs,
    isStrict: isUnderDev(),
  });
}

function isUnderDev(): boolean {
  return process.env["HANDOVER_DEV_PID"] !== undefined;
}
