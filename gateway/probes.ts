import type { RequestListener } from "node:http";
import { collectDefaultMetrics, Counter, Gauge, Registry } from "@prometheus-io/client";
import { closeStatuses } from "../proto/handover/client/v1/client.ts";
import type { Gateway } from "./gateway.ts";
import type { Lobby } from "./lobby.ts";

/** The kubelet's probes and the metrics. They have a port of their own, which clients cannot reach. */
export function answerProbes(gateway: Gateway, lobby: Lobby, registry: Registry = new Registry()): RequestListener {
  const registers = [registry];
  collectDefaultMetrics({ register: registry, eventLoopMonitoringPrecision: 100 });
  const connections = new Gauge({ name: "handover_gateway_connections", help: "Open connections.", registers });
  const closings = new Counter({
    name: "handover_gateway_closed_connections_total",
    help: "Connections that have ended, by the code that their clients were given.",
    labelNames: ["code"],
    registers,
  });
  const waiting = new Gauge({ name: "handover_gateway_waiting_sockets", help: "Sockets with no session.", registers });
  const drops = new Counter({
    name: "handover_gateway_dropped_sockets_total",
    help: "Sockets with no session that were dropped, by what ran short.",
    labelNames: ["shortage"],
    registers,
  });
  const busiest = new Gauge({
    name: "handover_gateway_busiest_address_connections",
    help: "Connections with a session from the address that has the most.",
    registers,
  });

  return (request, response) => {
    const answer = (status: number, text: string, type: string = "text/plain"): void =>
      void response.writeHead(status, { "content-type": type }).end(text);
    switch (request.url?.split("?", 1)[0]) {
      case "/livez":
        return answer(200, "alive\n");
      case "/readyz":
        return gateway.isReady ? answer(200, "ready\n") : answer(503, "not ready\n");
      case "/metrics":
        connections.set(gateway.connectionCount);
        waiting.set(lobby.size);
        busiest.set(gateway.seats.largestSiteCount);
        drops.reset();
        for (const [shortage, count] of Object.entries(lobby.dropped)) drops.labels(shortage).inc(count);
        closings.reset();
        for (const code of ["Client", ...Object.keys(closeStatuses)]) {
          closings.labels(code).inc(gateway.closings.get(code) ?? 0);
        }
        return void registry.metrics().then((text) => answer(200, text, registry.contentType));
      default:
        return answer(404, "try /readyz, /livez or /metrics\n");
    }
  };
}
