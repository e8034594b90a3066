import { once } from "node:events";
import { createServer, type RequestListener, type Server } from "node:http";
import type { Registry } from "@prometheus-io/client";
import { parseAddress } from "../common/address.ts";
import { listenOn } from "../common/listen.ts";
import type { Log } from "../common/log.ts";
import { TrustedProxies } from "./addresses.ts";
import { createClientServer } from "./client-server.ts";
import { Gateway } from "./gateway.ts";
import { Lobby } from "./lobby.ts";
import { cleanOrigin } from "./origins.ts";
import { answerProbes } from "./probes.ts";
import { defaultSettings, type GatewaySettings } from "./settings.ts";
import { sidecarAt } from "./sidecar-at.ts";
import { acceptWebSockets } from "./websockets.ts";

export interface GatewayOptions extends Partial<GatewaySettings> {
  /** The sidecar's socket. */
  readonly socket: string;
  readonly listen: string;
  /** Where to serve the probes and the metrics. */
  readonly http?: string;
  /** The addresses and CIDR ranges whose `X-Forwarded-For` is believed. */
  readonly trustedProxies?: readonly string[];
  readonly log: Log;
  /** Has the other metrics of the process, which `http` serves too. */
  readonly registry?: Registry;
  /** Answers the requests to `listen` that are not for a WebSocket. */
  readonly onRequest?: RequestListener;
}

export interface RunningGateway {
  readonly address: string;
  readonly httpAddress: string | undefined;
  /** Resolves when it has stopped, which it also does when its sidecar is shut down or exits. */
  readonly stopped: Promise<void>;
  /** Goes on serving for a while, sends the clients elsewhere, and stops. */
  terminate(): Promise<void>;
  close(): Promise<void>;
}

/** A gateway on real sockets. It resolves once the sidecar has welcomed it. */
export async function serveGateway(options: GatewayOptions): Promise<RunningGateway> {
  const { socket, listen, http, log, registry, onRequest, origins = [], trustedProxies = [], ...settings } = options;
  const proxies = new TrustedProxies(trustedProxies);
  const gateway = new Gateway(
    { ...defaultSettings, ...settings, origins: origins.map(cleanOrigin) },
    sidecarAt(socket, log),
  );
  const lobby = new Lobby(gateway.settings.maxConnections, gateway.seats);
  const clients = createClientServer(lobby, gateway.settings.heartbeatMs, onRequest);
  const probes = http === undefined ? undefined : createServer(answerProbes(gateway, lobby, registry));
  acceptWebSockets(clients, gateway, lobby, proxies);
  const stopped = gateway.stopped.then(async () => {
    await Promise.all([shut(clients), probes && shut(probes)]);
  });
  const close = (): Promise<void> => {
    gateway.close();
    return stopped;
  };
  try {
    await gateway.ready;
    const address = await listenOn(clients, parseAddress(listen), log);
    const httpAddress = probes && (await listenOn(probes, parseAddress(http!), log));
    return { address, httpAddress, stopped, close, terminate: () => gateway.terminate().then(() => stopped) };
  } catch (caught) {
    await close();
    throw caught;
  }
}

async function shut(server: Server): Promise<void> {
  const closed = once(server.close(), "close");
  server.closeAllConnections();
  await closed;
}
