import { once } from "node:events";
import { createServer, type RequestListener, type Server } from "node:http";
import { parseAddress } from "../common/address.ts";
import { systemClock } from "../common/clock.ts";
import { withSidecar } from "../common/conversations.ts";
import { dialFramed } from "../common/framed-socket.ts";
import { listenOn } from "../common/listen.ts";
import type { Log } from "../common/log.ts";
import { Gateway } from "./gateway.ts";
import { cleanOrigin } from "./origins.ts";
import { answerProbes } from "./probes.ts";
import { defaultSettings, type GatewaySettings } from "./settings.ts";
import { acceptWebSockets } from "./websockets.ts";

export interface GatewayOptions extends Partial<GatewaySettings> {
  /** The sidecar's socket. */
  readonly socket: string;
  readonly listen: string;
  /** Where to serve the probes and the metrics. */
  readonly http?: string;
  readonly log: Log;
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
  const { socket, listen, http, log, onRequest = explain, origins = [], ...settings } = options;
  const gateway = new Gateway(
    { ...defaultSettings, ...settings, origins: origins.map(cleanOrigin) },
    {
      connect: (incoming) => dialFramed(socket, withSidecar, incoming),
      clock: systemClock,
      random: Math.random,
      log,
      sidecarName: `the sidecar at ${socket}`,
      waitMs: 8_000,
      endsWithSidecar: true,
    },
  );
  const clients = createServer(onRequest);
  const probes = http === undefined ? undefined : createServer(answerProbes(gateway));
  acceptWebSockets(clients, gateway);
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

/** It answers 200, which is what a cloud's load balancer asks of `/` unless told otherwise. */
const explain: RequestListener = (_request, response) => {
  response
    .writeHead(200, { "content-type": "text/plain" })
    .end("This is a handover gateway. Open a WebSocket to it.\n");
};

async function shut(server: Server): Promise<void> {
  const closed = once(server.close(), "close");
  server.closeAllConnections();
  await closed;
}
