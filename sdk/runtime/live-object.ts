import { idOfKey } from "../../common/key.ts";
import { defaultTimeoutMs } from "../../common/limits.ts";
import { type Call, Start } from "../../proto/gen/handover/model/v1/model_pb.ts";
import type { Recovery } from "../api/self.ts";
import { plainCodec } from "../codec/index.ts";
import type { Sessions } from "../sessions/sessions.ts";
import type { Blueprint } from "./blueprint.ts";
import { ignore, newCall } from "./calls.ts";
import type { Joins } from "./joins.ts";
import type { Arrival } from "./lifecycle.ts";
import { noBytes } from "./payload.ts";
import type { Roster } from "./roster.ts";
import type { Runtime } from "./runtime.ts";
import type { Timer } from "./timers.ts";
import { Unit } from "./unit.ts";

/** An Actor or Spot in this app's memory. What most objects lack stays undefined, to keep an idle one small. */
export class LiveObject {
  readonly slot: number;
  readonly key: string;
  readonly blueprint: Blueprint;
  readonly generation: number;
  epoch: number = 0;
  unit: Unit;
  /** The key of its Spot, or empty. */
  spot: string = "";
  /** Its record exists, but nothing has started it yet. */
  blank: boolean = true;
  /** The store may hold an image from when it was blank. */
  storedBlank: boolean = false;
  /** It crashed before its first checkpoint, so it is kept until it can start again and be told. */
  wasInUse: boolean = false;
  /** No longer this app's: whatever it still does goes nowhere. */
  gone: boolean = false;
  state: unknown = undefined;
  local: unknown = undefined;
  /** It has had a turn since its last checkpoint. */
  changed: boolean = false;
  /** When the first of those turns ended, in whole milliseconds. */
  changedAt: number = 0;
  /** Another object of its unit has read its state, and may have kept it, so any turn of the unit can change it. */
  lent: boolean = false;
  /** A hash of its last checkpoint. */
  digest: string | undefined = undefined;
  /** How it came, until it is opened. */
  arrival: Arrival | undefined = undefined;

  // These are in its image, beside the state.
  timers: Map<string, Timer> | undefined = undefined;
  recovered: Recovery | undefined = undefined;
  joins: Joins | undefined = undefined;
  roster: Roster | undefined = undefined;
  sessions: Sessions | undefined = undefined;
  /** The outcome of a safe point, until it has been delivered. */
  safePoint: "continued" | "relocated" | undefined = undefined;

  /** Without `unit`, it is the root of a new one. */
  constructor(
    runtime: Runtime,
    blueprint: Blueprint,
    named: { slot: number; key: string; generation: number },
    unit?: Unit,
  ) {
    this.slot = named.slot;
    this.key = named.key;
    this.generation = named.generation;
    this.blueprint = blueprint;
    this.unit = unit ?? new Unit(runtime, this);
  }

  get id(): string {
    return idOfKey(this.key);
  }

  get runtime(): Runtime {
    return this.unit.runtime;
  }

  /** A call from this object to a `$` handler. It starts nothing. */
  systemCall(key: string, toSpot: boolean, handler: string, payload: Uint8Array): Call {
    const call = newCall(key, handler, payload, Start.NEVER, defaultTimeoutMs);
    call.toSpot = toSpot;
    call.origin = this.slot;
    return call;
  }

  /** Makes the call outside any turn, and fails only by rejecting. */
  async post(call: Call): Promise<unknown> {
    return this.gone ? undefined : this.runtime.calls.start(call, plainCodec);
  }

  /** Queues a call that may end this object behind the messages that it has accepted. */
  retireBy(handler: "$destroy" | "$expire"): void {
    const call = this.systemCall(this.key, this.blueprint.kind === "spot", handler, noBytes);
    call.generation = this.generation;
    call.mayRetire = true;
    this.post(call).catch(ignore);
  }
}
