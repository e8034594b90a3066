import { collectDefaultMetrics, Counter, exponentialBuckets, Gauge, Histogram, Registry } from "@prometheus-io/client";
import type { CounterConfiguration } from "@prometheus-io/client";
import { createCollectResponse } from "../../proto/gen/handover/admin/v1/admin_format.ts";
import type { CollectResponse, StatusResponse } from "../../proto/gen/handover/admin/v1/admin_pb.ts";
import type { Observer } from "../environment.ts";
import { hostStateNames } from "./host-state.ts";

export interface Metrics {
  readonly observer: Observer;
  readonly contentType: string;
  collect(): CollectResponse;
  render(status: StatusResponse): Promise<string>;
}

/** Without an operator, nobody ever collects them. */
const samplesKept = 10_000;

type Description = Pick<CounterConfiguration<string>, "name" | "help" | "labelNames" | "registers">;

/** No label holds an id, so the number of series is fixed. */
export function createMetrics(version: string): Metrics {
  const registry = new Registry();
  // By default these two sample so often that an idle sidecar never rests. Sampled seldom, the lag's percentiles would
  // show only the interval, so they are left out.
  collectDefaultMetrics({
    register: registry,
    eventLoopUtilizationTimeout: 1_000,
    eventLoopMonitoringPrecision: 60_000,
  });
  for (const { name } of registry.getMetricsAsArray()) {
    if (/^nodejs_eventloop_lag_\w+_seconds$/.test(name)) registry.removeSingleMetric(name);
  }
  const describe = (name: string, help: string, labelNames: string[]): Description => ({
    name: `handover_${name}`,
    help,
    labelNames,
    registers: [registry],
  });
  const gauge = (name: string, help: string, ...labels: string[]): Gauge => new Gauge(describe(name, help, labels));
  const seconds = (name: string, help: string, least: number, ...labels: string[]): Histogram =>
    new Histogram({ ...describe(name, help, labels), buckets: exponentialBuckets(least, 2, 15) });
  // A series that first appears at 1 shows no increase, and an alert would miss the first failure.
  const counter = (name: string, help: string, label: string, values: string[]): Counter => {
    const made = new Counter(describe(name, help, [label]));
    for (const value of values) made.labels(value).inc(0);
    return made;
  };

  const pause = seconds("move_pause_seconds", "How long the units of one wave stood still in a move.", 0.001);
  const moves = counter("moved_units_total", "Units that this host tried to hand over.", "outcome", [
    "moved",
    "failed",
    "parked",
  ]);
  const drains = seconds("drain_seconds", "How long a drain of this host took.", 0.02, "outcome");
  const activations = counter("activations_total", "Units started here.", "cause", ["new", "parked", "crashed"]);
  const checkpoints = new Counter(describe("checkpointed_objects_total", "Objects written to the store.", []));
  const checkpointWait = seconds("checkpoint_wait_seconds", "How long a checkpoint waited for the store.", 0.002);
  const renewals = counter("lease_renewals_total", "Renewals of the lease.", "outcome", ["succeeded", "failed"]);
  const wakeful = gauge("wakeful_units", "Parked or orphaned units of the whole fleet that have work waiting.");
  const lease = gauge("lease_remaining_seconds", "How long this host may go on without a renewal.");
  const reachable = gauge("store_reachable", "1 while the latest renewal succeeded and is not overdue.");
  const units = gauge("units", "Units on this host.");
  const objects = gauge("objects", "Objects on this host.", "kind");
  const pinned = gauge("pinned_units", "Units on this host that refuse to move.");
  const queued = gauge("queued_messages", "Accepted messages that have not run.");
  const deepest = gauge("deepest_mailbox_messages", "Messages in the fullest mailbox.");
  const checkpointAge = gauge(
    "checkpoint_age_seconds",
    "The longest that a change has waited to be captured or stored.",
  );
  const turns = new Counter(describe("turns_total", "Turns that the app has begun.", []));
  const undelivered = new Counter(describe("undelivered_total", "Sends of objects that can never be delivered.", []));
  const strayErrors = new Counter(describe("stray_errors_total", "Uncaught errors that stem from a turn.", []));
  const timedOutTurns = new Counter(describe("timed_out_turns_total", "Turns that were cut short.", []));
  const handlerTurns = new Counter(
    describe("handler_turns_total", "Turns of the app's handlers, timers and hooks.", ["type", "version"]),
  );
  const handlerErrors = new Counter(
    describe("handler_errors_total", "Those of them that failed.", ["type", "version"]),
  );
  const load = gauge("load", "What rebalancing evens out: 1 for each object, and 5 for each turn a second.");
  const ticks = counter("ticks_total", "Ticks of timers.", "outcome", ["run", "skipped"]);
  const tickLag = seconds("tick_lag_seconds", "The worst lag of a tick between two renewals of the lease.", 0.001);
  const hostState = gauge("host_state", "1 for the state that the host is in.", "state");

  let uncollected = createCollectResponse({});
  const keep = (samples: number[], sample: number): unknown => samples.length < samplesKept && samples.push(sample);

  return {
    contentType: registry.contentType,
    collect() {
      const collected = uncollected;
      uncollected = createCollectResponse({});
      return collected;
    },
    observer: {
      moved(cause, count, pauseMs) {
        moves.labels("moved").inc(count);
        pause.observe(pauseMs / 1000);
        uncollected.moved[cause] = (uncollected.moved[cause] ?? 0) + count;
        keep(uncollected.pausesMs, pauseMs);
      },
      notMoved(outcome, count) {
        moves.labels(outcome).inc(count);
        uncollected[outcome] += count;
      },
      drained(outcome, elapsedMs) {
        drains.labels(outcome).observe(elapsedMs / 1000);
        keep(uncollected.drainsMs, elapsedMs);
      },
      activated(cause) {
        activations.labels(cause).inc();
        if (cause === "crashed") uncollected.recovered++;
      },
      saved(count, waitedMs) {
        checkpoints.inc(count);
        checkpointWait.observe(waitedMs / 1000);
      },
      renewed(succeeded, count) {
        renewals.labels(succeeded ? "succeeded" : "failed").inc();
        if (succeeded) wakeful.set(count);
      },
      undelivered: (sends) => undelivered.inc(sends),
      reported(vitals) {
        turns.inc(vitals.turns);
        undelivered.inc(vitals.undelivered);
        strayErrors.inc(vitals.strayErrors);
        timedOutTurns.inc(vitals.timedOutTurns);
        for (const { type, ...tally } of vitals.tallies) {
          handlerTurns.labels(type, version).inc(tally.turns);
          handlerErrors.labels(type, version).inc(tally.errors);
        }
        ticks.labels("run").inc(vitals.ticks);
        ticks.labels("skipped").inc(vitals.skippedTicks);
        if (vitals.ticks > 0) tickLag.observe(vitals.tickLagMs / 1000);
      },
    },
    render(status) {
      lease.set(status.leaseRemainingMs / 1000);
      reachable.set(Number(status.storeReachable));
      load.set(status.load);
      for (const { name } of status.host?.offering?.types ?? []) handlerErrors.labels(name, version).inc(0);
      units.set(status.units);
      objects.labels("actor").set(status.actors);
      objects.labels("spot").set(status.spots);
      pinned.set(status.pinnedUnits);
      queued.set(status.queuedMessages);
      deepest.set(status.deepestMailbox);
      checkpointAge.set(status.checkpointAgeMs / 1000);
      for (const [state, name] of hostStateNames) hostState.labels(name).set(Number(state === status.host?.state));
      return registry.metrics();
    },
  };
}
