import type { RequestListener } from "node:http";
import { collectDefaultMetrics, Counter, Gauge, Registry } from "@prometheus-io/client";
import { closeStatuses } from "../proto/handover/client/v1/client.ts";
import type { Gateway } from "./gateway.ts";

/** The kubelet's probes and the metrics. They have a port of their own, which clients cannot reach. */
export function answerProbes(gateway: Gateway): RequestListener {
  const registry = new Registry();
  const registers = [registry];
  collectDefaultMetrics({ register: registry, eventLoopMonitoringPrecision: 100 });
  const connections = new Gauge({ name: "handover_gateway_connections", help: "Open connections.", registers });
  const closings = new Counter({
    name: "handover_gateway_closed_connections_total",
    help: "Connections that have ended, by the code that their clients were given.",
    labelNames: ["code"],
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
