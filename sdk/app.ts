import { HandoverError } from "../common/error.ts";
import type { SidecarFrame } from "../proto/gen/handover/app/v1/app_pb.ts";
import { HostState } from "../proto/gen/handover/model/v1/model_pb.ts";
import type { Host, HostOptions } from "./api/host.ts";
import { ignore } from "./runtime/calls.ts";
import type { AppEnvironment } from "./runtime/environment.ts";
import { requestFreeze, withdrawFreeze } from "./runtime/freeze.ts";
import { HostHandle } from "./runtime/host.ts";
import { joinFailed } from "./runtime/joins.ts";
import { Runtime } from "./runtime/runtime.ts";

export type { AppEnvironment };

/** The process may end as soon as its host has stopped, so that waits this long for close hooks. */
const closeHooksMs = 5_000;

export interface Activity {
  /** A call or an operation has no answer yet. */
  readonly waiting: boolean;
  /** App code is in the middle of a turn or of background work. */
  readonly working: boolean;
}

export interface App {
  /** Resolves once the host is serving. */
  readonly ready: Promise<void>;
  readonly host: Host;
  /** What SIGTERM does: the host empties and stops. Without a sidecar it stops at once. */
  terminate(): void;
  /** Hangs up without a word. */
  abort(): void;
  /** What a crash does: as `abort`, and no hook runs. */
  kill(): void;
  /** For whoever drives a fake clock. */
  activity(): Activity;
}

/** Runs an app's objects and calls. With no types in `options` it is a plain caller. */
export function startApp(options: HostOptions, environment: AppEnvironment): App {
  let becomeReady = ignore;
  let neverReady: (error: HandoverError) => void = ignore;
  let stop = ignore;
  let terminating = false;
  let aborted = false;
  let lingering = false;
  const ready = new Promise<void>((resolve, reject) => ([becomeReady, neverReady] = [resolve, reject]));
  const stopped = new Promise<void>((resolve) => (stop = resolve));
  ready.catch(ignore);

  const runtime: Runtime = new Runtime(options, environment, {
    opened() {
      runtime.hostState = HostState.SERVING;
      runtime.calls.linkOpened();
      becomeReady();
    },
    received: (body) => receive(host, body),
    lost(reason) {
      if (!link.hasEnded)
        log.warn({ reason, objects: runtime.residents.count }, "lost the sidecar, and with it every object");
      runtime.hostState = HostState.PREPARING;
      discardAll(runtime, reason);
      if (terminating) link.end(reason);
    },
    ended(error) {
      if (error && link.welcome) log.error({ err: error }, "the sidecar will not take this app back");
      runtime.hostState = HostState.STOPPED;
      discardAll(runtime, "the connection has been closed");
      runtime.agenda.close();
      neverReady(error ?? new HandoverError("Closed", "the host stopped before it was serving"));
      if (aborted || runtime.closing.size === 0) return stop();
      lingering = true;
      void closeHooksEnded(runtime).then(() => {
        lingering = false;
        stop();
      });
    },
  });
  const { link, log } = runtime;
  const host = new HostHandle(runtime, stopped);
  const abort = (): void => {
    aborted = true;
    link.end("aborted");
  };
  link.dial();

  return {
    ready,
    // The handle is untyped inside. The definitions that callers pass give it its types.
    host: host as unknown as Host,
    terminate() {
      if (terminating) return;
      terminating = true;
      if (link.isOpen) link.send({ case: "control", value: { request: { case: "terminate", value: {} } } });
      else link.end("terminated");
    },
    abort,
    kill() {
      const { residents } = runtime;
      for (const object of residents.all()) if (object.unit.root === object) residents.forget(object);
      abort();
    },
    activity: () => ({
      waiting: lingering || runtime.calls.isWaiting || runtime.control.isWaiting,
      working: (lingering || !link.hasEnded) && runtime.working > 0,
    }),
  };
}

function closeHooksEnded({ closing, clock, log }: Runtime): Promise<void> {
  return new Promise((resolve) => {
    const cancel = clock.after(closeHooksMs, () => {
      log.warn({ hooks: closing.size }, "the host stopped before every onClose had ended");
      resolve();
    });
    void Promise.all(closing).then(() => {
      cancel();
      resolve();
    });
  });
}

function discardAll(runtime: Runtime, reason: string): void {
  runtime.residents.discardAll();
  runtime.switchboard.linkLost();
  runtime.calls.linkLost(reason);
  runtime.control.linkLost(reason);
  runtime.checkpoints.linkLost(reason);
}

function receive(host: HostHandle, body: SidecarFrame["body"]): void {
  const { runtime } = host;
  const { residents } = runtime;
  switch (body.case) {
    case "run":
      return residents.object(body.value.slot)?.unit.accept(body.value);
    case "result":
      return runtime.calls.settle(body.value);
    case "lease":
      runtime.link.send({ case: "clock", value: { nowMs: runtime.clock.now() } });
      runtime.vitals.report(runtime);
      return residents.extendLease(body.value.untilMs);
    case "load":
      return residents.load(body.value);
    case "open":
      return residents.open(body.value);
    case "drop":
      return residents.drop(body.value);
    case "freeze":
      return requestFreeze(residents.unit(body.value.unit), body.value);
    case "unfreeze":
      return withdrawFreeze(residents.unit(body.value.unit));
    case "saved":
      return runtime.checkpoints.settle(body.value);
    case "resave":
      return runtime.checkpoints.resaveAll();
    case "joinFailed":
      return joinFailed(residents.object(body.value.slot), body.value.failure);
    case "notice":
      return runtime.switchboard.receive(body.value, host);
    case "hostEnded":
      return runtime.switchboard.gatewayEnded(body.value.incarnation);
    case "controlResult":
      return runtime.control.settle(body.value);
    case "stateChanged":
      runtime.hostState = body.value.state;
      return;
    default:
      return;
  }
}
