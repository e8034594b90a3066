import { AsyncLocalStorage } from "node:async_hooks";
import { sleep } from "../../common/clock.ts";
import type { ObjectOptions } from "../../sdk/api/options.ts";
import type { Address, CloseReason, Recovery, Self, Tick, Undelivered } from "../../sdk/index.ts";
import { type Errand, keyOf, refTo, type Target } from "../errand.ts";
import type { Stamp, Trail } from "../oracle.ts";
import type { HostProgram } from "../scene.ts";
import { drift } from "../timeline.ts";
import { type Carriage, type Carried, type Carrier, carrier } from "./policies.ts";

export interface TracedState extends Trail, Carried {
  /** The last index of the repeating timer. */
  tick: number;
  /** What the one-shot timer had left, and the true time then. */
  alarm: { remainingMs: number; atMs: number } | undefined;
}

export type TracedTimers = Record<"beat" | "alarm", undefined>;

export type TracedSelf<State = object> = Omit<Self<TracedState & State>, "timers" | "local"> & {
  readonly timers: Pick<Self<unknown, unknown, TracedTimers>["timers"], "set" | "remainingMs">;
};

export interface Audit {
  readonly beats: boolean;
  /** For a room its members, and for a member its room. */
  readonly company: readonly string[];
  /** What the object finds wrong with itself. */
  readonly amiss: string | undefined;
}

/** As an app's logger would keep it. Some turns put a store into it, and no other turn may find one there. */
export const appContext: AsyncLocalStorage<string> = new AsyncLocalStorage();

const beatMs = 250;
const alarmMs = 900;

type Hooks<State> = Required<
  Pick<
    ObjectOptions<TracedSelf<State>, string, never, never, never, never, never, never, never, never>,
    "onStart" | "onArrive" | "onRecover" | "onUndelivered" | "onClose" | "checkpointMs"
  >
>;

/** The makings of a type on one host, each of whose turns reports to the oracle. A game adds its own rules. */
export class Traced<State extends object = object> {
  /** To spread into the definition. */
  readonly options: Hooks<State> &
    Carrier<TracedState & State>["options"] & {
      readonly state: () => TracedState & State;
      readonly idleMs: number | undefined;
      readonly timers: Record<keyof TracedTimers, (self: TracedSelf<State>, tick: Tick) => unknown>;
    };
  readonly program: HostProgram;
  private readonly carrier: Carrier<TracedState & State>;

  constructor(program: HostProgram, type: string, state: () => State, carriage?: Carriage) {
    const { scene } = program;
    const { policy } = (carriage ??= scene.carriageOf(type));
    this.program = program;
    this.carrier = carrier(carriage, program.pod.version, scene.oracle);
    this.options = {
      ...this.carrier.options,
      state: () => ({
        turn: 0,
        stream: 0,
        tick: 0,
        alarm: undefined,
        running: undefined,
        badge: this.carrier.newBadge(),
        ...state(),
      }),
      checkpointMs: 400,
      idleMs: scene.profile.parking ? 600 : undefined,
      timers: { beat: (self, tick) => this.beat(self, tick), alarm: (self) => this.turn(self) },
      onStart: (self) => this.turn(self, self.recovered !== undefined),
      onArrive: (self, { cause }) => {
        if (this.turn(self) && policy === "pinned" && cause === "moved")
          scene.oracle.fail("sdk", `${keyOf(self)} is pinned, and has moved`);
      },
      onRecover: (self, recovery) => this.recover(self, recovery),
      onUndelivered: (self, undelivered) => this.undelivered(self, undelivered),
      onClose: (self, reason) => this.close(self, reason),
    };
  }

  /** Every handler and hook begins here. Returns whether the turn counts. */
  turn(self: TracedSelf, isRecovery: boolean = false): boolean {
    const { oracle } = this.program.scene;
    if (isRecovery || oracle.isLossy) self.state.alarm = undefined;
    if (!oracle.onTurn(self, this.program, isRecovery)) return false;
    this.check(self);
    return true;
  }

  /** The handler `run`. `act` is the object's move in its game. */
  run(self: TracedSelf, errand: Errand, act?: () => unknown): Stamp | Promise<Stamp> {
    const { oracle, timeline } = this.program.scene;
    const { stamp, acts, tell, waits, timer, workMs, ask, saves } = errand;
    const counts = oracle.onMessage(self, this.program, stamp);
    if (counts) this.check(self);
    if (timer === "beat") self.timers.set("beat", { everyMs: beatMs });
    if (timer === "alarm") {
      self.timers.set("alarm", { afterMs: alarmMs });
      self.state.alarm = { remainingMs: alarmMs, atMs: timeline.nowMs };
    }
    if (counts && tell !== undefined && waits !== true)
      for (let count = 0; count < 2; count++) void this.message(self, tell, "send");
    const acting = counts && acts === true ? act?.() : undefined;
    const isSlow = workMs !== undefined || ask !== undefined || waits === true || saves === true;
    if (!isSlow && !(acting instanceof Promise)) return this.reply(self, stamp);
    self.state.running = self.messageId;
    return this.slowly(self, this.finish(self, errand, acting));
  }

  /** The handler `audit`. */
  audit(self: TracedSelf, amiss?: string, company: readonly Address[] = []): Audit {
    this.turn(self);
    return { beats: self.timers.remainingMs("beat") !== undefined, company: company.map(keyOf), amiss };
  }

  /** Notes that the turn holds its queue until `work` is done. */
  async slowly<Value>(self: Address, work: Promise<Value>): Promise<Value> {
    const { scene, process } = this.program;
    const keys = [keyOf(self), scene.memberships.lastRoomOf(self)];
    const close = scene.delays.open({ kind: "turn", keys }, process);
    try {
      return await work;
    } finally {
      close();
    }
  }

  private async finish(self: TracedSelf, errand: Errand, acting: unknown): Promise<Stamp> {
    const { stamp, workMs, ask, tell, waits, saves } = errand;
    const { oracle } = this.program.scene;
    const began = self.state.turn;
    await acting;
    if (workMs !== undefined) await sleep(this.program.process, workMs);
    if (ask !== undefined) await this.message(self, ask, "request");
    if (tell !== undefined && waits === true) await this.message(self, tell, "send");
    try {
      if (saves === true) await self.save().then(() => oracle.onSaved(began));
    } finally {
      self.state.running = undefined;
    }
    if (self.state.turn !== began) oracle.fail(2, `two turns of ${keyOf(self)} overlapped`);
    return this.reply(self, stamp);
  }

  private reply(self: TracedSelf, stamp: Stamp): Stamp {
    return { ...stamp, turn: self.state.turn, isStale: this.program.scene.oracle.isStale(self) };
  }

  private message(self: TracedSelf, to: Target, how: "send" | "request"): Promise<void> {
    const { oracle } = this.program.scene;
    const stamp = oracle.stamp(keyOf(to), how === "send", self);
    return oracle.follow(stamp, refTo(self, to)[how]("run", { stamp }, { timeoutMs: 90_000 }) as Promise<Stamp | void>);
  }

  private check(self: TracedSelf): void {
    const {
      scene,
      pod: { name },
    } = this.program;
    const { oracle, timeline } = scene;
    const { state, timers } = self;
    if (!this.carrier.isInForm(state)) oracle.fail(10, `${name} got ${keyOf(self)} in a form that it cannot read`);
    if (appContext.getStore() !== undefined) oracle.fail(9, `${keyOf(self)} runs in the async context of another turn`);
    if (self.hostId !== name) oracle.fail("sdk", `${keyOf(self)} is on ${name}, and says ${self.hostId}`);
    const remainingMs = timers.remainingMs("alarm");
    const { alarm } = state;
    state.alarm = remainingMs === undefined ? undefined : { remainingMs, atMs: timeline.nowMs };
    if (alarm === undefined || oracle.isLossy) return;
    const leastMs = alarm.remainingMs - (timeline.nowMs - alarm.atMs) * (1 + drift) - 1;
    const leftMs = Math.max(remainingMs ?? 0, 0);
    if (leftMs < leastMs || leftMs > Math.max(alarm.remainingMs, 0) + 1)
      oracle.fail(3, `the alarm of ${keyOf(self)} went from ${alarm.remainingMs} ms to ${remainingMs} ms`);
  }

  private beat(self: TracedSelf, { index, skipped }: Tick): void {
    const { oracle } = this.program.scene;
    if (!this.turn(self)) return;
    oracle.onTick(keyOf(self));
    if (index !== self.state.tick + skipped + 1)
      oracle.fail(3, `tick ${index} of ${keyOf(self)} followed tick ${self.state.tick}`);
    self.state.tick = index;
  }

  private recover(self: TracedSelf, { checkpointAgeMs, interrupted }: Recovery): void {
    const { oracle, timeline } = this.program.scene;
    const { running } = self.state;
    self.state.running = undefined;
    if (!this.turn(self, true)) return;
    if ((checkpointAgeMs ?? 0) > timeline.nowMs + 1)
      oracle.fail(7, `the checkpoint of ${keyOf(self)} is said to be older than the fleet`);
    if (running === undefined || oracle.isLossy) return;
    oracle.count("turns interrupted");
    const named = [interrupted?.handler, interrupted?.messageId];
    oracle.expect(7, `the interrupted turn of ${keyOf(self)}`, named, ["run", running]);
  }

  private undelivered(self: TracedSelf, { to, handler, payload, error }: Undelivered): void {
    const { oracle } = this.program.scene;
    if (this.turn(self) && handler === "run") oracle.onUndelivered((payload as Errand).stamp, keyOf(to), error);
  }

  private close(self: TracedSelf, reason: CloseReason): void {
    const { oracle, memberships } = this.program.scene;
    if (reason !== "destroyed" || !this.turn(self)) return;
    oracle.onDestroyed(self);
    memberships.onDestroyed(self);
  }
}
