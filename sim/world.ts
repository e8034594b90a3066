import type { Wire } from "../common/wire.ts";
import type { Gateway } from "../gateway/gateway.ts";
import type { AppBatch, SidecarBatch } from "../proto/gen/handover/app/v1/app_pb.ts";
import type { LinkRequest, LinkResponse } from "../proto/gen/handover/mesh/v1/mesh_pb.ts";
import type { App } from "../sdk/app.ts";
import type { FleetPolicy, Timings } from "../sidecar/settings.ts";
import type { Sidecar } from "../sidecar/sidecar.ts";
import { MemoryStore } from "../sidecar/store/memory/memory-store.ts";
import type { Store } from "../sidecar/store/store.ts";
import type { Dice } from "./dice.ts";
import type { Cable } from "./network.ts";
import { type Process, Timeline } from "./timeline.ts";

export const timings: Timings = {
  leaseMs: 3_000,
  renewMs: 600,
  marginMs: 300,
  silenceMs: 3_000,
  moveTimeoutMs: 300,
  hungMs: 1_500,
  hangLimitMs: 9_000,
  roundMs: 1_000,
};
/** In runs with `quickTakeover`, a host that is silent to the store and the mesh for this long is marked dead. */
export const quickSilenceMs = 1_500;
/** In runs with `probation`. */
export const fleetPolicy: FleetPolicy = { trialShare: 0.05, trialMs: 6_000, holds: false, rebalances: true };
/** The app version of a release that is bad on purpose. Nobody but its game moves objects to its hosts, or replaces them. */
export const badVersion = "bad";
export const gracePeriodMs = 30_000;
export const storeTimeoutMs = 400;

export type StoreMethod = Exclude<keyof Store, "onReconnect" | "close">;

/** What may happen in one run. The less it allows, the more the oracle demands. */
export interface Profile {
  /** Anything goes wrong at all. Otherwise hosts are only drained and replaced. */
  readonly faults: boolean;
  /** Processes die, or are cut off for longer than a lease. */
  readonly crashes: boolean;
  /** A host dies late in the run, whatever else happens. */
  readonly lateCrash: boolean;
  /** The store rolls back or is wiped. */
  readonly eras: boolean;
  /** A silent host is marked dead before its lease is over. */
  readonly quickTakeover: boolean;
  /** The store runs out of memory for a while. */
  readonly fullStore: boolean;
  /** Objects are parked or destroyed, so that the store is all that knows of them. */
  readonly parking: boolean;
  /** Types may choose periodic checkpoints, so that a crash takes back what was answered. */
  readonly periodic: boolean;
  /** A few messages fill a mailbox, and a few bytes a chunk. */
  readonly tightLimits: boolean;
  /** How long a game keeps a mailbox full, or 0. */
  readonly jamsForMs: number;
  /** Hosts have capacities, and too many objects for them. */
  readonly fillsHosts: boolean;
  /** Releases are tried, and hosts rebalance. */
  readonly probation: boolean;
  /** Clients play through gateways. */
  readonly sessions: boolean;
}

/** An app process. */
export interface Program {
  readonly pod: Pod;
  readonly process: Process;
  readonly app: Pick<App, "host">;
  readonly gateway?: Gateway;
  connection: Cable<AppBatch, SidecarBatch> | undefined;
}

/** A sidecar and its app, each of which can die and be started again. */
export interface Pod {
  readonly name: string;
  readonly version: string;
  readonly revision: string;
  readonly serves: boolean;
  readonly sidecar: Sidecar;
  readonly sidecarProcess: Process;
  readonly program: Program;
  /** It has been told to go, and is not started again. */
  readonly isLeaving: boolean;
  readonly isGone: boolean;
  /** A fault has struck it that may cost it its objects. */
  isHarmed: boolean;
  meshCutUntilMs: number;
  storeCutUntilMs: number;
  startSidecar(): void;
  startApp(): void;
  /** The incarnation ends in good order, and then the processes exit. */
  leave(how: (sidecar: Sidecar) => Promise<unknown>): Promise<void>;
  remove(): void;
}

export type Tracer = (line: string) => void;

/** The time, the machines, the network and the store of one run. */
export class World {
  readonly timeline = new Timeline();
  readonly dice: Dice;
  readonly profile: Profile;
  readonly store: MemoryStore;
  readonly pods: Pod[] = [];
  readonly meshConnections = new Set<Cable<LinkRequest, LinkResponse>>();
  storeDownUntilMs = 0;
  /** Until then, some fault other than a crash may hold a save up. */
  faultsLastUntilMs = -Infinity;
  /** Until then, some sidecar may not hear another. */
  meshTroubleUntilMs = -Infinity;
  /** An unreachable store swallows calls and runs them later, rather than refusing them. */
  readonly storeHangs: boolean;
  /** The longest that a frame or a store call is on its way. */
  readonly slowestMs: number;
  private readonly tracer: Tracer | undefined;

  constructor(dice: Dice, profile: Profile, tracer: Tracer | undefined) {
    this.dice = dice;
    this.profile = profile;
    this.tracer = tracer;
    this.storeHangs = dice.chance(0.5);
    this.slowestMs = dice.scale(0.5, 30);
    this.store = new MemoryStore({ now: () => this.timeline.nowMs }, dice.random);
  }

  /** The pods that serve a good release and have not been told to go. */
  get hosts(): Pod[] {
    return this.pods.filter(
      ({ serves, version, isLeaving, isGone }) => serves && version !== badVersion && !isLeaving && !isGone,
    );
  }

  latencyMs(): number {
    return this.dice.scale(0.1, this.slowestMs);
  }

  refuse<Out>(process: Process, incoming: Wire<never>): Wire<Out> {
    const cancel = this.timeline.after(this.latencyMs(), () => incoming.close("connection refused"), process);
    return { send: () => {}, close: cancel };
  }

  trace(line: () => string): void {
    this.tracer?.(`${this.timeline.nowMs.toFixed(2).padStart(9)} ${line()}`);
  }

  traced<Batch extends { frames: { body: { case: string | undefined; value?: unknown } }[] }>(
    name: string,
    wire: Wire<Batch>,
  ): Wire<Batch> {
    if (this.tracer === undefined) return wire;
    return {
      send: (batch) => {
        for (const { body } of batch.frames) this.trace(() => `${name}: ${body.case} ${brief(body.value)}`);
        wire.send(batch);
      },
      close: (reason) => {
        this.trace(() => `${name}: closed, ${reason}`);
        wire.close(reason);
      },
    };
  }
}

/** JSON without bytes and empty fields. */
export function brief(value: unknown): string {
  return JSON.stringify(value, function (this: Record<string, unknown>, key: string, each: unknown): unknown {
    if (each instanceof Error) return each.stack;
    const isEmpty = !each || (Array.isArray(each) && each.length === 0);
    return key === "$typeName" || key === "offering" || isEmpty || this[key] instanceof Uint8Array ? undefined : each;
  });
}
