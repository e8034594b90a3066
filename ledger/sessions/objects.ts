import type { StandardSchemaV1 } from "@standard-schema/spec";
import { defineActor, defineEvents, defineSpot, latest, payload, type SpotSelf } from "../../sdk/index.ts";

/** A room, and one of its ticks. */
export type RoomTick = readonly [room: string, tick: number];

export interface Entry {
  readonly room: string;
  readonly isShared: boolean;
  readonly tickMs: number;
}

export interface PlayerBooks {
  /** The number of the last step that ran. */
  steps: number;
  /** Steps that ran out of turn. */
  readonly faults: string[];
  readonly hooks: string[];
  /** Counted on arrival, since the Actor may take no step on a host that it soon leaves. */
  moves: number;
  /** Where its join began. */
  joinedFrom: string;
}

const events = defineEvents({
  stepped: payload<number>(),
  joined: payload<{ hasJoined: boolean; hasCrossed: boolean }>(),
  /** The last tick before the player was a member, and the last while it was one. */
  seated: payload<RoomTick>(),
  unseated: payload<RoomTick>(),
  tick: payload<RoomTick>(),
  frame: latest<RoomTick>(),
  ballast: payload<string>(),
});

function trusted<Value>(): StandardSchemaV1<Value> {
  return { "~standard": { version: 1, vendor: "ledger", validate: (value) => ({ value: value as Value }) } };
}

const player = defineActor({
  type: "ledger-client",
  state: (): PlayerBooks => ({ steps: 0, faults: [], hooks: [], moves: 0, joinedFrom: "" }),
  handlers: {
    step(self, number: number): number {
      const { state } = self;
      if (number !== state.steps + 1) state.faults.push(`step ${number} ran after step ${state.steps}`);
      state.steps = number;
      self.push(events.stepped, number);
      return number;
    },
    async enter(self, { room, isShared, tickMs }: Entry): Promise<void> {
      self.state.joinedFrom = self.hostId;
      const spot = self.spot(isShared ? "ledger-table" : "ledger-hall", room);
      // From within a SpotWide room it must not wait for another, whose members may be waiting for this one.
      if (self.currentSpot === undefined) await spot.getOrCreate(tickMs);
      self.join(spot, undefined);
    },
    leave: (self) => self.leave(),
    unseated: (self, mark: RoomTick) => self.push(events.unseated, mark),
    audit: (self) => self.state,
  },
  client: { calls: { step: trusted<number>(), enter: trusted<Entry>(), leave: true, audit: true }, graceMs: 120_000 },
  onJoined: (self) => self.push(events.joined, { hasJoined: true, hasCrossed: self.hostId !== self.state.joinedFrom }),
  onJoinFailed: (self) => self.push(events.joined, { hasJoined: false, hasCrossed: false }),
  onArrive: (self) => self.state.moves++,
  onConnect: (self) => self.state.hooks.push("connect"),
  onDisconnect: (self) => self.state.hooks.push("disconnect"),
  onReconnect: (self) => self.state.hooks.push("reconnect"),
  onSessionEnd: (self) => self.state.hooks.push("end"),
  onRecover: (self) => self.state.hooks.push("recover"),
});

interface RoomBooks {
  tickMs: number;
  ticks: number;
  ballastBytes: number;
}

type Room = SpotSelf<RoomBooks, undefined, { tick: undefined }, typeof player, "PerActor">;

const room = {
  members: [player],
  state: (): RoomBooks => ({ tickMs: 1_000, ticks: 0, ballastBytes: 0 }),
  handlers: {
    /** From now on each tick also broadcasts this many bytes. */
    weigh: (self: Room, bytes: number): number => (self.state.ballastBytes = bytes),
  },
  timers: {
    tick(self: Room): void {
      const mark: RoomTick = [self.id, ++self.state.ticks];
      self.broadcast(events.tick, mark);
      self.broadcast(events.frame, mark);
      if (self.state.ballastBytes > 0) self.broadcast(events.ballast, "x".repeat(self.state.ballastBytes));
    },
  },
  onCreate: (self: Room, tickMs: number): number => (self.state.tickMs = tickMs),
  onJoined(self: Room, { id }: { id: string }): void {
    self.members.get(id)?.push(events.seated, [self.id, self.state.ticks]);
    self.timers.set("tick", { everyMs: self.state.tickMs });
  },
  onLeave(self: Room, { id }: { id: string }): void {
    void self.actor(player, id).send("unseated", [self.id, self.state.ticks], { timeoutMs: 120_000 });
    if (self.members.size === 0) self.timers.clear("tick");
  },
  onRecover(): void {},
};

/** What a host serves for the ledger of sessions. Anyone may log in as any of its players. */
export const sessionTypes = {
  actors: [player],
  spots: [
    defineSpot({ ...room, type: "ledger-table" }),
    defineSpot({ ...room, type: "ledger-hall", mode: "PerActor" }),
  ],
  events,
  authenticate: (id: unknown) => ({ actors: [{ type: player.type, id: String(id) }] }),
};
