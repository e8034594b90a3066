import type { Log } from "../common/log.ts";
import type { Wire } from "../common/wire.ts";
import type { LinkRequest, LinkResponse } from "../proto/gen/handover/mesh/v1/mesh_pb.ts";
import type { Timings } from "../sidecar/settings.ts";
import { MemoryStore } from "../sidecar/store/memory/memory-store.ts";
import { Dice } from "./dice.ts";
import { Faults } from "./faults.ts";
import { Connection } from "./network.ts";
import { Oracle } from "./oracle.ts";
import { Pod } from "./pod.ts";
import { type Process, Timeline } from "./timeline.ts";

export const timings: Timings = { leaseMs: 3_000, renewMs: 600, marginMs: 300, moveTimeoutMs: 300 };

/** What may happen in one run. The less it allows, the more the oracle demands. */
export interface Profile {
  /** Processes die, or are cut off for longer than a lease. */
  readonly crashes: boolean;
  /** The store rolls back or is wiped. */
  readonly eras: boolean;
  /** Objects are parked or destroyed, so that the store is all that knows of them. */
  readonly parking: boolean;
  readonly rooms: boolean;
  /** Clients play through gateways. */
  readonly sessions: boolean;
}

export type Tracer = (line: string) => void;

/** One simulated fleet. */
export class World {
  readonly timeline = new Timeline();
  readonly dice: Dice;
  readonly profile: Profile;
  readonly store: MemoryStore;
  readonly oracle: Oracle;
  readonly faults: Faults;
  readonly pods: Pod[] = [];
  readonly meshConnections = new Set<Connection<LinkRequest, LinkResponse>>();
  storeDownUntilMs = 0;
  /** An unreachable store swallows calls and runs them later, rather than refusing them. */
  readonly storeHangs: boolean;
  private readonly slowestMs: number;
  private readonly tracer: Tracer | undefined;

  constructor(seed: number, tracer?: Tracer) {
    const dice = (this.dice = new Dice(seed));
    this.tracer = tracer;
    this.profile = {
      crashes: dice.chance(0.5),
      eras: dice.chance(0.3),
      parking: dice.chance(0.5),
      rooms: dice.chance(0.6),
      sessions: seed % 5 === 0,
    };
    this.storeHangs = dice.chance(0.5);
    this.slowestMs = dice.scale(0.5, 30);
    this.store = new MemoryStore({ now: () => this.timeline.nowMs }, dice.random);
    this.oracle = new Oracle(this);
    this.faults = new Faults(this);
  }

  /** The pods that serve and have not been told to go. */
  get hosts(): Pod[] {
    return this.pods.filter(({ serves, isLeaving, isGone }) => serves && !isLeaving && !isGone);
  }

  addPod(serves: boolean, version: string = "v1"): Pod {
    const pod = new Pod(this, `${serves ? "host" : "caller"}${this.pods.length}`, version, serves);
    this.pods.push(pod);
    return pod;
  }

  latencyMs(): number {
    return this.dice.scale(0.1, this.slowestMs);
  }

  dial(from: Pod, process: Process, address: string, incoming: Wire<LinkResponse>): Wire<LinkRequest> {
    const to = this.pods.find(({ name }) => name === address);
    if (to?.sidecarProcess.isAlive !== true) return this.refuse(process, incoming);
    const { sidecar } = to;
    const path = {
      delayMs: () => this.latencyMs(),
      blockedUntilMs: () => Math.max(from.meshCutUntilMs, to.meshCutUntilMs),
    };
    const accept = (dialler: Wire<LinkResponse>): Wire<LinkRequest> =>
      this.traced(`${from.name} → ${to.name}`, sidecar.acceptPeer(this.oracle.watchListener(dialler)));
    const forget = (): boolean => this.meshConnections.delete(connection);
    const connection = new Connection(this.timeline, path, process, to.sidecarProcess, incoming, accept, forget);
    this.meshConnections.add(connection);
    return {
      send: (batch) => {
        connection.wire.send(batch);
        for (const { body } of batch.frames) this.faults.onFrame(body.case, from, to);
      },
      close: (reason) => connection.wire.close(reason),
    };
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

  logOf({ name }: Process): Log {
    const write = (fields: object, message: string): void =>
      this.trace(() => `${name} logs: ${message} ${brief(fields)}`);
    const warn = (fields: Record<string, unknown>, message: string): void => {
      write(fields, message);
      this.oracle.onWarning(fields, message);
    };
    return { debug: write, info: write, warn, error: warn };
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
