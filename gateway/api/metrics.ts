import { Counter, Gauge, Histogram, Registry } from "@prometheus-io/client";

/** Every label's value comes from a fixed list, and none from a caller. */
export class ApiMetrics {
  readonly registry: Registry = new Registry();
  readonly calls: Counter<"operation" | "code"> = new Counter({
    name: "handover_api_calls_total",
    help: "Calls to the HTTP API that have ended, by operation and by the error's code, or OK.",
    labelNames: ["operation", "code"],
    registers: [this.registry],
  });
  readonly seconds: Histogram = new Histogram({
    name: "handover_api_call_seconds",
    help: "How long the fleet took to answer a call to the HTTP API.",
    buckets: [0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 30],
    registers: [this.registry],
  });
  readonly underWay: Gauge;

  constructor(countUnderWay: () => number) {
    this.underWay = new Gauge({
      name: "handover_api_calls_under_way",
      help: "Calls to the HTTP API that have no answer yet.",
      registers: [this.registry],
      collect: () => this.underWay.set(countUnderWay()),
    });
  }
}
