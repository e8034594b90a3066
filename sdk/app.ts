import type { SidecarFrame } from "../proto/gen/handover/app/v1/app_pb.ts";
import type { Host, HostOptions } from "./api/host.ts";
import { Catalogue } from "./core/catalogue.ts";
import { blueprintOf } from "./core/definitions.ts";
import { saveSoon } from "./core/checkpoints.ts";
import { callFrom } from "./core/delivery.ts";
import { requestFreeze, withdrawFreeze } from "./core/freeze.ts";
import { Gate } from "./core/gate.ts";
import { Message } from "./core/message.ts";
import { ObjectTable } from "./core/object-table.ts";
import type { Services } from "./core/object.ts";
import { type BetweenTurns, TurnScheduler } from "./core/scheduler.ts";
import { Vitals } from "./core/vitals.ts";
import type { WatchCallbacks } from "./core/witness.ts";
import { features } from "./features/index.ts";
import { HostHandle } from "./host-handle.ts";
import { ignore } from "./link/calls.ts";
import type { LinkEnvironment } from "./link/environment.ts";
import { checkedMs } from "./link/payload.ts";
import { Uplink } from "./link/uplink.ts";

/** The process may end as soon as its host has stopped, so that waits this long for close hooks. */
const closeHooksMs = 5_000;

export interface AppEnvironment extends LinkEnvironment {
  /** A developer is watching, so the app spends time on finding mistakes, and fails on them. */
  readonly isStrict?: boolean;
  readonly betweenTurns?: BetweenTurns;
  /** For an app that has its process to itself. */
  readonly watchCallbacks?: WatchCallbacks;
  /** If the app's container is being ended, `stopped` waits for this. */
  readonly beforeExit?: () => Promise<void>;
  /** `Date.now` unless given. */
  readonly dateNow?: () => number;
}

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
  /** The same, without the public types. */
  readonly handle: HostHandle;
  /** What SIGTERM does: the host empties and stops. Without a sidecar it stops at once. */
  terminate(): void;
  /** Hangs up without telling the sidecar why. */
  abort(): void;
  /** What a crash does: as `abort`, and no hook runs. */
  kill(): void;
  /** The sidecar has said that the app's container is being ended. */
  isToExit(): boolean;
  /** In a strict app, logs each state that has been changed outside a turn. */
  checkStates(): void;
  /** For whoever drives a fake clock. */
  activity(): Activity;
}

/** Runs an app's objects and calls. With no types in `options` it is a plain caller. The parts are wired here alone. */
export function startApp(options: HostOptions, environment: AppEnvironment): App {
  let stop = ignore;
  let terminating = false;
  let aborted = false;
  let lingering = false;
  const stopped = new Promise<void>((resolve) => {
    stop = () => resolve(isToExit() ? environment.beforeExit?.() : undefined);
  });
  const isToExit = (): boolean => link.goodbye?.killsApp === true;

  const longTurnMs = checkedMs("longTurnMs", options.longTurnMs ?? 1_000);
  const catalogue = new Catalogue(options, environment.isStrict === true, blueprintOf);
  const uplink: Uplink = new Uplink(environment, {
    received: (body) => receive(body),
    lost(reason) {
      if (!link.hasEnded) log.warn({ reason, objects: objects.count }, "lost the sidecar, and with it every object");
      gate.discardAll();
      objects.forgetAll("lost");
      scheduler.setLease({ untilMs: -Infinity, playsUntilMs: 0 });
      for (const installation of installations) installation.linkLost?.();
    },
    ended(error) {
      scheduler.witness.linkEnded();
      if (error && link.welcome) log.error({ err: error }, "the sidecar will not take this app back");
      if (aborted || scheduler.closing.size === 0) return stop();
      lingering = true;
      void closeHooksEnded(scheduler).then(() => {
        lingering = false;
        stop();
      });
    },
  });
  const { link, log, clock, calls, control } = uplink;
  const vitals = new Vitals(clock.now());
  const gate = new Gate(uplink);
  const services: Services = {
    uplink,
    catalogue,
    gate,
    vitals,
    callFrom,
    dateNow: environment.dateNow ?? Date.now,
    runAside: (work) => scheduler.runAs(work, () => work.perform()),
    renewLocal: (object, oldState) => scheduler.renewLocal(object, oldState),
  };
  const scheduler: TurnScheduler = new TurnScheduler(services, gate, { ...environment, longTurnMs });
  const objects = new ObjectTable(services, scheduler, gate);
  const host = new HostHandle(uplink, catalogue, stopped);
  const starting = { options, services, fleet: host, objectIn: (slot: number) => objects.object(slot) };
  const installations = features.flatMap((feature) => feature.install?.(starting) ?? []);

  const reportVitals = (now: number): void => {
    const value = vitals.report(objects.all(), now, (queue) => scheduler.waitsForStore(queue, now));
    link.send({ case: "vitals", value });
  };
  const receive = (body: SidecarFrame["body"]): void => {
    switch (body.case) {
      case "run": {
        const object = objects.object(body.value.slot);
        return object?.queue.accept(new Message(object, body.value, objects));
      }
      case "lease":
        link.send({ case: "clock", value: { nowMs: clock.now() } });
        if (catalogue.types.size > 0) reportVitals(clock.now());
        return scheduler.setLease(body.value);
      case "load":
        return objects.load(body.value);
      case "open":
        return objects.open(body.value);
      case "drop":
        return objects.drop(body.value);
      case "freeze":
        return requestFreeze(objects.queue(body.value.unit), body.value);
      case "unfreeze":
        return withdrawFreeze(objects.queue(body.value.unit));
      case "saved":
        return gate.settle(body.value);
      case "resave":
        for (const object of objects.all()) saveSoon(object);
        return uplink.postbag.rewrite();
      default:
        for (const installation of installations) installation.receive?.(body);
    }
  };
  const abort = (): void => {
    aborted = true;
    link.end("aborted");
  };
  link.dial({
    ...catalogue.offering(installations.flatMap(({ offers = [] }) => offers)),
    sharedServices: installations.flatMap(({ shares = [] }) => shares),
  });

  return {
    ready: uplink.ready,
    // The handle is untyped inside. The definitions that callers pass give it its types.
    host: host as unknown as Host,
    handle: host,
    terminate() {
      if (terminating) return;
      terminating = true;
      if (!link.isOpen) return link.end("terminated");
      link.reconnects = false;
      link.send({ case: "control", value: { request: { case: "terminate", value: {} } } });
    },
    abort,
    kill() {
      objects.forgetAll();
      abort();
    },
    isToExit,
    checkStates: () => scheduler.stateWatch?.checkAll(objects.all()),
    activity: () => ({
      waiting: lingering || calls.isWaiting || control.isWaiting || (link.isOpen && uplink.postbag.isWaiting),
      working: (lingering || !link.hasEnded) && vitals.working > 0,
    }),
  };
}

function closeHooksEnded({ closing, uplink: { clock, log } }: TurnScheduler): Promise<void> {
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
