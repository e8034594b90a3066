import { once } from "node:events";
import { createServer } from "node:http";
import { Server as TcpServer, type Socket } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import type { Registry } from "@prometheus-io/client";
import { parseAddress } from "../../common/address.ts";
import { systemClock } from "../../common/clock.ts";
import { apiIdleMs, defaultTimeoutMs, limits } from "../../common/limits.ts";
import { listenOn } from "../../common/listen.ts";
import type { Log } from "../../common/log.ts";
import { startApp } from "../../sdk/app.ts";
import { defaultSettings } from "../settings.ts";
import { sidecarAt } from "../sidecar-at.ts";
import { Desk } from "./desk.ts";
import { Tokens, type TokenSource } from "./tokens.ts";

export interface ApiServerOptions extends TokenSource {
  /** The sidecar's socket. */
  readonly socket: string;
  readonly listen: string;
  readonly log: Log;
  /** How long it goes on taking connections after `terminate`. */
  readonly drainDelayMs?: number;
}

export interface RunningApi {
  readonly address: string;
  readonly registry: Registry;
  /** Resolves when it has stopped, which it also does when its sidecar is shut down or exits. */
  readonly stopped: Promise<void>;
  /** Goes on serving for a while, finishes its calls, and stops. */
  terminate(): Promise<void>;
  close(): Promise<void>;
}

const timing = {
  headersTimeout: 10_000,
  requestTimeout: 30_000,
  keepAliveTimeout: apiIdleMs,
  connectionsCheckingInterval: 1_000,
};
/** The time for the answers of the calls that ended along with the sidecar's link. */
const lastAnswersMs = 50;

/**
 * The HTTP API on a port of its own. It is a plain caller with its own link to the sidecar, so its calls take none of the
 * room of the players' calls. It resolves once the sidecar has welcomed it.
 */
export async function serveApi(options: ApiServerOptions): Promise<RunningApi> {
  const { socket, listen, log, drainDelayMs = defaultSettings.drainDelayMs } = options;
  const tokens = await Tokens.open(options, log);
  const app = startApp({}, sidecarAt(socket, log));
  /** The connections that have not shown a token, the oldest first. */
  const strangers = new Set<Socket>();
  const desk = new Desk(app, (request) => {
    tokens.check(request.headers.authorization);
    strangers.delete(request.socket);
  });
  const server = createServer(timing, (request, response) => void desk.serve(request, response));
  server.maxConnections = limits.apiCalls + 2 * limits.apiStrangers;
  server.on("connection", (connection) => {
    // Each request that is pipelined listens for the connection's end.
    connection.setMaxListeners(0);
    strangers.add(connection.on("close", () => strangers.delete(connection)));
    for (const oldest of strangers) {
      if (strangers.size <= limits.apiStrangers) break;
      strangers.delete(oldest.destroy());
    }
  });

  const stopped = app.host.stopped.then(async () => {
    tokens.close();
    await sleep(lastAnswersMs);
    server.close().closeAllConnections();
  });
  const close = (): Promise<void> => {
    app.abort();
    return stopped;
  };
  const drain = async (): Promise<void> => {
    desk.isLeaving = true;
    await sleep(drainDelayMs, undefined, { ref: false });
    const cancel = systemClock.after(defaultTimeoutMs, () => app.abort());
    void stopped.then(cancel);
    for (const stranger of strangers)
      stranger.setTimeout(apiIdleMs, () => strangers.has(stranger) && stranger.destroy());
    // HTTP's own `close` also cuts idle connections, and with them any request that is just being written to one.
    await once(TcpServer.prototype.close.call(server), "close");
    await app.host.close();
  };
  const terminate = (): Promise<void> => {
    if (!app.handle.uplink.link.isOpen) return close();
    if (!desk.isLeaving) void drain();
    return stopped;
  };
  try {
    await app.ready;
    const address = await listenOn(server, parseAddress(listen), log);
    return { address, registry: desk.metrics.registry, stopped, terminate, close };
  } catch (caught) {
    await close();
    throw caught;
  }
}
