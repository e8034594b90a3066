import type { Clock, Random } from "../../common/clock.ts";
import { withPeer, withSidecar } from "../../common/conversations.ts";
import type { Log } from "../../common/log.ts";
import {
  defaultGracePeriodMs,
  defaultTimings,
  type FleetPolicy,
  localPolicy,
  type Timings,
} from "../../sidecar/settings.ts";
import { Sidecar } from "../../sidecar/sidecar.ts";
import { MemoryStore } from "../../sidecar/store/memory/memory-store.ts";
import type { HostOptions } from "../api/host.ts";
import { type App, type AppEnvironment, startApp } from "../app.ts";
import { wirePair } from "./wire-pair.ts";

interface Surroundings {
  readonly clock: Clock;
  readonly random: Random;
  readonly log: Log;
  readonly sidecarLog: Log;
  readonly delayMs: () => number;
}

/** Real sidecars and real app runtimes, joined by in-process wires and one store. A host's id is also its address. */
export class Network {
  readonly store: MemoryStore;
  readonly sidecars = new Map<string, Sidecar>();
  readonly apps = new Map<string, App>();
  readonly surroundings: Surroundings;
  readonly #startedAt = Date.now();
  /** For the sidecars that start from now on. No host falls silent, so quick renewals would only cost time. */
  timings: Timings = { ...defaultTimings, silenceMs: defaultTimings.leaseMs, hangLimitMs: Infinity };
  policy: FleetPolicy = localPolicy;

  constructor(surroundings: Surroundings) {
    this.surroundings = surroundings;
    this.store = new MemoryStore(surroundings.clock, surroundings.random);
  }

  startSidecar(hostId: string, appVersion: string): Sidecar {
    const { clock, random, sidecarLog: log, delayMs } = this.surroundings;
    const medium = { clock, delayMs, ...withPeer };
    const sidecar = new Sidecar(
      {
        fleet: "test",
        hostId,
        address: hostId,
        appVersion,
        gracePeriodMs: defaultGracePeriodMs,
        timings: this.timings,
        policy: this.policy,
      },
      {
        clock,
        random,
        log,
        store: this.store,
        dial: (address, incoming) => {
          const peer = this.sidecars.get(address);
          return wirePair(medium, peer && ((dialler) => peer.acceptPeer(dialler)), incoming);
        },
      },
    );
    this.sidecars.set(hostId, sidecar);
    return sidecar;
  }

  /** What an app of this sidecar runs in. */
  environmentOf(sidecar: Sidecar): AppEnvironment {
    const { clock, random, log, delayMs } = this.surroundings;
    const medium = { clock, delayMs, ...withSidecar };
    const connect: AppEnvironment["connect"] = (incoming) =>
      wirePair(medium, (app) => sidecar.acceptApp(app), incoming);
    return { clock, random, log, connect };
  }

  startApp(sidecar: Sidecar, options: HostOptions, betweenTurns?: AppEnvironment["betweenTurns"]): App {
    const dateNow = (): number => this.#startedAt + Math.floor(this.surroundings.clock.now());
    const app = startApp(options, { ...this.environmentOf(sidecar), betweenTurns, dateNow, isStrict: true });
    this.apps.set(sidecar.settings.hostId, app);
    return app;
  }

  /** Tells every sidecar at once what its next lease renewal would. */
  async spreadNews(): Promise<void> {
    const connected = [...this.sidecars.values()].filter((sidecar) => sidecar.anyIncarnation !== undefined);
    await Promise.all(connected.map(({ admin }) => admin.listHosts()));
  }

  async close(): Promise<void> {
    for (const app of this.apps.values()) app.abort();
    await Promise.all([...this.sidecars.values()].map((sidecar) => sidecar.close()));
  }
}
