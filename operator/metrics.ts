import { collectDefaultMetrics, Counter, Gauge, Registry } from "@prometheus-io/client";
import { Activity } from "./activity.ts";

export interface OperatorMetrics {
  readonly registry: Registry;
  readonly activity: Activity;
  readonly reconciles: Counter<"controller" | "outcome">;
  readonly drains: Counter<"cause" | "phase" | "reason">;
  readonly admissions: Counter<"webhook" | "outcome">;
  readonly enrolments: Counter<"outcome">;
  readonly watchFailures: Counter;
  readonly leader: Gauge;
  readonly blockedDrains: Gauge;
  readonly podsWithoutSidecar: Gauge;
  readonly fleetProblems: Gauge<"fleet" | "reason">;
}

export function createMetrics(): OperatorMetrics {
  const registry = new Registry();
  collectDefaultMetrics({ register: registry });
  const named = (name: string, help: string): { name: string; help: string; registers: Registry[] } => ({
    name: `handover_operator_${name}`,
    help,
    registers: [registry],
  });
  const counter = <Label extends string>(name: string, help: string, ...labelNames: Label[]): Counter<Label> =>
    new Counter({ ...named(name, help), labelNames });
  const metrics: OperatorMetrics = {
    registry,
    activity: new Activity(registry),
    reconciles: counter("reconciles_total", "Runs of a reconciler.", "controller", "outcome"),
    drains: counter("drains_total", "HostDrains that finished.", "cause", "phase", "reason"),
    admissions: counter("admissions_total", "Answers of the webhooks.", "webhook", "outcome"),
    enrolments: counter("enrolments_total", "Requests for a certificate.", "outcome"),
    watchFailures: counter("watch_failures_total", "Watches that failed or fell silent."),
    leader: new Gauge(named("leader", "1 on the replica that leads.")),
    blockedDrains: new Gauge(named("blocked_drains", "Applied HostDrains in the phase Blocked.")),
    podsWithoutSidecar: new Gauge(named("pods_without_sidecar", "Pods with the fleet label and no sidecar.")),
    fleetProblems: new Gauge({
      ...named("fleet_problems", "1 for each problem that a HostFleet reports."),
      labelNames: ["fleet", "reason"],
    }),
  };
  // An alert on an increase misses the first sample of a series.
  metrics.drains.inc({ cause: "termination", phase: "Blocked", reason: "ForceStopped" }, 0);
  for (const outcome of ["refused", "failed"]) metrics.enrolments.inc({ outcome }, 0);
  for (const controller of ["host", "hostdrain", "hostfleet"])
    metrics.reconciles.inc({ controller, outcome: "failed" }, 0);
  return metrics;
}
