import type { Handlers } from "../../sdk/api/options.ts";
import { defineActor, defineSpot, type Fleet, HandoverError, type SpotSelf } from "../../sdk/index.ts";
import { longestTrialMs } from "../../sidecar/releases/trial.ts";
import { actors, type Errand, keyOf, spots, type Target } from "../errand.ts";
import { plainCarriage } from "../parts/policies.ts";
import { type Company, type MemberSelf, type RoomSelf, TracedMember, TracedRoom } from "../parts/rooms.ts";
import type { TracedState, TracedTimers } from "../parts/traced.ts";
import { fleetPolicy, type Program } from "../world.ts";
import type { GameKind } from "./game.ts";

/** No drain has as long as a loan to a trial. */
const longestWaitMs = longestTrialMs(fleetPolicy);

/** Players who hop between SpotWide, PerActor and self-timed rooms, while either may be destroyed. */
export const hopping: GameKind = {
  share: 0.3,
  reaches: [
    "joins",
    "leaves while a move waited",
    "safe points relocated",
    "safe points continued",
    "onLeft closed",
    "sends undelivered",
  ],
  setUp(scene) {
    const { dice, profile, callers, memberships, oracle } = scene;
    const rooms = [
      ...spots("room", dice.integer(1, 2)),
      ...spots("hall", dice.integer(0, 2)),
      ...spots("stage", dice.integer(0, 1)),
    ];
    const open = (fleet: Fleet, program: Program, { type, id }: Target): Promise<unknown> =>
      callers.attempt(program, `the opening of ${type}/${id}`, fleet.spot(type, id).getOrCreate());
    const reopen = async (fleet: Fleet, program: Program): Promise<void> => {
      const room = dice.pick(rooms)!;
      memberships.onDoomed(room);
      const destroying = fleet.spot(room.type, room.id).destroy();
      const ended = await callers.attempt(program, `the destruction of ${keyOf(room)}`, destroying);
      if (!(ended instanceof HandoverError)) await open(fleet, program, room);
    };

    return {
      objects: [...actors("player", dice.integer(1, 4)), ...rooms],
      start(durationMs) {
        for (const room of rooms) callers.after(dice.between(0, 50), (fleet, program) => open(fleet, program, room));
        for (let count = profile.parking ? dice.integer(0, 2) : 0; count > 0; count--)
          callers.after(dice.between(0, durationMs), reopen);
      },
      serve(program) {
        const member = new TracedMember(program, "player", () => ({}));
        const hop = (self: MemberSelf): void => {
          const { type, id } = dice.pick(rooms)!;
          if (dice.chance(0.2)) member.leave(self);
          else member.join(self, self.spot(type, id), undefined, { timeoutMs: 5_000 });
          if (!profile.parking || !dice.chance(0.04)) return;
          memberships.onClosing(self);
          self.destroy();
        };
        const player = defineActor({
          ...member.options,
          ...member.hooks,
          type: "player",
          handlers: {
            run: (self, errand: Errand) => member.run(self, errand, () => hop(self)),
            audit: (self) => member.auditMember(self),
          },
        });
        const roomOf = (
          traced: TracedRoom,
        ): TracedRoom["options"] & TracedRoom["hooks"] & { handlers: Handlers<RoomSelf> } => ({
          ...traced.options,
          ...traced.hooks,
          handlers: {
            run: (self: RoomSelf, errand: Errand) => traced.run(self, errand),
            audit: (self: RoomSelf) => traced.auditRoom(self),
          },
        });
        const room = new TracedRoom(program, "room", () => ({}));
        const hall = new TracedRoom(program, "hall", () => ({}));
        // A self-timed Spot cannot be pinned.
        const carriage = scene.carriageOf("stage");
        const stage = new TracedRoom(
          program,
          "stage",
          () => ({}),
          carriage.policy === "pinned" ? plainCarriage : carriage,
        );
        const safePoint = (self: SpotSelf<TracedState & Company, undefined, TracedTimers>): void => {
          stage.turn(self);
          self.relocationReady().defer();
        };
        const selfTimed = defineSpot({
          ...roomOf(stage),
          type: "stage",
          selfTimed: true,
          timers: { ...stage.options.timers, alarm: safePoint },
          onLeave(self, leaver, reason) {
            stage.hooks.onLeave(self, leaver, reason);
            if (self.relocation !== undefined) oracle.count("leaves while a move waited");
            if (self.members.size === 0) self.relocationReady().defer();
          },
          onRelocationWaiting(self) {
            if ((self.relocation?.remainingMs ?? 0) > longestWaitMs + 1)
              oracle.fail("sdk", "a move waits past every deadline");
            self.state.alarm = undefined;
            self.timers.set("alarm", { afterMs: Math.min(40, self.timers.remainingMs("alarm") ?? 40) });
            // Left to chance, a leave would hardly ever meet so short a wait.
            if (self.state.turn % 2 === 0) for (const each of self.members) stage.kick(self, each);
          },
          onRelocationReady: (self, outcome) => stage.turn(self) && oracle.count(`safe points ${outcome}`),
        });
        return {
          actors: [player],
          spots: [
            defineSpot({ ...roomOf(room), type: "room" }),
            defineSpot({ ...roomOf(hall), type: "hall", mode: "PerActor" }),
            selfTimed,
          ],
        };
      },
    };
  },
};
