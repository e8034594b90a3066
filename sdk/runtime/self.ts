import { HandoverError } from "../../common/error.ts";
import { typeOfKey } from "../../common/key.ts";
import type { Address } from "../api/calls.ts";
import type { JoinOptions, Recovery } from "../api/self.ts";
import type { Session } from "../api/sessions.ts";
import type { DefinedEvent } from "../sessions/events.ts";
import { broadcast, push } from "../sessions/pushes.ts";
import { sessionOf } from "../sessions/streams.ts";
import { startBackground } from "./background.ts";
import type { Blueprint } from "./blueprint.ts";
import { Caller } from "./caller.ts";
import { ignore } from "./calls.ts";
import { deferSafePoint } from "./freeze.ts";
import { wishToJoin, wishToLeave } from "./joins.ts";
import type { LiveObject } from "./live-object.ts";
import { MemberList, neighbourOf } from "./neighbours.ts";
import { addressOf } from "./payload.ts";
import type { ObjectRef } from "./ref.ts";
import type { Runtime } from "./runtime.ts";
import { ObjectTimers } from "./timers.ts";
import type { Turn } from "./turn.ts";

/** The `self` of one object in one turn. The interfaces in api/self.ts describe it. */
export class TurnSelf extends Caller {
  readonly turn: Turn;
  readonly object: LiveObject;

  constructor(turn: Turn, object: LiveObject) {
    super();
    this.turn = turn;
    this.object = object;
  }

  /** The object, while its turn lasts. */
  get live(): LiveObject {
    if (!this.turn.ended) return this.object;
    const where = `${this.turn.work.name} of ${JSON.stringify(this.object.key)}`;
    throw new HandoverError(
      "TurnEnded",
      `\`self\` was used after the turn ${where} had ended; await the work, or use self.background`,
    );
  }

  get runtime(): Runtime {
    return this.turn.unit.runtime;
  }

  get type(): string {
    return this.object.blueprint.type;
  }

  get id(): string {
    return this.object.id;
  }

  get generation(): number {
    return this.object.generation;
  }

  get epoch(): number {
    return this.live.epoch;
  }

  get state(): unknown {
    return this.live.state;
  }

  set state(state: unknown) {
    this.live.state = state;
  }

  get local(): unknown {
    const { live } = this;
    return (live.local ??= live.blueprint.local?.({ type: this.type, id: this.id, state: live.state }));
  }

  get timers(): ObjectTimers {
    return new ObjectTimers(this);
  }

  get recovered(): Recovery | undefined {
    return this.live.recovered;
  }

  get currentSpot(): Address | undefined {
    const { spot } = this.live;
    return spot === "" ? undefined : addressOf(spot);
  }

  get members(): MemberList {
    return new MemberList(this);
  }

  get relocation(): { remainingMs: number } | undefined {
    const { freeze } = this.live.unit;
    return freeze?.awaitsSafePoint
      ? { remainingMs: Math.max(0, freeze.deadline - this.runtime.clock.now()) }
      : undefined;
  }

  override originFor(key: string, waitsForTurn: boolean): number {
    const { live } = this;
    if (live.gone) throw new HandoverError("Closed", `${JSON.stringify(live.key)} is no longer on this host`);
    if (waitsForTurn && live.unit.holds(key)) {
      throw new HandoverError(
        "SelfRequest",
        `${JSON.stringify(key)} shares this turn's queue, so it could never answer; use send or call`,
      );
    }
    return live.slot;
  }

  override isMemberOf(key: string): boolean {
    return this.object.spot === key;
  }

  override track<Value>(promise: Promise<Value>): Promise<Value> {
    if (this.turn.ended) promise.catch(ignore);
    else this.turn.hold(promise);
    return promise;
  }

  save(): Promise<void> {
    const { live } = this;
    this.turn.saved = true;
    return this.track(this.runtime.checkpoints.save(live));
  }

  destroy(): void {
    this.live.retireBy("$destroy");
  }

  background(_type: Blueprint, handler: string, work: () => unknown, options?: { timeoutMs?: number }): void {
    startBackground(this, handler, work, options?.timeoutMs);
  }

  memberOf(type: Blueprint | string): ObjectRef | undefined {
    const { spot } = this.live;
    const name = typeof type === "string" ? type : type.type;
    return spot !== "" && typeOfKey(spot) === name ? neighbourOf(this, spot, true) : undefined;
  }

  join(spot: ObjectRef, request?: unknown, options?: JoinOptions): void {
    wishToJoin(this, spot, request, options);
  }

  leave(): void {
    wishToLeave(this);
  }

  get session(): Session | undefined {
    return sessionOf(this);
  }

  push(event: DefinedEvent, value?: unknown): void {
    push(this.live, event, value);
  }

  broadcast(event: DefinedEvent, value?: unknown, options?: { except?: Address | string }): void {
    broadcast(this.live, event, value, options?.except);
  }

  relocationReady(): { defer(): void } {
    return { defer: () => deferSafePoint(this) };
  }
}
