import { sleep } from "../common/clock.ts";
import {
  type Address,
  defineActor,
  defineSpot,
  type HostOptions,
  type Ref,
  type Self,
  type SpotSelf,
  type Tick,
} from "../sdk/index.ts";
import type { Stamp, Trail } from "./oracle.ts";
import type { Program } from "./pod.ts";
import type { World } from "./world.ts";

interface State extends Trail {
  /** The last index of the repeating timer. */
  tick: number;
  /** What the one-shot timer had left, and the true time then. */
  alarm: { remainingMs: number; atMs: number } | undefined;
  /** For a room, who has joined. For a player, where. */
  company: string[];
}

/** A message, and what its turn is to do. */
export interface Errand {
  readonly stamp: Stamp;
  readonly workMs?: number;
  readonly tell?: Address;
  readonly ask?: Address;
  /** Whether the turn waits for `tell` to be accepted. */
  readonly waits?: boolean;
  readonly saves?: boolean;
  readonly timer?: "beat" | "alarm";
  readonly destroys?: boolean;
  /** For a player: a room, or "leave". */
  readonly hop?: Address | "leave";
}

export const roomTypes = ["room", "hall", "stage"] as const;
const beatMs = 250;
const alarmMs = 900;
/** How far two simulated clocks can disagree about a duration, as a fraction of it. */
const drift = 0.07;

type Object = Omit<Self<State>, "timers" | "local"> & {
  readonly timers: Pick<Self<State, unknown, Record<"beat" | "alarm", undefined>>["timers"], "set" | "remainingMs">;
};
type Room = Object & Pick<SpotSelf<State>, "relocation" | "relocationReady">;

export const keyOf = ({ type, id }: Address): string => `${type}/${id}`;

export function refTo(directory: Pick<Self, "actor" | "spot">, { type, id }: Address): Ref {
  return ["worker", "player", "mayfly"].includes(type) ? directory.actor(type, id) : directory.spot(type, id);
}

/** The types that every simulated host serves. Each turn reports to the oracle, and does what its message says. */
export function gameTypes({ oracle, timeline, profile }: World, program: Program): HostOptions {
  const turn = (self: Object, isRecovery: boolean = false): boolean => {
    if (isRecovery || oracle.isLossy) self.state.alarm = undefined;
    if (!oracle.onTurn(self, program, isRecovery)) return false;
    checkAlarm(self);
    return true;
  };

  const checkAlarm = ({ state, timers, type, id }: Object): void => {
    const remainingMs = timers.remainingMs("alarm");
    const { alarm } = state;
    state.alarm = remainingMs === undefined ? undefined : { remainingMs, atMs: timeline.nowMs };
    if (alarm === undefined || oracle.isLossy) return;
    const leastMs = alarm.remainingMs - (timeline.nowMs - alarm.atMs) * (1 + drift) - 1;
    const leftMs = Math.max(remainingMs ?? 0, 0);
    if (leftMs < leastMs || leftMs > Math.max(alarm.remainingMs, 0) + 1) {
      oracle.fail(3, `the alarm of ${type}/${id} went from ${alarm.remainingMs} ms to ${remainingMs} ms`);
    }
  };

  const slowPart = async (self: Object, { stamp, workMs, ask, tell, waits, saves }: Errand): Promise<Stamp> => {
    const began = self.state.turn;
    if (workMs !== undefined) await sleep(program.process, workMs);
    if (ask !== undefined) await message(self, ask, "request");
    if (tell !== undefined && waits === true) await message(self, tell, "send");
    if (saves === true) await self.save().then(() => oracle.onSaved(self, began));
    if (self.state.turn !== began) oracle.fail(2, `two turns of ${keyOf(self)} overlapped`);
    return { ...stamp, isStale: oracle.isStale(self) };
  };

  const message = (self: Object, to: Address, how: "send" | "request"): Promise<void> => {
    const stamp = oracle.stamp(keyOf(to), self);
    return oracle.follow(stamp, refTo(self, to)[how]("run", { stamp }, { timeoutMs: 60_000 }) as Promise<Stamp | void>);
  };

  const run = (self: Object, errand: Errand): Stamp | Promise<Stamp> => {
    const { stamp, tell, waits, timer, destroys, workMs, ask, saves } = errand;
    if (oracle.onMessage(self, program, stamp)) checkAlarm(self);
    if (timer === "beat") self.timers.set("beat", { everyMs: beatMs });
    if (timer === "alarm") {
      self.timers.set("alarm", { afterMs: alarmMs });
      self.state.alarm = { remainingMs: alarmMs, atMs: timeline.nowMs };
    }
    if (tell !== undefined && waits !== true) for (let count = 0; count < 2; count++) void message(self, tell, "send");
    if (destroys === true) self.destroy();
    const isSlow = workMs !== undefined || ask !== undefined || waits === true || saves === true;
    return isSlow ? slowPart(self, errand) : { ...stamp, isStale: oracle.isStale(self) };
  };

  const beat = (self: Object, { index, skipped }: Tick): void => {
    if (!turn(self)) return;
    oracle.onTick(keyOf(self));
    if (index !== self.state.tick + skipped + 1)
      oracle.fail(3, `tick ${index} of ${keyOf(self)} followed tick ${self.state.tick}`);
    self.state.tick = index;
  };

  const common = {
    state: (): State => ({ turn: 0, stream: 0, tick: 0, alarm: undefined, company: [] }),
    checkpointMs: 400,
    idleMs: profile.parking ? 600 : undefined,
    timers: { beat, alarm: (self: Object) => turn(self) },
    onStart: (self: Object) => turn(self, self.recovered !== undefined),
    onArrive: (self: Object) => turn(self),
    onRecover: (self: Object) => turn(self, true),
    onClose: (self: Object, reason: string) => reason === "destroyed" && turn(self) && oracle.onDestroyed(self),
  };
  const audit = (self: Object, company: readonly Address[]): Audit => {
    turn(self);
    return {
      company: company.map(keyOf),
      told: self.state.company,
      beats: self.timers.remainingMs("beat") !== undefined,
    };
  };
  const handlers = { run, audit: (self: Object) => audit(self, []) };

  /** Each callback has to change the list, or it has run twice. */
  const note = (self: Object, other: Address, isCompany: boolean): void => {
    const counts = turn(self);
    const { company } = self.state;
    const index = company.indexOf(keyOf(other));
    if (counts && isCompany === index >= 0 && !oracle.isLossy && self.recovered === undefined) {
      oracle.fail(2, `${keyOf(self)} heard twice that it is ${isCompany ? "with" : "without"} ${keyOf(other)}`);
    }
    if (index >= 0) company.splice(index, 1);
    if (isCompany) company.push(keyOf(other));
  };

  const player = defineActor({
    ...common,
    type: "player",
    handlers: {
      run(self, errand: Errand) {
        const { hop } = errand;
        if (hop === "leave") self.leave();
        else if (hop !== undefined) self.join(self.spot(hop.type, hop.id), undefined as never, { timeoutMs: 5_000 });
        return run(self, errand);
      },
      audit: (self) => audit(self, self.currentSpot ? [self.currentSpot] : []),
    },
    // The store knows its Spot, and its checkpoint may not.
    onRecover(self) {
      turn(self, true);
      self.state.company = self.currentSpot ? [keyOf(self.currentSpot)] : [];
    },
    onJoined(self, { spot }) {
      oracle.count("joins");
      note(self, spot, true);
    },
    onLeft: (self, { spot }) => note(self, spot, false),
    onJoinFailed: (self, { error }) => oracle.count(`joins failed as ${error.code}`),
  });

  const room = {
    ...common,
    handlers: { run, audit: (self: Object & { members: Iterable<Address> }) => audit(self, [...self.members]) },
    onJoined: (self: Object, member: Address) => note(self, member, true),
    onLeave: (self: Object, member: Address) => note(self, member, false),
  };
  const onRelocationWaiting = (self: Room): void =>
    self.timers.set("alarm", { afterMs: Math.min(40, self.timers.remainingMs("alarm") ?? 40) });
  const safePoint = (self: Room): void => {
    turn(self);
    self.relocationReady().defer();
  };
  return {
    actors: [
      defineActor({ ...common, type: "worker", handlers }),
      defineActor({ ...common, type: "mayfly", handlers }),
      player,
    ],
    spots: [
      defineSpot({ ...common, type: "shrine", mode: "Instance", handlers }),
      defineSpot({ ...room, type: "room" }),
      defineSpot({ ...room, type: "hall", mode: "PerActor" }),
      defineSpot({
        ...room,
        type: "stage",
        selfTimed: true,
        timers: { beat, alarm: safePoint },
        onLeave(self, member) {
          room.onLeave(self, member);
          if (self.relocation !== undefined) oracle.count("leaves while a move waited");
          if (self.members.size === 0) self.relocationReady().defer();
        },
        onRelocationWaiting(self) {
          self.state.alarm = undefined;
          onRelocationWaiting(self);
          // Left to chance, a leave would hardly ever meet so short a wait.
          if (self.state.turn % 2 === 0) for (const member of self.members) member.kick();
        },
      }),
    ],
  };
}

export interface Audit {
  /** By the SDK's word, and by the callbacks'. */
  readonly company: readonly string[];
  readonly told: readonly string[];
  readonly beats: boolean;
}
